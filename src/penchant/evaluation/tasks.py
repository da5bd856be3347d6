"""Which task a log is for, and how to split it for the next item."""

from typing import Any

import numpy as np

from penchant.data import pairs
from penchant.data.dataset import Dataset
from penchant.data.sparse import count_each
from penchant.engine.fitting import require_order
from penchant.evaluation import split
from penchant.evaluation.split import Split
from penchant.runtime.options import Task

_FEW_USERS = 100
_FEW_SHARE = 0.01  # of the histories


def default_task(data: Dataset) -> Task:
    """The next item for a log of sessions to which hardly anybody returns, and otherwise the period."""
    if data.log.sessions is None or not data.has_order:
        return "period"
    return "next" if _returning_users(data) < min(_FEW_USERS, _FEW_SHARE * data.log.n_histories) else "period"


def histories_are_sessions(data: Dataset) -> bool:
    """Whether most histories are one session."""
    return data.log.sessions is not None and 2 * _returning_users(data) < data.log.n_histories


def split_for_next(data: Dataset, test: Any = None) -> Split:
    """The latest sessions where histories are sessions. Otherwise `test` by time, or each last step."""
    require_order(data)
    if histories_are_sessions(data):
        return split.last_sessions(data, 0.1 if test is None else test)
    return split.leave_last(data) if test is None else split.by_time(data, test)


def _returning_users(data: Dataset) -> int:
    """Those with more than one session."""
    log = data.log
    assert log.sessions is not None
    named = np.flatnonzero(~log.is_anonymous)
    named = named[pairs.pair_order(log.users[named], np.zeros(len(named), np.int32))]
    users = log.users[named]
    runs = count_each(users[pairs.run_starts(users, log.sessions[named])], data.n_users)
    return int(np.count_nonzero(runs > 1))
