"""A few test users whose histories and lists a reader can judge by eye."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from penchant.data.column_names import title_column
from penchant.data.sequences import Sequences
from penchant.evaluation.metrics.truth import GroundTruth
from penchant.io.write import flat

_SHOWN = 10
_QUANTILES = {"a light user": 0.15, "a typical user": 0.5, "a heavy user": 0.9}


@dataclass(frozen=True)
class SampleUser:
    user_id: str
    list_id: str
    kind: str
    history_size: int
    history: list[str]
    """The titles of the latest items that they liked before the list was made."""
    relevant: dict[str, str]
    """The title of each relevant test item, by id."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Chosen by the length of their history alone, before any model is fitted."""

    users: list[SampleUser]
    titles: pl.DataFrame
    length: int

    @classmethod
    def of(cls, truth: GroundTruth, k: int) -> Samples:
        training, sizes = truth.training, truth.history_sizes
        assert training is not None
        if truth.prefixes is not None:
            sizes = truth.prefixes.lengths(training)
        titles = pl.concat([_titles(training.items), _titles(truth.test.items)]).unique(
            "item_id", keep="first"
        )
        returning = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
        chosen = {
            int(returning[int(share * len(returning))]): kind
            for kind, share in _QUANTILES.items()
            if len(returning)
        }
        chosen |= {int(row): "a new user" for row in np.flatnonzero(sizes == 0)[:1]}
        samples = cls([], titles, min(k, _SHOWN))
        for row, kind in chosen.items():
            [(_, query)] = truth.take(np.array([row])).batches()
            past = query.own_histories()
            past = past.where(past.event_likes() > 0)
            latest = past.events.columns
            if past.order is not None:
                latest = Sequences.of(past).items[::-1]
            elif past.times is not None:
                latest = latest[np.argsort(-past.times, kind="stable")]
            history = samples.titles_of(
                truth.ids_of(np.array(list(dict.fromkeys(latest))[:_SHOWN], np.int32))
            )
            relevant = truth.ids_of(truth.relevant.take(np.array([row], np.int32)).columns)
            titled = dict(zip(relevant, samples.titles_of(relevant), strict=True))
            user_id, list_id = str(truth.user_ids[row]), str(truth.list_ids.values[row])
            samples.users.append(SampleUser(user_id, list_id, kind, int(sizes[row]), history, titled))
        return samples

    @property
    def list_ids(self) -> list[str]:
        return [user.list_id for user in self.users]

    def titles_of(self, ids: pl.Series) -> list[str]:
        return (
            ids.to_frame("item_id")
            .join(self.titles, "item_id", "left", maintain_order="left")["title"]
            .to_list()
        )

    def shown(self, lists: pl.DataFrame, user: SampleUser) -> list[tuple[str, bool, bool]]:
        """For each place of a user's list: its title, whether it is a hit, and whether it is a fallback."""
        own = lists.filter(pl.col("user_id").cast(pl.String) == user.list_id).head(self.length)
        ids = own["item_id"].cast(pl.String)
        return list(
            zip(
                self.titles_of(ids),
                ids.is_in(list(user.relevant)),
                own["source"].str.starts_with("fallback:"),
                strict=True,
            )
        )


def _titles(items: pl.DataFrame) -> pl.DataFrame:
    ids, column = items["item_id"].cast(pl.String), title_column(items.columns[1:])
    titles = ids if column is None else flat(items[column]).cast(pl.String)
    return pl.DataFrame({"item_id": ids, "title": titles.fill_null(ids)})
