"""Requests that arrive together, and differ only in their user, as one call of the engine.

Most of a list's cost is per call: the Python around a kernel, or a pass over the graph that serves a
whole block of users. A batch holds one turn of the event loop, so it adds no delay.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any

import msgspec

from penchant.engine.core import Engine
from penchant.engine.request import Id
from penchant.server import reads
from penchant.server.schemas import Recommend
from penchant.server.serving_state import ServingState

_MAX_USERS = 64


@dataclass(eq=False, slots=True)
class _Group:
    users: list[Id | None] = field(default_factory=list)
    answers: list[dict[str, Any]] | None = None


class MicroBatcher:
    def __init__(self) -> None:
        self._open: dict[tuple[Engine, bytes], _Group] = {}

    async def recommend(self, state: ServingState, request: Recommend) -> dict[str, Any]:
        """What `reads.recommend` gives."""
        (user, history), engine = state.query_of(request.user, request.session, request.history), state.engine
        if request.explore or request.features is not None or history is not None:
            return reads.recommend(state, user, request, history)
        if not self._open:
            asyncio.get_running_loop().call_soon(self._open.clear)
        key = engine, msgspec.json.encode(msgspec.structs.replace(request, user=None, session=None))
        if (group := self._open.get(key)) is None or len(group.users) == _MAX_USERS:
            group = self._open[key] = _Group()
        place = len(group.users)
        group.users.append(user)
        await asyncio.sleep(0)
        if group.answers is None:
            group.answers = []
            with contextlib.suppress(Exception):  # each then asks alone, and so meets only its own error
                group.answers = reads.lists_for(engine, group.users, request, None)
        return group.answers[place] if group.answers else reads.recommend(state, user, request, None)
