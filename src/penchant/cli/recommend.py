from typing import Annotated

from cyclopts import Parameter

from penchant.cli import arguments
from penchant.cli.arguments import (
    Columns,
    Described,
    Filters,
    History,
    Length,
    MaybeSeveral,
    ModelFile,
    Repeats,
    Shaping,
)
from penchant.cli.output import Output
from penchant.errors import PenchantError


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
    filters: Filters = Filters(),
    shaping: Shaping = Shaping(),
    output: Output = Output(),
) -> None:
    """List the best items for some users, all users, or a visitor.

    Args:
        user: The users to list for.
        everyone: List for every known user.
        explain: Say why each item is listed.
        explore: The share of a list's places that try little-known items.
        seed: Makes exploration repeatable.
    """
    if everyone == bool(user or history or features):
        raise PenchantError("Say whom to list for: either --all, or any of --user, --history and --features.")
    import penchant as pc

    recommender = pc.load(model)
    batches = recommender.recommend_batches(
        user,
        k,
        history=arguments.parsed_history(history, recommender.items),
        features=arguments.parsed_features(features),
        repeats=repeats,
        columns=arguments.shown_columns(columns, recommender.items),
        explore=explore,
        seed=seed,
        explain=explain,
        **filters.options(),
        **shaping.options(),
    )
    output.write(batches)
