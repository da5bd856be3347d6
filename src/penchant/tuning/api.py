"""`penchant.fit` and `penchant.tune`."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from penchant.data.dataset import Dataset
from penchant.engine.fitting import fit_model, require_fit, with_order
from penchant.engine.indexing import Recall, no_vectors
from penchant.engine.recommender import Recommender
from penchant.errors import PenchantError, listed, quoted, warn
from penchant.io.read import as_dataset
from penchant.models import Blend, ModelLike, as_model
from penchant.runtime import extras
from penchant.runtime.options import Repeats, Seed, Task, checked, public
from penchant.tuning.budget import Budget, default_budget, now
from penchant.tuning.recipes import Recipe, RecipeLike
lazy from penchant.evaluation import tasks
lazy from penchant.tuning.automl import ModelSelection
lazy from penchant.tuning.validation import TargetMetric

HoldoutMethod = Literal["time", "random"]


@public
def fit(
    data: Any,
    model: ModelLike | None = None,
    *,
    task: Task | None = None,
    budget: float | None = None,
    trials: int | None = None,
    metric: str | None = None,
    validation: HoldoutMethod | Dataset | None = None,
    recipe: RecipeLike | Recipe | None = None,
    repeats: Repeats | None = None,
    seed: int | None = None,
    start: Recommender | None = None,
    index: Literal["exact", "ann"] | None = None,
    recall: float | None = None,
) -> Recommender:
    """Fit a recommender to a data set, or to anything that `read` takes without options.

    With no model, it picks, tunes and blends models; the result's `verdict` says what it chose.

    Args:
        model: A model such as `pc.models.ImplicitALS(factors=64)`, or its name.
        task: What the model is tuned for, and the default of its calls: "period" for the coming days, or
            "next" for the very next item. Unless given it is "period", except that a search on a log of
            sessions to which hardly anybody returns is for "next".
        budget: Seconds for the search and the last fit. The default follows the size of the data.
        trials: In place of a budget, how many settings to try after each model's own. The run then repeats.
        metric: What the search aims at: "ndcg@20" unless given, or such as "recall@50" or "rmse".
        validation: What it holds back: "time", "random", or a data set of your own, which is not fitted on.
        recipe: An earlier result's `recipe`, or the file of its `save_recipe`, to fit with no search.
            It gives the read options, and the defaults of `task`, `repeats`, `seed`, `index` and `recall`.
        repeats: What the model is tuned for, and the default of its calls: "exclude", "allow" or "only".
            Unless given it is "exclude", or "allow" for `buy-again`.
        seed: The same seed and data give the same model, unless a budget cuts a search short.
            Unless given it is 0.
        start: An earlier factor model, whose vectors this fit starts from, so that it needs fewer iterations.
            Its model, its `task` and its `repeats` are then the defaults.
        index: "ann" makes a factor model search a huge catalogue approximately. A search tries only those.
            Unless given it is "exact", with a warning where "ann" would gain.
        recall: The share of the exact top ten that "ann" must find: 0.95 unless given.
    """
    saved = None if recipe is None else Recipe.of(recipe)
    if saved is not None:
        if model is not None:
            raise PenchantError("A recipe names its own model. Give one or the other.")
        model, repeats, index = saved.model, repeats or saved.repeats, index or saved.index
        seed, task = saved.seed if seed is None else seed, task or saved.task
        recall = saved.recall if recall is None and index == "ann" else recall
    repeats, seed = checked("repeats", repeats, Repeats | None), checked("seed", seed, Seed | None) or 0
    task = checked("task", task, Task | None)
    if start is not None and not isinstance(start, Recommender):
        raise PenchantError(f"start takes a recommender, and not {quoted(start)}. Open a file with pc.load.")
    recall = checked("recall", recall, Recall | None)
    if is_ann := checked("index", index, Literal["exact", "ann"] | None) == "ann":
        extras.require("ann")
    elif recall is not None:
        raise PenchantError("Exact search misses nothing, so recall needs --index ann (index= in Python).")

    def finished(recommender: Recommender) -> Recommender:
        if index is None and (advice := recommender.index_advice):
            warn(advice)
        return recommender.with_index("ann", recall or 0.95) if is_ann else recommender

    if model is None and start is None:
        selection = _model_selection(
            data, budget, trials, metric or "ndcg", validation, repeats or "exclude", seed, task
        )
        return finished(replace(selection, only_factors=is_ann).of_all())
    searching = {"budget": budget, "trials": trials, "metric": metric, "validation": validation}
    if spare := [name for name, value in searching.items() if value is not None]:
        raise PenchantError(
            f"A given model is fitted with no search, so {listed(spare)} would do nothing. Use tune to "
            "search its settings."
        )
    if start is not None:
        model, repeats = start.model if model is None else model, repeats or start.repeats
        task = task or start.task
    assert model is not None
    chosen = as_model(model)
    if is_ann and not (chosen.starts_warm or isinstance(chosen, Blend)):
        raise no_vectors(chosen.name)
    dataset = as_dataset(data) if saved is None else saved.dataset(data)
    return finished(fit_model(dataset, chosen, repeats, seed, start, task or "period"))


@public
def tune(
    data: Any,
    model: ModelLike,
    *,
    task: Task | None = None,
    budget: float | None = None,
    trials: int | None = None,
    metric: str | None = None,
    validation: HoldoutMethod | Dataset | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
) -> Recommender:
    """Search one model's settings, and fit the best to all the data. The options are those of `fit`.

    Any option that `model` sets away from its default stays fixed. A model that needs ratings is tuned for
    "rmse" unless `metric` says otherwise, and one that needs order for "next" unless `task` does.
    """
    chosen, repeats = as_model(model), checked("repeats", repeats, Repeats | None)
    if isinstance(chosen, Blend):
        raise PenchantError("tune takes one model. For a blend with learnt weights, call fit with no model.")
    is_rater = chosen.needs_ratings and chosen.predicts_ratings and task != "next"
    metric = metric or ("rmse" if is_rater else "ndcg")
    task, dataset = checked("task", task, Task | None), as_dataset(data)
    if task is None and chosen.needs_order and dataset.has_order and not TargetMetric.of(metric).is_error:
        task = "next"
    selection = _model_selection(
        dataset, budget, trials, metric, validation, repeats or chosen.usual_repeats, seed, task
    )
    require_fit(chosen, selection.data)
    if selection.target.is_error and not chosen.predicts_ratings:
        raise PenchantError(f"The {chosen.name} model predicts no ratings. Aim at a metric such as ndcg@20.")
    return selection.of_one(chosen)


def _model_selection(
    data: Any,
    budget: Any,
    trials: Any,
    metric: str,
    holdout: Any,
    repeats: Repeats,
    seed: int,
    task: Task | None,
) -> ModelSelection:
    budget = checked("budget", budget, Annotated[float, Meta(gt=0)] | None)
    trials, target = checked("trials", trials, Annotated[int, Meta(ge=0)] | None), TargetMetric.of(metric)
    holdout = (
        holdout if isinstance(holdout, Dataset) else checked("validation", holdout, HoldoutMethod | None)
    )
    dataset = as_dataset(data)
    task = task or ("period" if target.is_error or holdout == "random" else tasks.default_task(dataset))
    if task == "next":
        if target.is_error:
            raise PenchantError(f"{target.name} measures ratings, and not the next item. Aim at ndcg@20.")
        if holdout == "random":
            raise PenchantError(
                "Rows held back at random are not the next ones. Leave validation out, or give --task period "
                "(task= in Python)."
            )
        dataset = with_order(dataset)
    seconds = budget or (default_budget(len(dataset)) if trials is None else math.inf)
    max_trials = math.inf if trials is None else trials
    return ModelSelection(
        dataset,
        target,
        holdout,
        repeats,
        checked("seed", seed, Seed),
        Budget(seconds, now()),
        max_trials,
        task,
    )
