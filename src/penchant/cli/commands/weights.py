from penchant.cli.arguments import ModelFile, Several
from penchant.cli.output import Output
lazy import penchant as pc


def weights(model: ModelFile, /, *, user: Several, output: Output = Output()) -> None:
    """Show a user's weight on each feature, under content-regression.

    Args:
        user: The users to show.
    """

    output.write([pc.load(model).weights(user)])
