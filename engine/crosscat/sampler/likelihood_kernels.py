"""Each column's marginal likelihood under a partition of the rows, at every point of its hyperprior's grid."""

import math
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel, single
from bayesloom.engine.numerics.lanes import DOUBLES, SINGLES

_LOG_PI = math.log(math.pi)
# Up to this count, a rising factorial is cheaper multiplied out.
_FEW = 12


@inlined
def _log_gamma(x: Any) -> Any:
    """log(gamma(x)) less a constant, within 1e-8: Stirling's series, taken at x + 5."""
    shifted = x + 5.0
    inverse = 1.0 / shifted
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260)))
    steps = x * (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0)
    return (shifted - 0.5) * lanes.log(shifted) - x + series - lanes.log(steps)


@inlined
def _log_rising(priors: Any, counts: Singles, n_counts: int) -> Any:
    """The sum over the first counts n of log(gamma(prior + n) / gamma(prior))."""
    total, product, n_large = lanes.splat(0.0), lanes.splat(1.0), 0
    for position in range(n_counts):
        count = int(counts[position])
        if count > _FEW:
            total += _log_gamma(priors + count)
            n_large += 1
        elif count:
            for earlier in range(count):
                product *= priors + earlier
            product, exponent = lanes.split(product)
            total += exponent * math.log(2)
    if n_large:
        total -= n_large * _log_gamma(priors)
    return total + lanes.log(product)


@kernel
def symbol_log_marginals(
    tallies: Singles,
    starts: Ints,
    shares: Floats,
    observed: Singles,
    counts: Singles,
    grids: Floats,
    log_marginals: Floats,
) -> None:
    """Add to `log_marginals` each column's Dirichlet-multinomial one, at each concentration of its row of `grids`.

    `observed` and `counts` are scratch, with an entry for each cluster.
    """
    capacity, width = tallies.shape[1], grids.shape[1]
    for column in range(len(grids)):
        for cluster in range(capacity):
            observed[cluster] = 0
        for symbol in range(starts[column], starts[column + 1]):
            # A column of many labels leaves most tallies at 0, so the others are gathered first.
            n_counts = 0
            for block in range(0, capacity, SINGLES):
                block_tallies = lanes.load(tallies, symbol * capacity + block)
                if lanes.count_at_most(block_tallies, single(0)) < SINGLES:
                    lanes.store(observed, block, lanes.load(observed, block) + block_tallies)
                    for cluster in range(block, block + SINGLES):
                        counts[np.uint32(n_counts)] = tally = tallies[symbol, np.uint32(cluster)]
                        n_counts += tally > 0
            for at in range(column * width, (column + 1) * width if n_counts else 0, DOUBLES):
                rising = _log_rising(lanes.load(grids, at) * shares[symbol], counts, n_counts)
                lanes.store(log_marginals, at, lanes.load(log_marginals, at) + rising)
        for at in range(column * width, (column + 1) * width, DOUBLES):
            rising = _log_rising(lanes.load(grids, at), observed, capacity)
            lanes.store(log_marginals, at, lanes.load(log_marginals, at) - rising)


@kernel
def point_log_marginals(moments: Floats, grid: Floats, log_marginals: Floats) -> None:
    """Each column's normal-inverse-gamma log marginal, at each (kappa, nu, nu * variance) of a (3, n) grid."""
    n_points = grid.shape[1]
    for block in range(0, n_points, DOUBLES):
        kappa, nu = lanes.load(grid, block), lanes.load(grid, n_points + block)
        scatter = lanes.load(grid, 2 * n_points + block)
        prior_part = 0.5 * (lanes.log(kappa) + nu * lanes.log(scatter)) - _log_gamma(0.5 * nu)
        for column in range(moments.shape[1]):
            total = lanes.splat(0.0)
            for cluster in range(len(moments)):
                count, sum_ = moments[cluster, column, 0], moments[cluster, column, 1]
                if count:
                    within = lanes.maximum(moments[cluster, column, 2] - sum_ * sum_ / (kappa + count), 0.0)
                    total += prior_part + _log_gamma(0.5 * (nu + count))
                    total -= 0.5 * (lanes.log(kappa + count) + (nu + count) * lanes.log(scatter + within))
                    total -= 0.5 * count * _LOG_PI
            lanes.store(log_marginals, column * n_points + block, total)
