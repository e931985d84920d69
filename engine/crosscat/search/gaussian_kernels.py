"""Conditioning the Gaussians of a covariance block on those of its variables that a row has."""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import kernel
from bayesloom.engine.numerics.lanes import DOUBLES


class ComponentGaussians(NamedTuple):
    """A Gaussian over d variables in each component. The last axis runs over components, with lanes to spare."""

    # (d, n_components). A point less the mean, over the deviation, is a *residual*.
    means: Floats
    deviations: Floats
    # (d, d, n_components): of the residuals.
    covariances: Floats
    # (d, n_components): the variance that rounding adds to a residual.
    noise: Floats


class ConditionalGaussians(NamedTuple):
    # (n_rows, width): the log of the points' joint density over the product of their standard marginals.
    log_ratios: Floats
    # The wanted variables' residuals given the points: (m, n_rows, width) and (m, m, n_rows, width).
    means: Floats
    covariances: Floats


def condition(
    joint: ComponentGaussians, points: Floats, wanted: Ints, components: Ints | None = None
) -> ConditionalGaussians:
    """Condition on (n_rows, d) points, NaN where absent: in every component, or in one for each row."""
    n_rows, d, m = len(points), len(joint.means), len(wanted)
    width = joint.means.shape[1] - DOUBLES if components is None else DOUBLES
    firsts = np.zeros(n_rows, np.intp) if components is None else components.astype(np.intp)
    result = ConditionalGaussians(
        np.empty((n_rows, width)), np.empty((m, n_rows, width)), np.empty((m, m, n_rows, width))
    )
    _condition(joint, np.ascontiguousarray(points), firsts, wanted, np.empty((d + 1, d + 1, DOUBLES)), result)
    return result if components is None else ConditionalGaussians(*(part[..., 0] for part in result))


@kernel
def _condition(
    joint: ComponentGaussians, points: Floats, firsts: Ints, wanted: Ints, work: Floats, out: ConditionalGaussians
) -> None:
    """Gaussian elimination. `work[i, j]` is a covariance for j >= i, and `work[i, d]` is variable i's mean."""
    (n_rows, d), stride, width = points.shape, joint.means.shape[1], out.log_ratios.shape[1]
    across = (d + 1) * DOUBLES
    for row in range(n_rows):
        for block in range(0, width, DOUBLES):
            first = firsts[row] + block
            for i in range(d):
                for j in range(d):
                    lanes.store(
                        work, i * across + j * DOUBLES, lanes.load(joint.covariances, (i * d + j) * stride + first)
                    )
                lanes.store(work, i * across + d * DOUBLES, lanes.splat(0.0))
            squares, determinant = lanes.splat(0.0), lanes.splat(1.0)
            for pivot in range(d):
                if math.isnan(points[row, pivot]):
                    continue
                at = pivot * stride + first
                residual = (points[row, pivot] - lanes.load(joint.means, at)) / lanes.load(joint.deviations, at)
                noise, here = lanes.load(joint.noise, at), pivot * across
                precision = 1.0 / (lanes.load(work, here + pivot * DOUBLES) + noise)
                surprise = residual - lanes.load(work, here + d * DOUBLES)
                squares += residual * residual / (1.0 + noise) - surprise * surprise * precision
                determinant *= precision * (1.0 + noise)
                for i in range(d):
                    # A variable that is done with, or is absent and unwanted, is not read again.
                    if i == pivot or (len(wanted) == 0 if math.isnan(points[row, i]) else i < pivot):
                        continue
                    slope = lanes.load(work, here + i * DOUBLES) * precision
                    for j in range(0 if len(wanted) else i, d):
                        entry = i * across + j * DOUBLES
                        lanes.store(work, entry, lanes.load(work, entry) - slope * lanes.load(work, here + j * DOUBLES))
                    mean = i * across + d * DOUBLES
                    lanes.store(work, mean, lanes.load(work, mean) + slope * surprise)
            lanes.store(out.log_ratios, row * width + block, 0.5 * (squares + lanes.log(determinant)))
            for i in range(len(wanted)):
                here = wanted[i] * across
                lanes.store(out.means, (i * n_rows + row) * width + block, lanes.load(work, here + d * DOUBLES))
                for j in range(len(wanted)):
                    entry = ((i * len(wanted) + j) * n_rows + row) * width + block
                    lanes.store(out.covariances, entry, lanes.load(work, here + wanted[j] * DOUBLES))
