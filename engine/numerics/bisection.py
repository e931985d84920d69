"""Inverting many cumulative distribution functions at once, by bisection."""

from collections.abc import Callable

import numpy as np

from bayesloom.engine.arrays import Floats


def bisect_cdf(
    cdf: Callable[[Floats], Floats], level: float | Floats, low: Floats, high: Floats, n_halvings: int = 52
) -> tuple[Floats, Floats]:
    """Narrow each row's bracket around a quantile. The cdf reaches `level` at the upper end, and not at the lower.

    The default number of halvings is that of a double's bits.
    """
    for _ in range(n_halvings):
        middle = low + (high - low) / 2
        is_reached = cdf(middle) >= level
        low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return low, high
