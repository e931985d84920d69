"""Each column's marginal likelihood under a partition of the rows, at every point of its hyperprior's grid."""

import math
from typing import Any

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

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
def _log_rising(priors: Any, tallies: Singles) -> Any:
    """The sum over counts n of log(gamma(prior + n) / gamma(prior))."""
    total, product, n_large = lanes.splat(0.0), lanes.splat(1.0), 0
    for cluster in range(len(tallies)):
        count = int(tallies[cluster])
        if count > _FEW:
            total += _log_gamma(priors + count)
            n_large += 1
        elif count:
            for earlier in range(count):
                product *= priors + earlier
            product, exponent = lanes.split(product)
            total += exponent * math.log(2)
    return total + lanes.log(product) - n_large * _log_gamma(priors)


@kernel
def symbol_evidence(
    tallies: Singles, starts: Ints, shares: Floats, observed: Singles, grids: Floats, evidence: Floats
) -> None:
    """Dirichlet-multinomial evidence for each column and concentration; `grids` and `evidence` match in shape.

    `observed` is scratch, one entry per cluster.
    """
    for column in range(len(grids)):
        for cluster in range(len(observed)):
            observed[cluster] = 0
        for symbol in range(starts[column], starts[column + 1]):
            for cluster in range(len(observed)):
                observed[cluster] += tallies[symbol, cluster]
        for block in range(column * grids.shape[1], (column + 1) * grids.shape[1], DOUBLES):
            concentrations = lanes.load(grids, block)
            total = 0.0 - _log_rising(concentrations, observed)
            for symbol in range(starts[column], starts[column + 1]):
                total += _log_rising(concentrations * shares[symbol], tallies[symbol])
            lanes.store(evidence, block, total)


@kernel
def point_evidence(moments: Floats, grid: Floats, evidence: Floats) -> None:
    """Normal-inverse-gamma evidence for each column, at each (kappa, nu, nu * variance) of a (3, n) grid."""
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
            lanes.store(evidence, column * n_points + block, total)
