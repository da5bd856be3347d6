"""Normalising ratings: learnt on training data, applied to any data, and reversible."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.ids import Ids
from penchant.errors import PenchantError
from penchant.io.sources.objects import as_frame
from penchant.io.sources.table import reading
from penchant.runtime.files import PathLike, as_path, write_bytes
from penchant.runtime.options import checked
lazy from penchant.data.dataset import Dataset

Normalization = Literal["mean", "minmax"]


@dataclass(frozen=True, repr=False)
class Normalizer:
    """normalised = (rating − shift) / spread, where a listed user has a shift of their own."""

    kind: Normalization
    shift: float
    spread: float
    user_ids: list[int | str]
    user_shifts: list[float]

    def __repr__(self) -> str:
        return f"<Normalizer: {self.kind}>"

    @classmethod
    def fit(cls, data: Dataset, kind: Normalization) -> Normalizer:
        """Learn each user's mean, with the overall mean for everyone else; or the ends of the scale."""
        ratings = _ratings(data)
        if checked("normalize", kind, Normalization) == "minmax":
            return cls(kind, float(ratings.min()), float(np.ptp(ratings)) or 1.0, [], [])
        counts, sums = (
            np.bincount(data.log.users, weights, data.n_users)[: data.n_users] for weights in (None, ratings)
        )
        means = sums[counts > 0] / counts[counts > 0]
        return cls(
            kind,
            float(ratings.mean(dtype=np.float64)),
            1.0,
            data.user_ids.filter(counts > 0).to_list(),
            means.tolist(),
        )

    def apply(self, data: Dataset) -> Dataset:
        """The data set with normalised ratings. Under "mean", a like is a rating at or above the mean."""
        normalised = (_ratings(data) - self._row_shifts(data)) / self.spread
        liked = (
            0.0
            if self.kind == "mean"
            else None
            if data.liked is None
            else (data.liked - self.shift) / self.spread
        )
        log = replace(data.log, ratings=normalised.astype(np.float32))
        provenance = data.provenance.noting(f"Ratings are normalised by {self.kind}.")
        return replace(data, log=log, liked=liked, provenance=provenance, normalizer=self)

    def invert(self, rated: Any) -> Any:
        """Back on the first scale: a data set's ratings, or a frame's `prediction` or `rating`."""
        if not hasattr(rated, "log") or hasattr(rated, "columns"):
            rated = as_frame(rated)
            names = [name for name in ("prediction", "rating") if name in rated.columns]
            if not names or "user_id" not in rated.columns:
                raise PenchantError("To be inverted, a table needs user_id, and prediction or rating.")
            shifts = self._shifts(rated["user_id"])
            return rated.with_columns(
                pl.Series(name, self._restored(rated[name].to_numpy(), shifts)) for name in names
            )
        ratings = self._restored(_ratings(rated), self._row_shifts(rated))
        liked = None if self.kind == "mean" or rated.liked is None else rated.liked * self.spread + self.shift
        return replace(rated, log=replace(rated.log, ratings=ratings), liked=liked, normalizer=None)

    def _restored(self, values: NDArray[Any], shifts: NDArray[np.float64]) -> NDArray[np.float32]:
        """Rounded to float32's digits, so that 4 comes back as 4 and not as 3.9999998."""
        restored = values.astype(np.float64) * self.spread + shifts
        digits = 6 - int(np.ceil(np.log10(max(np.nanmax(np.abs(restored), initial=0), 1e-30))))
        return np.asarray(restored.round(digits), np.float32)

    def _row_shifts(self, data: Dataset) -> NDArray[np.float64]:
        """An anonymous history has no id to save a shift under, so it takes the overall one."""
        return np.append(self._shifts(data.user_ids), self.shift).take(data.log.users, mode="clip")

    def _shifts(self, users: pl.Series) -> NDArray[np.float64]:
        rows = Ids(pl.Series(self.user_ids)).index(users) if self.user_ids else np.full(len(users), -1)
        return np.array([*self.user_shifts, self.shift])[rows]

    def save(self, path: PathLike) -> None:
        write_bytes(path, msgspec.json.encode(self))

    @classmethod
    def load(cls, path: PathLike) -> Normalizer:
        try:
            with reading(str(path)):
                loaded = msgspec.json.decode(as_path(path).read_bytes(), type=cls)
            if (
                len(loaded.user_ids) != len(loaded.user_shifts)
                or not loaded.spread
                or loaded.user_ids != sorted(loaded.user_ids)
            ):
                raise ValueError("its parts do not fit together")
        except (msgspec.MsgspecError, ValueError, TypeError) as error:
            raise PenchantError(f"{path} is not a saved normaliser: {error}.") from error
        return loaded


def _ratings(data: Dataset) -> NDArray[np.float32]:
    if data.log.ratings is None:
        raise PenchantError(
            "Only ratings can be normalised, and this data has none. Name the column with "
            "--rating-col (rating= in Python)."
        )
    return data.log.ratings
