"""Adaptive quadrature over one blank number, in many rows at once.

A law can be far sharper than any spread of draws, so its input is cut into bins, and those that matter are halved again
and again. A bin's prior mass is exact, from the distribution function. Only the likelihood is interpolated.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.protocol import Marginals, is_within
from bayesloom.engine.variables.support import Support

_ROUNDS = 20
# The first bins reach this many times the column's range past either end of it.
_BEYOND = np.array([0.1, 1.0, 20.0])
# A bin of even likelihood is still worth halving, so that quantiles within it come out right.
_EVEN_SHARE = 0.1

# For values shaped (n_rows, k): likelihoods of at most about 1, and the sides of `Conditional.side`.
Likelihood = Callable[[Floats], tuple[Floats, Ints]]


class Bins(NamedTuple):
    """Intervals of a number, each from above its low up to its high. All fields are (n_rows, n_bins)."""

    lows: Floats
    highs: Floats
    masses: Floats
    likelihoods: Floats


def first_edges(landmarks: Floats, support: Support, region: Floats | None) -> Floats:
    """The edges of the first bins. An edge just below each recurring value and each lower end sets it apart."""
    span = (landmarks[-1] - landmarks[0]) or 1.0
    first, last = (support.low, support.high - support.step) if support.wraps else support.ends
    bounds = np.empty((0, 2)) if region is None else region
    marks = np.concatenate([landmarks, landmarks[0] - span * _BEYOND, landmarks[-1] + span * _BEYOND])
    marks = np.clip(marks, first, np.nextafter(last, -np.inf) if support.wraps and not support.step else last)
    apart = np.concatenate([[marks.min()], landmarks[1:][np.diff(landmarks) == 0], bounds[:, 0]])
    edges = np.concatenate([marks, bounds[:, 1], np.nextafter(apart, -np.inf)])
    return np.unique(_rounded_down(edges[np.isfinite(edges)], support))


def _rounded_down(values: Floats, support: Support) -> Floats:
    return support.round(support.upper_edge(values) - support.step / 2)


def integrate(
    prior: Marginals, likelihood: Likelihood, edges: Floats, support: Support, region: Floats | None, n_halved: int
) -> Bins:
    """Refine bins, giving each one's prior mass and mean likelihood.

    `edges` is (n_rows, n_edges). In each round, each row's `n_halved` least certain bins are halved.
    """

    def evaluate(values: Floats) -> Floats:
        """Stacked: the values, the prior's cdf, the likelihood and the side."""
        return np.stack([values, np.column_stack([prior.cdf(column) for column in values.T]), *likelihood(values)])

    def masses_of(lower: Floats, upper: Floats) -> Floats:
        is_allowed = True if region is None else is_within(upper[0].ravel(), region).reshape(upper[0].shape)
        return np.asarray(np.nan_to_num(upper[1] - lower[1]).clip(0) * is_allowed)

    def error_bounds_of(lower: Floats, upper: Floats) -> Floats:
        """How wrong each bin's share could be. Between two sides, the likelihood may reach its maximum."""
        most = np.maximum(np.maximum(lower[2], upper[2]), lower[3] != upper[3])
        error_bounds = masses_of(lower, upper) * (most - (1 - _EVEN_SHARE) * np.minimum(lower[2], upper[2]))
        return np.where(_rounded_down((lower[0] + upper[0]) / 2, support) > lower[0], error_bounds, -1)

    points, rows = evaluate(edges), np.arange(len(edges))[:, None]
    n_bins, n_halved = edges.shape[1] - 1, min(n_halved, edges.shape[1] - 1)
    lower, upper = np.zeros((2, len(points), len(edges), n_bins + _ROUNDS * n_halved))
    lower[..., :n_bins], upper[..., :n_bins] = points[..., :-1], points[..., 1:]
    error_bounds = error_bounds_of(lower, upper)
    for _ in range(_ROUNDS):
        chosen = np.argpartition(-error_bounds[:, :n_bins], n_halved - 1, axis=1)[:, :n_halved]
        below, above = lower[:, rows, chosen], upper[:, rows, chosen]
        middle = evaluate(_rounded_down((below[0] + above[0]) / 2, support))
        new = slice(n_bins, n_bins := n_bins + n_halved)
        upper[:, rows, chosen], lower[..., new], upper[..., new] = middle, middle, above
        error_bounds[rows, chosen] = error_bounds_of(below, middle)
        error_bounds[:, new] = error_bounds_of(middle, above)
    # On a grid, a bin's values lean half a step towards its high end. So one of a single step is exact.
    lean = 0.5 + 0.5 * support.step / np.maximum(upper[0] - lower[0], support.step or 1)
    return Bins(lower[0], upper[0], masses_of(lower, upper), lower[2] + lean * (upper[2] - lower[2]))
