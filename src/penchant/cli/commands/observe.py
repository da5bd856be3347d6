from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from penchant.cli.arguments import ModelFile, Reading
from penchant.errors import counted
from penchant.runtime import progress
from penchant.runtime.files import writable_path
lazy import penchant as pc


def observe(
    model: ModelFile,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    impressions: str | None = None,
    clicks: str | None = None,
    item_col: str | None = None,
    encoding: str | None = None,
) -> None:
    """Tell exploration which items were shown, and which were clicked.

    Args:
        output: The model file to write. It may be the one that is read.
        impressions: A file with a row for each time that an item was shown, such as recommend writes.
        clicks: A file with a row for each click on a shown item.
        item_col: The item column: its name, or its position from 1. Usual names are recognised.
        encoding: Of text files that are not UTF-8.
    """

    Reading().protect([impressions, clicks], writable_path(output))
    before = pc.load(model)
    after = before.observe(impressions, clicks, item=item_col, encoding=encoding)
    after.save(output)
    shown, clicked = (after.feedback.drop("item_id").sum() - before.feedback.drop("item_id").sum()).row(0)
    progress.note(
        f"Added {counted(shown, 'impression')} and {counted(clicked, 'click')}, and saved {output}."
    )
