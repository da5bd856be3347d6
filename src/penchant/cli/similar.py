from penchant.cli.arguments import Columns, Filters, Length, ModelFile, Several, shown_columns
from penchant.cli.output import Output


def similar(
    model: ModelFile,
    /,
    *,
    item: Several,
    k: Length = 10,
    columns: Columns = None,
    filters: Filters = Filters(),
    output: Output = Output(),
) -> None:
    """List the items most like an item.

    Args:
        item: The items to find neighbours for.
    """
    import penchant as pc

    recommender = pc.load(model)
    shown = shown_columns(columns, recommender.items)
    output.write([recommender.similar(item, k, columns=shown, **filters.options())])
