"""Reading further rows so that they mean what a model's earlier rows meant."""

import warnings
from collections.abc import Mapping
from typing import Any

from penchant.data.dataset import Dataset
from penchant.data.log import Log
from penchant.data.reading import read
from penchant.errors import NoRowsError, PenchantError, PenchantWarning, warn


def read_addition(source: Any, earlier: Mapping[str, Any], given: Mapping[str, Any]) -> Dataset:
    """`read`, with the `earlier` options for those not `given`. A log with no usable row adds nothing."""
    for name in ("liked", "item_features", "user_features"):
        if given.get(name) is not None:
            raise PenchantError(f"An update cannot change {name}. That takes a new fit.")
    options = {**earlier, **given}
    with warnings.catch_warnings():  # a table of new items need not describe the old ones in the new rows
        warnings.filterwarnings("ignore", ".*Few ids matched:", PenchantWarning)
        try:
            return read(source, **options)
        except NoRowsError as error:
            reason = str(error)
    if source is None:
        raise PenchantError(reason)
    warn(f"No events were added. {reason}")
    if options.get("items") is None and options.get("users") is None:
        log = Log.empty()
        return Dataset(log, log.item_ids.values.to_frame("item_id"))
    return read(None, **options)
