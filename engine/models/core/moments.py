"""Weighted means and variances of rows, for one component or several."""

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.summaries import Moments, ratio
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.numerics.lanes import aligned_zeros


def shared_moments(rows: Floats, shares: Floats, n_components: int) -> Moments:
    """Compute each component's moments, when each row's weight is shared among them."""
    sums = aligned_zeros((3, rows.shape[1], shares.shape[1]), np.float64)
    kernels.shared_moments(as_floats(rows), shares, *sums)
    return Moments(*sums[:, :, :n_components].transpose(0, 2, 1))


def labelled_moments(rows: Floats, labels: Ints, weights: Floats, n_components: int) -> Moments:
    """Compute each component's moments, when each row belongs wholly to the one that `labels` gives."""
    origin, weight, first, second = np.zeros((4, n_components, rows.shape[1]))
    kernels.labelled_moments(as_floats(rows), labels, as_floats(weights), origin, weight, first, second)
    shift = ratio(first, weight)
    return Moments(weight, origin + shift, second - first * shift)


def moments(rows: Floats, weights: Floats) -> Moments:
    """Compute the moments of all the rows, as those of one component."""
    return labelled_moments(rows, np.zeros(len(rows), np.intp), weights, 1)
