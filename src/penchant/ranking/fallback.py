"""What answers when the model cannot: popularity for lists, and biases for ratings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.models.baselines.bias import Bias, BiasFit
from penchant.models.baselines.popular import Popular, PopularFit
from penchant.models.context import FitContext
from penchant.scoring.dense import Vectors


@dataclass(frozen=True, eq=False)
class Fallback:
    popular: PopularFit
    """Scores an item by the share of users who liked it; lately, if it is `trending`."""
    trending: bool
    bias: BiasFit | None

    @classmethod
    def fit(cls, histories: Histories) -> Fallback:
        trending = histories.times is not None
        likes = Popular(half_life="auto" if trending else None).fit(histories, FitContext()).items.offsets
        popular = PopularFit(Vectors.of(offsets=likes / max(histories.n_users, 1)), 0.0, 0.0)
        return cls(popular, trending, Bias().fit(histories, FitContext()) if histories.scale else None)

    @property
    def source(self) -> str:
        return "fallback:trending" if self.trending else "fallback:popular"

    def predict(self, users: NDArray[np.int32], items: NDArray[np.int32]) -> tuple[str, NDArray[np.float32]]:
        """A source and a value for any pairs, where −1 is an unknown user or item."""
        if self.bias is None:
            return self.source, np.where(items < 0, np.float32(0), self.popular.items.offsets[items])
        user_part = np.where(users < 0, np.float32(self.bias.mean), self.bias.users.offsets[users])
        return "fallback:bias", user_part + np.where(items < 0, np.float32(0), self.bias.items.offsets[items])

    def validate(self, histories: Histories) -> bool:
        shape = (histories.n_users, histories.n_items)
        has_bias = self.bias.validate(*shape) if self.bias else histories.scale is None
        return has_bias and self.popular.validate(*shape)
