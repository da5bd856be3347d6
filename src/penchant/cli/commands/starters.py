from typing import Any

from penchant.cli.arguments import ModelFile
from penchant.cli.output import Output
from penchant.cli.request_options import parsed, with_options
from penchant.engine.request import ListRequest
lazy import penchant as pc


@with_options(ListRequest)
def starters(model: ModelFile, /, *, output: Output = Output(), **options: Any) -> None:
    """List a few well-known and varied items to ask a newcomer about."""

    recommender = pc.load(model)
    output.write([recommender.starters(**parsed(options, recommender.items))])
