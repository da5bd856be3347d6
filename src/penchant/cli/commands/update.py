from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from penchant.cli.arguments import MaybeData, ModelFile, Reading
from penchant.errors import counted
from penchant.runtime import progress
from penchant.runtime.files import writable_path
lazy import penchant as pc
lazy from penchant.engine import model_file


def update(
    model: ModelFile,
    data: MaybeData = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    reading: Reading = Reading(),
) -> None:
    """Add new events, items and users to a model, without fitting it again.

    Args:
        output: The model file to write. It may be the one that is read.
    """

    reading.protect([data], writable_path(output))
    artifact = model_file.load(model)
    before = pc.Recommender(artifact)
    events = reading.read(
        data, earlier=artifact.read_options, is_update=True, stored=artifact.ranker.histories
    )
    after = before.update(events, store=reading.store)
    after.save(output)
    users, items = after.users.height - before.users.height, after.items.height - before.items.height
    progress.note(
        f"Updated {after.model.source}, with {counted(users, 'new user')} and "
        f"{counted(items, 'new item')}, and saved it as {output}."
    )
