from typing import Annotated, Any

from cyclopts import Parameter

from penchant.cli import on_spark
from penchant.cli.arguments import MaybeSeveral, ModelFile, Reading
from penchant.cli.output import Output
from penchant.cli.request_options import parsed, with_options
from penchant.engine.request import RecommendRequest
from penchant.errors import PenchantError
lazy import penchant as pc


@with_options(RecommendRequest)
def recommend(
    model: ModelFile,
    /,
    *,
    user: MaybeSeveral = None,
    everyone: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    histories: Annotated[str | None, Parameter(metavar="FILE", allow_leading_hyphen=True)] = None,
    spark: Annotated[str | None, Parameter(metavar="MASTER")] = None,
    output: Output = Output(),
    **options: Any,
) -> None:
    """List the best items for some users, all users, or a visitor.

    Args:
        user: The users to list for.
        everyone: List for every known user.
        histories: A table of user_id, item_id and any other columns of a log, in order. Each id gets a list.
        spark: With --all, make the lists on Spark, such as local[8], as a folder of Parquet files.
    """
    names_some = bool(user or options.get("history") or options.get("features"))
    if everyone + names_some + (histories is not None) != 1:
        raise PenchantError(
            "Say whom to list for: either --all, --histories, or any of --user, --history and --features."
        )
    if spark is not None and not everyone:
        raise PenchantError("--spark is for --all. A few users are quicker without it.")

    Reading().protect([histories], output.output)
    recommender = pc.load(model)
    options = parsed(options, recommender.items)
    if spark is None:
        output.write(recommender.recommend_batches(user, histories=histories, **options))
    else:
        on_spark.recommend(
            spark, recommender, options.pop("k", RecommendRequest().k), output.output, **options
        )
