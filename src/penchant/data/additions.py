"""Reading further rows so that they mean what a model's earlier rows meant."""

import warnings
from collections.abc import Mapping
from typing import Any

from penchant.data.dataset import Dataset
from penchant.data.log import Log
from penchant.data.reading import read
from penchant.errors import NoRowsError, PenchantError, PenchantWarning, warn


def read_addition(
    source: Any, earlier: Mapping[str, Any], given: Mapping[str, Any], may_be_empty: bool = False
) -> Dataset:
    """`read`, with the `earlier` options for those not `given`. A log with no usable row adds nothing."""
    for name in ("liked", "item_features", "user_features"):
        if given.get(name) is not None:
            raise PenchantError(f"An update cannot change {name}. That takes a new fit.")
    options = {**earlier, **given}
    has_tables = options.get("items") is not None or options.get("users") is not None
    nothing = Dataset(Log.empty(), Log.empty().item_ids.values.to_frame("item_id"))
    if may_be_empty and source is None and not has_tables:
        return nothing
    with warnings.catch_warnings():  # a table of new items need not describe the old ones in the new rows
        warnings.filterwarnings("ignore", ".*Few ids matched:", PenchantWarning)
        try:
            return read(source, **options)
        except NoRowsError as error:
            reason = str(error)
    if source is None:
        raise PenchantError(reason)
    warn(f"No events were added. {reason}")
    return read(None, **options) if has_tables else nothing
