from penchant.cli.arguments import (
    Columns,
    Described,
    Filters,
    Length,
    MaybeSeveral,
    ModelFile,
    Reranking,
    parsed_features,
    shown_columns,
)
from penchant.cli.output import Output
lazy import penchant as pc


def similar(
    model: ModelFile,
    /,
    *,
    item: MaybeSeveral = None,
    features: Described = None,
    k: Length = 10,
    columns: Columns = None,
    filters: Filters = Filters(),
    shaping: Reranking = Reranking(),
    output: Output = Output(),
) -> None:
    """List the items most like an item.

    Args:
        item: The items to find neighbours for.
    """

    recommender = pc.load(model)
    shown = shown_columns(columns, recommender.items)
    rules = filters.options() | shaping.options()
    output.write([recommender.similar(item, k, features=parsed_features(features), columns=shown, **rules)])
