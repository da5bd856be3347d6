from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from penchant.cli.arguments import Data, Reading, Splitting, note_order
from penchant.errors import PenchantError, counted
from penchant.runtime import progress
lazy import penchant as pc
lazy from penchant.data.summary import users_and_anonymous


def split(
    data: Data,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    format: Literal["parquet", "csv", "tsv", "jsonl"] = "parquet",
    splitting: Splitting = Splitting(),
    reading: Reading = Reading(),
) -> None:
    """Cut a log into a training set and a test set.

    Args:
        output: The folder for train.parquet and test.parquet; with folds, train-1.parquet and so on.
        format: Of the files.
    """

    splits = splitting.apply(reading.read(data))
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PenchantError(f"Cannot make the folder {output}: {error.strerror}.") from error
    files = {
        output / f"{name}{f'-{number}' * (len(splits) > 1)}.{format}": part
        for number, parts in enumerate(splits, 1)
        for name, part in parts._asdict().items()
    }
    for path in files:
        reading.protect([data], path)
    for path, part in files.items():
        pc.write(part, path)
        whose = users_and_anonymous(part.n_users, part.log.n_histories - part.n_users)
        progress.note(f"Wrote {counted(len(part), 'row')} by {whose} to {path}.")
    note_order(splits[0].train)
    for train, test in splits:
        new_users = int((train.log.user_ids.index(test.user_ids) < 0).sum())
        new_items = len(set(test.used_item_ids().cast(str)) - set(train.used_item_ids().cast(str)))
        progress.note(
            f"Split {test.provenance.split}: {counted(new_users, 'user')} and "
            f"{counted(new_items, 'item')} are new in the test set."
        )
