from typing import Literal

from penchant.cli.arguments import MaybeData, Reading
from penchant.cli.output import print_json, print_text


def inspect(
    data: MaybeData = None, /, *, format: Literal["text", "json"] = "text", reading: Reading = Reading()
) -> None:
    """Show how a file is read, and what is in it.

    Args:
        format: A report to read, or its figures as JSON.
    """
    summary = reading.read(data, quietly=True).summary()
    if format == "json":
        print_json(summary.to_dict())
    else:
        print_text(str(summary), wrap=False)
