from penchant.cli.arguments import Columns, Filters, Length, ModelFile, Repeats, Several, shown_columns
from penchant.cli.output import Output
lazy import penchant as pc


def audience(
    model: ModelFile,
    /,
    *,
    item: Several,
    k: Length = 100,
    repeats: Repeats = None,
    columns: Columns = None,
    filters: Filters = Filters(),
    output: Output = Output(),
) -> None:
    """List the users most likely to want an item. Filters and columns are about users here.

    Args:
        item: The items to find an audience for.
    """

    recommender = pc.load(model)
    shown = shown_columns(columns, recommender.users)
    output.write([recommender.audience(item, k, repeats=repeats, columns=shown, **filters.options())])
