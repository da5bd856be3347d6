import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from penchant.cli import on_spark
from penchant.cli.arguments import Assignments, MaybeData, Reading, Searching, chosen_model, parsed_settings
from penchant.errors import PenchantError
from penchant.runtime import progress
from penchant.runtime.files import writable_path
lazy import penchant as pc
lazy from penchant import Dataset, Recommender
lazy from penchant.data.read_options import ReadOptions
lazy from penchant.tuning.recipes import Recipe

ModelOutput = Annotated[Path, Parameter(alias="-o", help="The model file to write.")]
TunedFor = Annotated[
    Literal["exclude", "allow", "only"] | None,
    Parameter(help="What lists do with items that a user already has: exclude them, except under buy-again."),
]
FittedTask = Annotated[
    Literal["period", "next"] | None,
    Parameter(
        help="What lists are for: the coming days (period), or the very next item (next). The default is "
        "period, except in a search on a log of sessions, or for a sequential model's settings."
    ),
]


def fit(
    data: MaybeData = None,
    /,
    *,
    output: ModelOutput,
    model: str | None = None,
    settings: Annotated[Assignments, Parameter(name="--set")] = None,
    recipe: Path | None = None,
    task: FittedTask = None,
    repeats: TunedFor = None,
    seed: int | None = None,
    start: Path | None = None,
    index: Annotated[Literal["exact", "ann"] | None, Parameter(group="Scale")] = None,
    recall: Annotated[float | None, Parameter(group="Scale")] = None,
    spark: Annotated[str | None, Parameter(group="Scale", metavar="MASTER")] = None,
    searching: Searching = Searching(),
    reading: Reading = Reading(),
) -> None:
    """Find the best recommender for a file of ratings, purchases or clicks, or fit the one you name.

    Args:
        model: One of those that penchant models lists. With none, models are picked, tuned and blended.
        settings: The model's options, such as factors=64.
        recipe: The choice of an earlier search, to fit again with no search. It holds the read options,
            the seed and the index too; those given here come first.
        seed: The same seed and data give the same model, unless a budget cuts a search short. It is 0
            by default.
        start: An earlier factor model, whose vectors this fit starts from. Its options are the defaults.
        index: With ann, a factor model searches a huge catalogue approximately. The default is exact.
        recall: The share of the exact top ten that ann must find, 0.95 by default.
        spark: Fit ials or mf on Spark, such as local[8]. An output named *.parquet gets the factors alone.
    """

    earlier, chosen = None if start is None else pc.load(start), None
    if earlier and not recipe and model in (None, earlier.model.name):
        chosen = replace(earlier.model, **parsed_settings(settings))
    elif model is not None:
        chosen = chosen_model(model, settings)
    elif settings:
        raise PenchantError("--set needs a model to set. Name one with --model.")
    if spark is not None:
        if task == "next":
            raise PenchantError("--spark fits for the period alone. Leave --task out.")
        if recipe or start or recall or index == "ann" or searching != Searching():
            raise PenchantError("--spark fits one named model, with no search, recipe, start or index.")
        reading.protect([data], output)
        on_spark.fit(spark, data, chosen, output, reading, repeats=repeats or "exclude", seed=seed or 0)
        return
    reading.protect([str(recipe or "")], writable_path(output))
    saved = None if recipe is None else Recipe.of(recipe)
    options: dict[str, Any] = searching.options() | {"repeats": repeats, "seed": seed, "start": earlier}
    options |= {"task": task, "index": index, "recall": recall, "recipe": saved and replace(saved, read=None)}

    def fitting(dataset: Dataset) -> Recommender:
        if saved:
            saved.check_tables(dataset)
        return pc.fit(dataset, chosen, **options)

    fit_and_save(fitting, data, output, searching, reading, saved.read if saved else None)


def fit_and_save(
    fitting: Callable[[Dataset], Recommender],
    data: str | None,
    output: Path,
    searching: Searching,
    reading: Reading,
    earlier: ReadOptions | None = None,
) -> None:
    targets = [writable_path(path) for path in (output, searching.save_recipe) if path]
    if len(set(targets)) < len(targets):
        raise PenchantError("The model and the recipe need a file each. Name two.")
    for target in targets:
        reading.protect([data], target)
    dataset = reading.read(data, earlier=earlier)
    started = time.perf_counter()
    recommender = fitting(dataset)
    seconds = time.perf_counter() - started
    recommender.save(output)
    if searching.save_recipe:
        recommender.save_recipe(searching.save_recipe)
    for line in (recommender.verdict or "").splitlines():
        progress.note(line)
    if found := recommender.index:
        progress.note(
            f"Approximate search finds {found['recall']:.1%} of the exact top ten, and "
            f"{found['similar_recall']:.1%} of the similar items."
        )
    progress.note(f"Fitted {recommender.model.source} in {seconds:.1f} s, and saved it as {output}.")
