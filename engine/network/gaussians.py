"""Conditioning a small multivariate Gaussian on the cells that each row has, with one row in each SIMD lane."""

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import kernel, subroutine
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros

# A workspace has a row of lanes for each entry of a covariance, and then one for each residual and each flag.
MOST_MEMBERS = 16
RESIDUALS = MOST_MEMBERS * MOST_MEMBERS
IS_KNOWN = RESIDUALS + MOST_MEMBERS
# A copy of the pivot's covariances, which its own update changes.
_PIVOT = IS_KNOWN + MOST_MEMBERS


def allocate_work() -> Floats:
    """Allocate the `work` array of `condition` and `expectation_step`."""
    return np.asarray(aligned_zeros((_PIVOT + MOST_MEMBERS, DOUBLES), np.float64))


@subroutine
def condition(covariance: Floats, size: int, work: Floats, only_last: bool) -> None:
    """Condition on each known member in turn, by the sweep operator. `work` gets the residuals and covariances.

    Only the upper triangle is kept up; with `only_last`, only what the last member needs. Residuals start as deviations
    from the mean, and as 0 for unknown members. They end as minus the conditional mean.
    """
    for first in range(size):
        for second in range(first, size):
            lanes.store(work, (first * MOST_MEMBERS + second) * DOUBLES, lanes.splat(covariance[first, second]))
    for pivot in range(size):
        own = pivot * MOST_MEMBERS
        variance = lanes.maximum(lanes.load(work, (own + pivot) * DOUBLES), 1e-14)
        precision = lanes.load(work, (IS_KNOWN + pivot) * DOUBLES) / variance
        residual, start = lanes.load(work, (RESIDUALS + pivot) * DOUBLES), pivot + 1 if only_last else 0
        for member in range(start, size):
            entry = min(member, pivot) * MOST_MEMBERS + max(member, pivot)
            lanes.store(work, (_PIVOT + member) * DOUBLES, lanes.load(work, entry * DOUBLES))
        for first in range(start, size):
            slope, at = lanes.load(work, (_PIVOT + first) * DOUBLES) * precision, (RESIDUALS + first) * DOUBLES
            lanes.store(work, at, lanes.load(work, at) - slope * residual)
            for second in range(first, size):
                at = (first * MOST_MEMBERS + second) * DOUBLES
                lanes.store(work, at, lanes.load(work, at) - slope * lanes.load(work, (_PIVOT + second) * DOUBLES))


@kernel
def expectation_step(covariance: Floats, deviations: Floats, work: Floats, filled: Floats, spread: Floats) -> None:
    """EM's E-step: fill each NaN with its conditional mean, and add the conditional covariances to `spread`."""
    n_rows, size = deviations.shape
    for start in range(0, n_rows, DOUBLES):
        n_lanes = min(DOUBLES, n_rows - start)
        for member in range(size):
            for lane in range(n_lanes):
                value = deviations[start + lane, member]
                work[IS_KNOWN + member, lane] = value == value
                work[RESIDUALS + member, lane] = value if value == value else 0.0
        condition(covariance, size, work, False)
        for first in range(size):
            for lane in range(n_lanes):
                value = deviations[start + lane, first]
                filled[start + lane, first] = value if value == value else -work[RESIDUALS + first, lane]
                for second in range(first, size if value != value else 0):
                    spread[first, second] += work[first * MOST_MEMBERS + second, lane]
