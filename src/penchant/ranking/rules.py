"""The caller's rules on what may be listed, as one mask."""

import numpy as np
from numpy.typing import NDArray

from penchant.data.ids import UNKNOWN, IdList, Ids
from penchant.errors import counted, listed, warn


def find_and_report(ids: Ids, asked: IdList, option: str) -> NDArray[np.int32]:
    """The index of each id, or UNKNOWN, with a warning that names the unknown ones."""
    indices, as_asked = ids.find(asked)
    if as_asked is not None:
        unknown = as_asked[np.flatnonzero(indices == UNKNOWN)].to_list()
        warn(f"Ignored {counted(len(unknown), 'unknown id')} in {option}: {listed(unknown, 5)}.")
    return indices


def allowed_by(ids: Ids, only: IdList | None, exclude: IdList | None) -> NDArray[np.bool_] | None:
    """Which ids pass both lists; None if neither was given."""
    if only is None and exclude is None:
        return None
    allowed = np.full(len(ids), only is None)
    for option, asked in (("only", only), ("exclude", exclude)):
        if asked is not None:
            indices = find_and_report(ids, asked, option)
            allowed[indices[indices != UNKNOWN]] = option == "only"
    return allowed
