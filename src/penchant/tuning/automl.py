"""Automatic model selection: split, search, blend, rerank, and fit the choice to all the data."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from penchant.data.dataset import Dataset
from penchant.engine.fitting import FitInputs, is_applicable
from penchant.engine.recommender import Recommender
from penchant.errors import PenchantError, listed
from penchant.models import REGISTRY, Blend, Model, Popular, as_model
from penchant.models.weighting import RankingModel
from penchant.runtime import progress
from penchant.runtime.forking import require_polars_threads
from penchant.runtime.options import Repeats, Task
from penchant.runtime.terminal import Terminal
from penchant.tuning import blending, reranking, validation, verdict
from penchant.tuning.budget import Budget, now
from penchant.tuning.search import HyperparameterSearch, Study, refit_seconds
from penchant.tuning.trials import Trial
from penchant.tuning.validation import TargetMetric, UserBatch, Validation, ValidationBatch

_RATER_SHARE = 0.3
_MAX_MEMBERS = 6
_CASES_PER_USER = 2  # a case has one target, and so tells less than a user does
_MANY_REPEATS = 0.2
_BLENDING_SHARE = 0.1  # of the budget
_LEEWAY = 0.05  # of the budget


@dataclass(eq=False)
class ModelSelection:
    data: Dataset
    target: TargetMetric
    holdout: str | Dataset | None
    repeats: Repeats
    seed: int
    time_budget: Budget
    max_trials: float
    task: Task = "period"
    only_factors: bool = False
    """Whether the result must be one that approximate search can index."""
    _tried: list[tuple[Trial, TargetMetric]] = field(default_factory=list)
    _sentences: list[str] = field(default_factory=list)
    _stopped: bool = False

    def __post_init__(self) -> None:
        require_polars_threads()  # or a split that fails for lack of them would pass for too little data

    def of_all(self) -> Recommender:
        """Of every model that suits the data."""
        if self.target.is_error:
            return self._fitted(self._rater(self._studies(rating=True), self.time_budget, tunes=True))
        rater, time_budget = None, self.time_budget
        if self.data.scale is not None and self.task == "period":
            held = validation.for_ratings(self.data, None, TargetMetric.of("rmse"), self.seed)
            best = held and self._best(
                self._studies(rating=True), held, time_budget.share(_RATER_SHARE), False
            )
            del held
            rater = best.model if best else as_model("mf")
            time_budget = replace(
                time_budget, seconds=time_budget.seconds - (refit_seconds(best) if best else 0)
            )
        studies = self._studies(rating=False)
        if self.only_factors:
            studies = [study for study in studies if study.base.starts_warm and not study.base.uses_features]
        chosen = self._ranking(studies, time_budget, blends=True)
        if chosen is None and not self._sentences:
            usual = "sequence" if self.task == "next" and not self.only_factors else "ials"
            return self._fitted(rater or as_model(usual if len(self.data) else "content"))
        if chosen is None:
            chosen = as_model("ials")
            self._sentences.append("There are too few users to compare lists on, so those come from ials.")
        if rater is None:
            return self._fitted(chosen)
        self._sentences.reverse()  # the lists come first
        return self._fitted(
            replace(chosen, rater=rater) if isinstance(chosen, Blend) else Blend([chosen], rater=rater)
        )

    def of_one(self, model: Model) -> Recommender:
        """Of one model's settings. Its options that are not the defaults stay as they are."""
        usual = type(model)()
        fixed = frozenset(name for name in model.declared() if getattr(model, name) != getattr(usual, name))
        study = Study(model, [model], fixed)
        if self.target.is_error:
            return self._fitted(self._rater([study], self.time_budget, tunes=True))
        return self._fitted(self._ranking([study], self.time_budget, blends=False) or model)

    def _studies(self, rating: bool) -> list[Study]:
        models = [kind() for kind in REGISTRY.values()]
        priorities = {
            model: model.rating_search_priority if rating else model.search_priority for model in models
        }
        if self.task == "next":  # straight after the baseline, since they are the likeliest to win
            priorities |= {model: priorities[Popular()] for model in models if model.needs_order}
        else:
            priorities |= {model: None for model in models if model.needs_order}
        studies = [
            Study(model, [model])
            for model in sorted(models, key=lambda model: priorities[model] or 0)
            if priorities[model] is not None and is_applicable(model, self.data, self.repeats)
        ]
        if self.data.log.times is not None:
            for study in studies:
                if isinstance(study.base, RankingModel | Popular):
                    study.waiting.append(replace(study.base, half_life="auto"))
        return studies

    def _rater(self, studies: list[Study], time_budget: Budget, tunes: bool) -> Model:
        if self.data.scale is None:
            raise PenchantError(f"{self.target.name} needs ratings, and the data has none. Aim at ndcg@20.")
        held = validation.for_ratings(self.data, self.holdout, self.target, self.seed)
        best = held and self._best(studies, held, time_budget, tunes)
        return best.model if best else studies[min(1, len(studies) - 1)].base

    def _ranking(self, studies: list[Study], time_budget: Budget, blends: bool) -> Model | None:
        users = int(np.clip(80 * time_budget.seconds, 2_000, 12_000)) if time_budget.is_limited else 5_000
        held_back = (self.data, self.holdout, self.target, self.repeats, self.seed)
        held = (
            validation.for_next_item(*held_back, _CASES_PER_USER * users)
            if self.task == "next"
            else validation.for_lists(*held_back, users)
        )
        best = held and self._best(studies, held, time_budget, True, held if blends else None)
        return best.model if best else None

    def _best(
        self,
        studies: Sequence[Study],
        held: Validation[ValidationBatch],
        time_budget: Budget,
        tunes: bool,
        blending_on: Validation[UserBatch] | None = None,
    ) -> Trial | None:
        search, blends = (
            HyperparameterSearch(
                studies, held, time_budget, self.seed, _blending_seconds(time_budget, blending_on)
            ),
            [],
        )
        total = time_budget.seconds if time_budget.is_limited else len(studies) + self.max_trials * tunes
        with _with_display(), progress.task("Searching", math.ceil(max(total, 1))) as advance:
            shown = 0

            def report() -> None:
                nonlocal shown
                done = int(time_budget.spent()) if time_budget.is_limited else len(search.trials)
                advance(done - shown)
                shown = done
                progress.board(verdict.standings(search))

            try:
                search.run(0 if self._stopped else self.max_trials, tunes, report)
                if blending_on is not None and not self._stopped:
                    blends = self._blends(search, blending_on)
            except KeyboardInterrupt:
                if not search.leaders():
                    raise
                self._stopped = True
                progress.note("Stopped. Fitting the best so far; press Ctrl-C again to give up.")
            finally:
                progress.board(())
        self._tried += [(trial, held.target) for trial in (*search.trials, *blends)]
        blends = [trial for trial in blends if trial.status == "done"]
        best = max([*search.leaders()[:1], *blends], key=lambda trial: trial.mean_score or 0, default=None)
        if best is None:
            return None
        for line in verdict.standings(search, blends):
            progress.note(line)
        baseline = search.trials[0] if len(studies) > 1 and not studies[0].base.starts_warm else None
        self._sentences.append(verdict.verdict(best, search, baseline))
        if search.left_out:
            self._sentences[-1] += f" Left out: {listed(search.left_out)}."
        for trial in search.leaders():
            trial.rankers = {}
        return best

    def _blends(self, search: HyperparameterSearch, held: Validation[UserBatch]) -> list[Trial]:
        """Of as many leaders as there is time to blend and fit again. Popularity answers for new users."""
        leaders, spare = search.leaders(), search.time_budget.left()
        members: list[Trial] = []
        for place, trial in enumerate(leaders):
            cost = refit_seconds(trial) + 2 * trial.scoring_seconds
            if not place or (cost < spare and (len(members) < _MAX_MEMBERS or trial.model.name == "popular")):
                members.append(trial)
                spare -= cost
        if len(members) < 2:
            return []
        started = now()
        with progress.limited(lambda: math.inf):
            mixed, blend = blending.blended(members, held)
        blends = [replace(blend, seconds=now() - started)] if blend else []
        used = [member for member, (weight, _) in zip(members, mixed.mix, strict=True) if weight]
        spare = (
            search.time_budget.left() - sum(map(refit_seconds, used)) + _LEEWAY * search.time_budget.seconds
        )
        if self.task == "period" and not self.only_factors and reranking.expected_seconds(held) < spare:
            blends.append(reranking.reranked(mixed, held))
        return blends

    def _fitted(self, model: Model) -> Recommender:
        if not self._sentences:
            self._sentences.append(
                f"There is too little data to compare models on, so this is {model.label()}."
            )
        histories = self.data.histories
        if self.repeats == "exclude" and histories.scale is None and len(self.data):
            share = 1 - len(histories.matrix().values) / len(histories.events.values)
            if share > _MANY_REPEATS:
                self._sentences.append(
                    f"{share:.0%} of the events repeat an earlier one. If lists may hold what a user "
                    "already had, fit with --repeats allow (repeats= in Python)."
                )
        with _with_display() as is_own_display:
            for line in self._sentences * is_own_display:
                progress.note(line)
        artifact = FitInputs.for_model(self.data, model, self.seed).artifact(model, self.repeats)
        board = verdict.leaderboard(self._tried) if self._tried else None
        return Recommender(
            replace(artifact, task=self.task, leaderboard=board, verdict="\n".join(self._sentences))
        )


def _blending_seconds(time_budget: Budget, held: Validation[UserBatch] | None) -> float | None:
    """A share of the budget for the weights, and at most another for the trees."""
    share = _BLENDING_SHARE * time_budget.seconds
    if held is None:
        return None
    return share + (min(reranking.expected_seconds(held), share) if held.task == "period" else 0)


@contextmanager
def _with_display() -> Iterator[bool]:
    """A program on a terminal sees the leaderboard too. Yields whether this display is the only one."""
    with ExitStack() as stack:
        if is_own := not progress.is_watched() and sys.stderr is not None and sys.stderr.isatty():
            stack.enter_context(progress.shown_on(Terminal()))
        yield is_own
