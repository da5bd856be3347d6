"""The search: each model's defaults first, then Optuna's suggestions for the most promising models."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import optuna

from penchant.engine.fitting import MAX_OPERATIONS, why_cannot_fit
from penchant.models.base import Model
from penchant.models.search_space import SearchSpace
from penchant.runtime import progress
from penchant.tuning.budget import Budget
from penchant.tuning.trials import Trial, paired_z_score
from penchant.tuning.validation import Validation, ValidationBatch

_OPERATIONS_PER_SECOND = 2e9
_RANDOM_TRIALS = 5
_PATIENCE = 30  # trials of a model with no gain
_CLEAR_GAIN = 0.5  # standard errors
_REFIT_GROWTH = 1.15  # the whole data, against the part that trials are fitted on
_BLENDED = 4
_CHEAP = 0.02  # of the budget


@dataclass(eq=False)
class Study:
    """The trials of one model."""

    base: Model
    waiting: list[Model]
    fixed: frozenset[str] = frozenset()
    """The options that stay as `base` has them."""
    trials: list[Trial] = field(default_factory=list)
    best: Trial | None = None
    seconds: float = 0.0
    stale: int = 0
    optuna_study: Any = None

    def next_model(self, prepared_space: Callable[[Any], SearchSpace], seed: int) -> tuple[Model, Any]:
        """With Optuna's record of it, if it is Optuna's."""
        if self.waiting:
            return self.waiting.pop(0), None
        if self.optuna_study is None:
            logger = logging.getLogger("optuna.storages._in_memory")
            logger.setLevel(max(logger.level, logging.WARNING))  # it announces each new study
            sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32)
            self.optuna_study = optuna.create_study(direction="maximize", sampler=sampler)
        asked = self.optuna_study.ask()
        options = self.base.search_space(prepared_space(asked))
        return replace(self.base, **{name: options[name] for name in options.keys() - self.fixed}), asked

    def record(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.stale += 1
        if trial.status == "done" and (
            not self.best or paired_z_score(trial.user_scores, self.best.user_scores) > _CLEAR_GAIN
        ):
            trial, self.best, self.stale = self.best or Trial(trial.model), trial, 0
        trial.rankers = {}
        if trial.status == "out of time":
            self.stale += _PATIENCE // 3


class HyperparameterSearch:
    def __init__(
        self,
        studies: Sequence[Study],
        validation: Validation[ValidationBatch],
        time_budget: Budget,
        seed: int,
        blending_seconds: float | None,
    ) -> None:
        """`blending_seconds` is what a blend will take apart from its members, or None if none follows."""
        self.studies, self.validation, self.time_budget = studies, validation, time_budget
        self._seed, self._blending_seconds = seed, blending_seconds or 0.0
        self._members = 1 if blending_seconds is None else _BLENDED
        self.trials: list[Trial] = []
        self.left_out: list[str] = []

    def leaders(self) -> list[Trial]:
        """Each model's best trial, the best first."""
        return sorted(
            (study.best for study in self.studies if study.best), key=lambda trial: -(trial.mean_score or 0)
        )

    def run(self, max_trials: float, tunes: bool, report: Callable[[], None]) -> None:
        """`most` counts the trials after each model's own settings."""
        for study in self.studies:
            if reason := self._reason_to_skip(study.base):
                self.left_out.append(f"{study.base.name} ({reason})")
            else:
                self._try(study, self._reserve(1))
                if study.waiting and study.best and study.seconds < _CHEAP * self.time_budget.seconds:
                    self._try(study, self._reserve(1))
                if study.trials[-1].status == "out of time" and not study.best:
                    self.left_out.append(f"{study.base.name} (no time left)")
                report()
        count = 0
        while tunes and count < max_trials and (chosen := self._most_promising()):
            count += self._try(chosen, self._reserve(self._members))
            report()

    def _reason_to_skip(self, model: Model) -> str | None:
        data = self.validation.prepared.data
        if why_cannot_fit(model, data):
            return "too large for the memory"
        if not self.leaders():  # there must be something to choose
            return None
        operations = model.operations(data.histories)
        if operations > min(MAX_OPERATIONS, _OPERATIONS_PER_SECOND * self.time_budget.seconds / 3):
            return "too slow at this size"
        spare = self.time_budget.left() - self._reserve(1)
        return "no time left" if 2 * operations / _OPERATIONS_PER_SECOND >= spare else None

    def _try(self, study: Study, reserve: float) -> bool:
        data, started = self.validation.prepared.data, self.time_budget.spent()
        model, asked = study.next_model(lambda sampler: SearchSpace(sampler, data.histories), self._seed)
        trial = next((trial for trial in study.trials if trial.model == model), None)
        if is_new := trial is None and not why_cannot_fit(model, data):
            # A trial is of use only if there is time to fit it again.
            with progress.limited(
                lambda: (self.time_budget.left() - reserve) / 2 if self.leaders() else math.inf
            ):
                trial = Trial.run(model, self.validation, study.best)
            study.record(trial)
            self.trials.append(trial)
        else:
            study.stale += 1
        if asked is not None:
            worst = min(one.mean_score for one in study.trials if one.mean_score is not None)
            study.optuna_study.tell(
                asked, worst if trial is None or trial.mean_score is None else trial.mean_score
            )
        study.seconds += self.time_budget.spent() - started
        return is_new

    def _reserve(self, members: int) -> float:
        """The seconds that it takes to blend so many leaders, and fit them to all the data."""
        costs = [refit_seconds(trial) + 3 * trial.scoring_seconds * (members > 1) for trial in self.leaders()]
        if not costs or not self.time_budget.is_limited:
            return 0.0
        more = self._blending_seconds if members > 1 else 0.02 * self.time_budget.seconds
        return max(costs[0], min(sum(costs[:members]), 0.4 * self.time_budget.seconds)) + more

    def _most_promising(self) -> Study | None:
        """Models near the leader get more time. With no budget, trials are counted, so runs repeat."""
        leaders, spare = self.leaders(), self.time_budget.left() - self._reserve(self._members)

        def promise(study: Study) -> float:
            assert study.best is not None
            mine, top = abs(study.best.mean_score or 0), abs(leaders[0].mean_score or 0)
            closeness = (min(mine, top) / max(mine, top, 1e-12)) ** 8
            if not self.time_budget.is_limited:
                return (closeness + 0.05) / len(study.trials)
            return (closeness + 0.02) / (study.seconds + cost(study))

        def cost(study: Study) -> float:
            return float(np.median([trial.seconds for trial in study.trials]))

        eligible = [f for f in self.studies if f.best and f.stale < _PATIENCE and 1.3 * cost(f) < spare]
        return max(eligible, key=promise, default=None)


def refit_seconds(trial: Trial) -> float:
    return _REFIT_GROWTH * trial.fit_seconds
