"""Reading an update's rows with the options that the model's earlier rows were read with."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from penchant.data.dataset import Dataset
from penchant.data.events import Events
from penchant.data.read_options import ReadOptions
from penchant.errors import NoRowsError, PenchantError, PenchantWarning, listed, warn
from penchant.io.read import read_like
from penchant.io.saved_options import differences

_FEATURES = ("item_features", "user_features")


def read_addition(
    source: Any, earlier: ReadOptions, given: Mapping[str, Any], may_be_empty: bool = False
) -> Dataset:
    """`read`, with the `earlier` options for those not `given`. A log with no usable row adds nothing."""
    for name in ("liked", *_FEATURES):
        if given.get(name) not in (None, getattr(earlier, name)):
            raise PenchantError(f"An update cannot change {name}. That takes a new fit.")
    if "log" not in earlier.detected and earlier.event_weights is None and given.get("event_weights") is None:
        earlier = replace(earlier, event=False)  # a model file of format 1, whose fit weighed no types
    # The model's encoders hold the kinds, and a later table may lack those columns.
    given = {**given, **dict.fromkeys(_FEATURES)}
    has_tables = given.get("items") is not None or given.get("users") is not None
    nothing = Dataset(Events.empty(), Events.empty().item_ids.values.to_frame("item_id"))
    if may_be_empty and source is None and not has_tables:
        return nothing
    with warnings.catch_warnings():  # a table of new items need not describe the old ones in the new rows
        warnings.filterwarnings("ignore", ".*Few ids matched:", PenchantWarning)
        try:
            return read_like(source, earlier, given)
        except NoRowsError as error:
            reason = str(error)
    if source is None:
        raise PenchantError(reason)
    warn(f"No events were added. {reason}")
    return read_like(None, earlier, given) if has_tables else nothing


def require_read_alike(data: Dataset, earlier: ReadOptions) -> None:
    """Refuse rows that were read without an option that gave the model's rows their meaning."""
    used = data.provenance.options
    # New rows follow the model's in their own order, however they were read.
    lacking = [
        name for name in differences(earlier.without(["ordered"]), used) if getattr(used, name) is None
    ]
    if earlier.time is False and "time" in lacking:  # such a model ignores times
        lacking.remove("time")
    if lacking and len(data):
        raise PenchantError(
            f"The model's log was read with {listed(lacking)}, and these rows were not. Give update the "
            "file itself."
        )
