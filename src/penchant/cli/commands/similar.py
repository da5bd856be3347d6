from typing import Any

from penchant.cli.arguments import MaybeSeveral, ModelFile
from penchant.cli.output import Output
from penchant.cli.request_options import parsed, with_options
from penchant.engine.request import SimilarRequest
lazy import penchant as pc


@with_options(SimilarRequest)
def similar(
    model: ModelFile, /, *, item: MaybeSeveral = None, output: Output = Output(), **options: Any
) -> None:
    """List the items most like an item.

    Args:
        item: The items to find neighbours for.
    """

    recommender = pc.load(model)
    output.write([recommender.similar(item, **parsed(options, recommender.items))])
