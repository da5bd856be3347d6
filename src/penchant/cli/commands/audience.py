from typing import Any

from penchant.cli.arguments import ModelFile, Several
from penchant.cli.output import Output
from penchant.cli.request_options import parsed, with_options
from penchant.engine.request import AudienceRequest
lazy import penchant as pc


@with_options(AudienceRequest)
def audience(model: ModelFile, /, *, item: Several, output: Output = Output(), **options: Any) -> None:
    """List the users most likely to want an item. Filters and columns are about users here.

    Args:
        item: The items to find an audience for.
    """

    recommender = pc.load(model)
    output.write([recommender.audience(item, **parsed(options, recommender.users))])
