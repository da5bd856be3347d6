"""A made-up log with sessions, baskets, event types and anonymous rows."""

import numpy as np
import polars as pl

from penchant.data.sequences import Sequences


def web_log(sessions=60, seed=0):
    """A third of the sessions have no user. Only purchases have an order id and a quantity."""
    rng, entries = np.random.default_rng(seed), []
    for session in range(sessions):
        user = None if session % 3 == 0 else int(rng.integers(sessions // 5))
        kinds = ["view"] * rng.integers(1, 5) + ["cart", "purchase", "purchase", "return"][: rng.integers(5)]
        for step, kind in enumerate(kinds):
            order, quantity = (900 + session, int(rng.integers(1, 4))) if kind == "purchase" else (None, None)
            time = 1_700_000_000 + 7_200 * session + 60 * step
            entries.append((user, f"i{rng.integers(12)}", time, f"s{session}", order, kind, quantity))
    names = ["user_id", "item_id", "timestamp", "session_id", "order_id", "event", "quantity"]
    return pl.DataFrame(entries, names, orient="row", infer_schema_length=None)


def assert_same_histories(ours, theirs):
    """The numbers of `order` may differ, as long as they give the same sequences."""
    assert (ours.event_types, ours.ordered, ours.scale) == (theirs.event_types, theirs.ordered, theirs.scale)
    for name in ("row_start", "columns", "values"):
        np.testing.assert_array_equal(getattr(ours.events, name), getattr(theirs.events, name), name)
    assert ours.optional_columns().keys() == theirs.optional_columns().keys()
    for name in ours.optional_columns().keys() - {"order"}:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    np.testing.assert_array_equal(Sequences.of(ours).entries, Sequences.of(theirs).entries)
