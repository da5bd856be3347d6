"""One setting of one model, fitted and scored on the validation set."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from penchant.engine.fitting import FitInputs
from penchant.errors import PenchantError
from penchant.evaluation.metrics.formulas import PerUser
from penchant.models.base import Model
from penchant.ranking.ranker import Ranker
from penchant.runtime import progress
from penchant.tuning import budget
from penchant.tuning.validation import Validation, ValidationBatch

_PRUNING_THRESHOLD = -2.0  # standard errors behind the leader


def paired_z_score(user_scores: PerUser, others: PerUser) -> float:
    """The mean paired difference, in standard errors."""
    differences = user_scores - others[: len(user_scores)]
    return float(differences.mean() / (differences.std() / len(differences) ** 0.5 + 1e-12))


@dataclass(eq=False)
class Trial:
    model: Model
    status: str = "done"
    user_scores: PerUser = field(default_factory=lambda: np.zeros(0))
    mean_score: float | None = None
    """The mean over all of the validation set. For a dropped trial, an estimate of that."""
    seconds: float = 0.0
    fit_seconds: float = 0.0
    """What one fit would take without caches or a warm start."""
    scoring_seconds: float = 0.0
    rankers: dict[FitInputs, Ranker] = field(default_factory=dict)

    @classmethod
    def run(cls, model: Model, validation: Validation[ValidationBatch], leader: Trial | None) -> Trial:
        """`leader` is the best trial of the same model so far."""
        with cls(model).running() as trial:
            trial._score(validation, leader)
        return trial

    @contextmanager
    def running(self) -> Iterator[Trial]:
        """Times some work, and records and reports its failure."""
        started = budget.now()
        try:
            yield self
        except progress.OutOfTimeError:
            self.status = "out of time"
        except Exception as error:  # one model's failure must not end the search
            self.status = f"failed: {error if isinstance(error, PenchantError) else repr(error)}"
            progress.note(f"Skipped {self.model.label()}, which {self.status}")
        self.seconds = budget.now() - started

    def _score(self, validation: Validation[ValidationBatch], leader: Trial | None) -> None:
        for part in validation.parts:
            if (
                leader
                and leader.mean_score
                and len(self.user_scores)
                and paired_z_score(self.user_scores, leader.user_scores) < _PRUNING_THRESHOLD
            ):
                behind = (self.user_scores - leader.user_scores[: len(self.user_scores)]).mean()
                self.status, self.mean_score = "dropped early", leader.mean_score + float(behind)
                return
            if part.prepared not in self.rankers:
                self._fit(part.prepared, leader)
            started = budget.now()
            self.user_scores = np.append(self.user_scores, part.user_scores(self.rankers[part.prepared]))
            self.scoring_seconds += budget.now() - started
        self.mean_score = float(self.user_scores.mean())

    def _fit(self, prepared: FitInputs, leader: Trial | None) -> None:
        model: Any = self.model
        start, speedup = None, 1
        if leader and model.starts_warm and getattr(leader.model, "factors", None) == model.factors:
            start, speedup = leader.rankers[prepared].fitted.vectors(), 2
            model = replace(model, iterations=model.iterations and -(-model.iterations // speedup))
        started, spared = budget.now(), prepared.seconds_saved
        self.rankers[prepared] = prepared.ranker(model, start)
        seconds = (budget.now() - started) * speedup + prepared.seconds_saved - spared
        self.fit_seconds = max(self.fit_seconds, seconds)
