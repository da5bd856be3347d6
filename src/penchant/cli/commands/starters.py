from penchant.cli.arguments import Columns, Filters, Length, ModelFile, shown_columns
from penchant.cli.output import Output
lazy import penchant as pc


def starters(
    model: ModelFile,
    /,
    *,
    k: Length = 10,
    columns: Columns = None,
    filters: Filters = Filters(),
    output: Output = Output(),
) -> None:
    """List a few well-known and varied items to ask a newcomer about."""

    recommender = pc.load(model)
    output.write(
        [recommender.starters(k, columns=shown_columns(columns, recommender.items), **filters.options())]
    )
