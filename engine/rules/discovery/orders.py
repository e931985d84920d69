"""Finding that one number never exceeds another."""

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.rules.discovery.evidence import MOST_EXCEPTIONS, Sample, is_convincing
from bayesloom.engine.rules.kinds import Order

_ROWS_SCREENED = 2000
# For each exception, this many rows must keep the order by as little as exceptions break it.
_EDGE = 10


def find_orders(sample: Sample) -> list[Order]:
    """Find the pairs of numbers of one kind that are in order in nearly all rows, and would not be by chance."""
    # A truth value is no amount, and a circle has no order.
    scales = {
        j: scale
        for j, scale in sample.scales.items()
        if (len(scale.values) > 2 if scale.values is not None else not getattr(scale.variable.support, "wraps", False))
    }
    positions, orders = list(scales), []
    numbers = np.array([scale.numbers(sample.rows[:, j]) for j, scale in scales.items()])
    for low, high in _candidate_pairs(numbers[:, :_ROWS_SCREENED]) if len(scales) > 1 else ():
        members = positions[low], positions[high]
        if scales[members[0]].kind == scales[members[1]].kind:
            is_whole = ~np.isnan(numbers[low] + numbers[high])
            rate = _exception_rate(numbers[low, is_whole], numbers[high, is_whole], len(scales) ** 2)
            if rate is not None:
                orders.append(Order(members, tuple(scales[j] for j in members), slip_rate=rate))
    return orders


def _candidate_pairs(numbers: Floats) -> list[tuple[int, int]]:
    """The pairs that are in order within rows far more often than between them."""
    pairs = []
    for low, own in enumerate(numbers):
        n_broken, n_kept = (own > numbers).sum(1), (own <= numbers).sum(1)
        near = np.flatnonzero(n_broken <= 2 * MOST_EXCEPTIONS * n_kept + 2)
        n_crossed = sum((np.roll(own, shift) > numbers[near]).sum(1) for shift in (1, 2, 3))
        pairs += [(low, high) for high in near[n_crossed > 9 * n_broken[near] + 5].tolist() if high != low]
    return pairs


def _exception_rate(lows: Floats, highs: Floats, n_candidates: int) -> float | None:
    """The share of rows in which the low exceeds the high; None if the order is no rule."""
    gaps, n_rows = highs - lows, len(lows)
    n_slips = int((gaps < 0).sum())
    n_expected = np.searchsorted(np.sort(highs), np.sort(lows)).sum() / max(n_rows, 1)
    if not is_convincing(n_slips, n_expected, n_rows, n_candidates) or (gaps > 0).sum() <= n_slips:
        return None
    if _is_tail(gaps[(lows != 0) | (highs != 0)]) or (
        min(lows.min(), highs.min()) > 0 and _is_tail(np.log(highs / lows))
    ):
        return None
    return n_slips / n_rows


def _is_tail(gaps: Floats) -> bool:
    """Whether the negative gaps are just the tail of a distribution that thins out past zero, and so no mistakes."""
    slips = -gaps[gaps < 0]
    return bool(len(slips) and ((gaps >= 0) & (gaps <= np.median(slips))).sum() < _EDGE * (len(slips) + 1))
