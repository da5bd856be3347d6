"""Which scale some ratings are on, and so which of them are likes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.outliers import sorted_sample

_LIKED_SHARE = 0.7
_USUAL_SCALES = ((0, 1), (1, 5), (0, 10), (0, 20), (0, 100))
_USUAL_BOUNDS = (1, 2, 3, 5, 10, 100)  # of scales that run from −bound to bound
_FEW_RATINGS = 20  # among fewer, no rating can be told to be an outlier
_MANY_RATINGS = 100  # among more, the top of the scale would have been given
_MAX_STEPS = 21  # the distinct ratings of −10 to 10


@dataclass(frozen=True)
class Scale:
    """The range of the ratings, and the lowest rating that counts as a like."""

    low: float
    high: float
    liked: float

    @classmethod
    def of(cls, ratings: NDArray[np.float32], liked: float | None = None, mean: float | None = None) -> Scale:
        """With their `mean`, `ratings` may be a `sorted_sample` of them."""
        sample = sorted_sample(ratings)
        if liked is None and sample[0] < 0:
            mean = float(ratings.mean(dtype=np.float64)) if mean is None else mean
            liked = 0.0 if _is_centred(sample, mean) else None
        if liked is None:
            bottom, top = _ends(sample)
            liked = max(_threshold(bottom, top), 0.0)
        # Ratings are float32, so 0.7 on a scale of 0 to 1 has to meet a float32 threshold.
        return cls(float(sample[0]), float(sample[-1]), float(str(np.float32(liked))))

    def is_liked(self, ratings: NDArray[np.float32]) -> NDArray[np.bool_]:
        return ratings >= np.float32(self.liked)


def _threshold(bottom: float, top: float) -> float:
    return bottom + _LIKED_SHARE * (top - bottom)


def _is_centred(sample: NDArray[np.float32], mean: float) -> bool:
    """Whether means were taken off. Such ratings are on no scale: a like is one above the mean."""
    low, high = float(sample[0]), float(sample[-1])
    is_varied = len(np.unique(sample)) > _MAX_STEPS
    if abs(mean) < 1e-6 * high:
        return is_varied or bool((sample * 2 % 1).any() and low != -high)
    # In a part of centred data the mean is only near 0. Nobody enters ratings with so many digits.
    has_many_digits = (sample != sample.round(2)).mean() > 0.5
    fills_scale = any(np.allclose([-low, high], bound, rtol=0.05) for bound in _USUAL_BOUNDS)
    is_near_zero = abs(mean) < sample.std(dtype=np.float64) * max(0.1, 3 / len(sample) ** 0.5)
    return bool(is_varied and has_many_digits and is_near_zero and not fills_scale)


def _ends(sample: NDArray[np.float32]) -> tuple[float, float]:
    """The smallest usual scale that holds the ratings, outliers aside, and leaves some liked; or their range.

    A usual scale is known by its top alone, since many logs lack the lowest rating or hold a stray 0.
    """
    outliers = 0 if len(sample) < _FEW_RATINGS else 1 + len(sample) // 500
    low, high = float(sample[outliers]), float(sample[-1 - outliers])
    is_large = len(sample) >= _MANY_RATINGS
    best = high if is_large and high > 0 else float(sample[-1])
    if low < 0 and not (low == -1 and high >= 4):  # beside stars, −1 stands for no rating
        usual = [(-bound, bound) for bound in _USUAL_BOUNDS if max(-low, high) <= bound]
    elif is_large and (high == 7 or (high == 4 and sample[len(sample) // 50] == 0)):
        usual = [(1, 7) if high == 7 else (0, 4)]  # surveys, and five stars counted from 0
    else:
        usual = [(bottom, top) for bottom, top in _USUAL_SCALES if high <= top]
    if usual and np.float32(_threshold(*usual[0])) <= best:
        return usual[0]
    if low >= 0 and high in (2, 3, 6):
        return 1, high
    if low == high:
        return low, high
    digits = 1 - math.floor(math.log10(high - low))  # so few that the threshold does not move with the sample
    return round(low, digits), round(high, digits)
