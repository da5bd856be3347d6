from typing import Annotated

from cyclopts import Parameter

from penchant.cli.arguments import ModelFile, Reading
from penchant.cli.output import Output
lazy import penchant as pc


def predict(
    model: ModelFile,
    pairs: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    time_col: str | None = None,
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None,
    time_format: str | None = None,
    encoding: str | None = None,
    output: Output = Output(),
) -> None:
    """Predict a rating or a score for each (user, item) pair.

    Args:
        pairs: A file with a user and an item in each row.
        user_col: The user column: its name, or its position from 1. Usual names are recognised.
        item_col: The item column.
        time_col: The time column, or none. Only bayes-mf uses it.
        day_first: How to read 01/02/2024, where the dates do not show that.
        time_format: A strptime format, or the unit of epoch times.
        encoding: Of a text file that is not UTF-8.
    """

    Reading().protect([pairs], output.output)
    output.write(
        [
            pc.load(model).predict(
                pairs,
                user=user_col,
                item=item_col,
                time=time_col != "none" and time_col,
                day_first=day_first,
                time_format=time_format,
                encoding=encoding,
            )
        ]
    )
