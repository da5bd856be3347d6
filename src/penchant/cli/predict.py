from typing import Annotated

from cyclopts import Parameter

from penchant.cli.arguments import ModelFile
from penchant.cli.output import Output


def predict(
    model: ModelFile,
    pairs: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    encoding: str | None = None,
    output: Output = Output(),
) -> None:
    """Predict a rating or a score for each (user, item) pair.

    Args:
        pairs: A file with a user and an item in each row.
        user_col: The user column: its name, or its position from 1. Usual names are recognised.
        item_col: The item column.
        encoding: Of a text file that is not UTF-8.
    """
    import penchant as pc

    output.write([pc.load(model).predict(pairs, user=user_col, item=item_col, encoding=encoding)])
