"""Finding a wide gap that parts a number's farthest values from the rest.

A gap is judged by the column's own tail. Even in one as heavy as Pareto's, the k-th gap between the logarithms of the
largest values, times k, is exponential. So the next gaps give its mean, as in Hill's estimator.
"""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.support import Support

ANY_VALUE = (-np.inf, np.inf)

_MOST_TAIL_GAPS, _FEWEST_TAIL_GAPS = 25, 6
# Beyond a wide gap, a value lies this many times as far from the median; and the gap is this many times the usual one.
_LEAST_RATIO, _LEAST_GAP = 2.5, 9.0
# A code lies this many times as far as the next value. One in a larger share of the rows is a level, like a dose of 0.
_MOST_CODES, _CODE_RATIO, _FEWEST_CODED, _MOST_CODED = 3, 6.0, 5, 0.25


def is_beyond(values: Floats, ends: tuple[float, float]) -> Bools:
    return np.isfinite(values) & ((values < ends[0]) | (values > ends[1]))


def range_before_gap(values: Floats, support: Support, most_beyond: int) -> tuple[float, float]:
    """The range about the median that ends midway across the innermost wide gap. The values must be finite."""
    if support.wraps or not most_beyond or not len(values):
        return ANY_VALUE
    median = float(np.quantile(values, 0.5, method="lower"))
    # Halved, so that the difference of two huge values still fits a float.
    distances = np.abs(values / 2 - median / 2)
    n_tail = min(_MOST_TAIL_GAPS, int(np.count_nonzero(distances)) - most_beyond - 1)
    if n_tail < _FEWEST_TAIL_GAPS:
        return ANY_VALUE
    n_largest = most_beyond + n_tail + 1
    # On a grid, the first few steps from the median are no gaps.
    largest = np.sort(np.partition(distances, -n_largest)[-n_largest:])[::-1] + support.step
    gaps = -np.diff(np.log(largest))
    scaled = gaps * np.arange(1, len(gaps) + 1)
    usual = np.convolve(scaled[1:], np.full(n_tail, 1 / n_tail), "valid")
    is_wide = (gaps[:most_beyond] > np.log(_LEAST_RATIO)) & (scaled[:most_beyond] > _LEAST_GAP * usual)
    if not is_wide.any():
        return ANY_VALUE
    last = np.flatnonzero(is_wide)[-1]
    reach = 2 * float(np.sqrt(largest[last]) * np.sqrt(largest[last + 1]) - support.step)
    return median - reach, median + reach


def find_codes(sample: Floats, values: Floats, support: Support) -> Floats:
    """Those of a sample's values that recur in the column and lie far from all others, as 9999 for "unknown" does.

    No tail piles up on one value, so the gap before a code need not be judged by the tail.
    """
    if support.wraps or len(distinct := np.unique(sample)) <= _MOST_CODES + _FEWEST_TAIL_GAPS:
        return np.empty(0)
    distances = np.abs(distinct / 2 - distinct[len(distinct) // 2] / 2)
    farthest = np.argsort(-distances, kind="stable")[: _MOST_CODES + 1]
    wide = np.flatnonzero(distances[farthest[:-1]] / _CODE_RATIO > distances[farthest[1:]])
    far = distinct[farthest[: wide.max(initial=-1) + 1]]
    counts = np.array([np.sum(values == value) for value in far])
    return np.sort(far[(counts >= _FEWEST_CODED) & (counts <= _MOST_CODED * len(values))])
