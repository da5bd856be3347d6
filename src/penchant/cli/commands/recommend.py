from typing import Annotated, Any

from cyclopts import Parameter

from penchant.cli import arguments, on_spark
from penchant.cli.arguments import (
    Columns,
    Described,
    Filters,
    History,
    Length,
    MaybeSeveral,
    ModelFile,
    Repeats,
    Reranking,
)
from penchant.cli.output import Output
from penchant.errors import PenchantError
lazy import penchant as pc


def recommend(
    model: ModelFile,
    /,
    *,
    user: MaybeSeveral = None,
    history: History = None,
    features: Described = None,
    everyone: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    k: Length = 10,
    repeats: Repeats = None,
    columns: Columns = None,
    explain: Annotated[bool, Parameter(show_default=False)] = False,
    explore: Annotated[float, Parameter(group="Variety", show_default=False)] = 0,
    seed: Annotated[int | None, Parameter(group="Variety")] = None,
    spark: Annotated[str | None, Parameter(metavar="MASTER")] = None,
    filters: Filters = Filters(),
    shaping: Reranking = Reranking(),
    output: Output = Output(),
) -> None:
    """List the best items for some users, all users, or a visitor.

    Args:
        user: The users to list for.
        everyone: List for every known user.
        explain: Say why each item is listed.
        explore: The share of a list's places that try little-known items.
        seed: Makes exploration repeatable.
        spark: With --all, make the lists on Spark, such as local[8], as a folder of Parquet files.
    """
    if everyone == bool(user or history or features):
        raise PenchantError("Say whom to list for: either --all, or any of --user, --history and --features.")
    if spark is not None and not everyone:
        raise PenchantError("--spark is for --all. A few users are quicker without it.")

    recommender = pc.load(model)
    options: dict[str, Any] = filters.options() | shaping.options()
    options |= {"repeats": repeats, "explore": explore, "seed": seed, "explain": explain}
    options["columns"] = arguments.shown_columns(columns, recommender.items)
    if spark is not None:
        on_spark.recommend(spark, recommender, k, output.output, **options)
        return
    options["history"] = arguments.parsed_history(history, recommender.items)
    output.write(
        recommender.recommend_batches(user, k, features=arguments.parsed_features(features), **options)
    )
