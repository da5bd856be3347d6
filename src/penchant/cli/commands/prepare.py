from pathlib import Path
from typing import Literal

from penchant.cli.arguments import Data, Reading, note_order
from penchant.cli.output import Output
from penchant.errors import PenchantError, counted
from penchant.runtime import progress
from penchant.runtime.files import writable_path
lazy import penchant as pc


def prepare(
    data: Data,
    /,
    *,
    min_user: int = 1,
    min_item: int = 1,
    one_pass: bool = False,
    normalize: Literal["mean", "minmax"] | None = None,
    normalizer: Path | None = None,
    undo: bool = False,
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Write a log in clean form, without rare users and items, and with normalised ratings.

    Args:
        min_user: Drop users with fewer distinct items than this.
        min_item: Drop items with fewer distinct users than this.
        one_pass: Drop users, then items, once. The default repeats until both minimums hold.
        normalize: Take each user's mean off the ratings, or map their scale to 0 to 1.
        normalizer: A JSON file. With --normalize, what is learnt is saved there; without, it is applied.
        undo: Reverse the saved --normalizer instead of applying it.
    """

    if undo and (normalize or normalizer is None):
        raise PenchantError("--undo takes a saved --normalizer FILE, and no --normalize.")
    output.check()
    for target in (output.output, normalizer if normalize else None):
        reading.protect([data], target and writable_path(target))
    saved = pc.Normalizer.load(normalizer) if normalizer and not normalize else None
    dataset = reading.read(data)
    step = None if undo else saved or normalize
    prepared = pc.prepare(dataset, min_user=min_user, min_item=min_item, one_pass=one_pass, normalize=step)
    for reason, rows in prepared.provenance.dropped.items():
        if reason not in dataset.provenance.dropped:
            progress.note(f"Dropped {counted(rows, 'row')} for {reason}.")
    if undo and saved:
        prepared = saved.invert(prepared)
    output.write(prepared.to_frame(attributes=True).iter_slices(500_000))
    note_order(prepared)
    if normalize and normalizer and prepared.normalizer:
        prepared.normalizer.save(normalizer)
