"""Finding the numbers that are still correlated within a view's clusters, and estimating their covariance.

Clusters alone can follow a tight linear relation only as a staircase. So once rows have their
clusters, such numbers form a *covariance block*: in each cluster they get one joint Gaussian.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.priors import predictive_gaussians
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.sampler.view import View
from bayesloom.engine.crosscat.search.gaussian_kernels import ComponentGaussians, condition
from bayesloom.engine.numerics.lanes import DOUBLES


class CovarianceBlock(NamedTuple):
    variables: Ints
    # (n_clusters, d, d): of the residuals from each variable's own Gaussian in the cluster.
    covariances: Floats


def find_covariance_blocks(view: View) -> list[CovarianceBlock]:
    """Group a view's correlated numbers, and estimate their covariances. Its clusters must be numbered with no gaps."""
    variables, residuals, clusters = _find_residuals(view, tuning.BLOCK_ROWS)
    blocks = []
    for group in _group_pairs(_pair_gains(residuals, clusters)):
        covariances = _estimate_covariances(residuals[:, group], clusters, view.n_clusters)
        covariances[view.statistics.sizes[: view.n_clusters] == 1] = np.eye(len(group))
        blocks.append(CovarianceBlock(variables[group], covariances))
    return blocks


def covariance_gain(view: View) -> float:
    """Roughly the nats a row that covariance blocks would add to the view's score."""
    _, residuals, clusters = _find_residuals(view, tuning.BLOCK_SEARCH_ROWS)
    total = 0.0
    for group in _group_pairs(_pair_gains(residuals, clusters)):
        [pooled] = _estimate_covariances(residuals[:, group], np.zeros_like(clusters), 1)
        information = (np.log(pooled.diagonal()).sum() - np.linalg.slogdet(pooled)[1]) / 2
        n_partners = np.maximum((~np.isnan(residuals[:, group])).sum(1) - 1, 0)
        total += information * np.mean((n_partners / (len(group) - 1)) ** 2) - len(group) ** 2 / 2 / len(clusters)
    return total


def find_correlated(state: State) -> Bools:
    """For each variable, whether it is correlated with another within their view's clusters."""
    is_correlated = np.zeros(state.chain.cells.n_variables, bool)
    for view in state.views:
        variables, residuals, clusters = _find_residuals(view, tuning.BLOCK_SEARCH_ROWS)
        is_correlated[variables] = _pair_gains(residuals, clusters).any(0)
    return is_correlated


def _find_residuals(view: View, n_rows: int) -> tuple[Ints, Floats, Ints]:
    """The variables that may covary, how far some rows lie from the rest of their cluster in each, and the clusters."""
    cells, positions = view.chain.cells, view.columns.with_points
    may_covary = cells.may_covary[view.variables[positions]]
    variables, clusters = view.variables[positions[may_covary]], view.clusters[:n_rows]
    moments, hypers = view.statistics.moments[:, may_covary], view.hypers[positions[may_covary]]
    means, deviations = predictive_gaussians(moments, hypers)
    # A row draws its cluster's mean towards itself; stretching its residual undoes that.
    counts, weights = moments[..., 0], moments[..., 0] + hypers[:, 1]
    scales = np.where(counts > 1, weights / np.maximum(weights - 1, 1), np.nan) / deviations
    points = cells.points[view.rows[:n_rows]][:, cells.point_slot[variables]]
    return variables, (points - means[clusters]) * scales[clusters], clusters


def _pair_gains(residuals: Floats, clusters: Ints) -> Floats:
    """The nats a row that correlating each pair gains, or 0 where chance would explain it."""
    n_rows, d = residuals.shape
    if d < 2:
        return np.zeros((d, d))
    residuals = residuals[np.argsort(clusters, kind="stable")]
    is_present = ~np.isnan(residuals)
    filled = np.where(is_present, residuals, 0)
    # Over any run of rows, left @ right gives each pair's count, sum of products and sum of squares.
    left, right = np.array([is_present.T, filled.T, filled.T**2]), np.array([is_present, filled, is_present])
    # Slopes may differ in sign from cluster to cluster, as they do round a curve.
    by_cluster, n_terms = np.zeros((2, d, d))
    for start, end in itertools.pairwise([0, *np.bincount(clusters).cumsum().tolist()]):
        if end - start >= tuning.FEWEST_SLOPE_ROWS:
            sums = left[:, :, start:end] @ right[:, start:end]
            is_enough = sums[0] >= tuning.FEWEST_SLOPE_ROWS
            by_cluster += _correlation_gains(sums) * is_enough
            n_terms += is_enough
    gains = np.maximum(_correlation_gains(left @ right), by_cluster - n_terms - 2 * np.sqrt(n_terms))
    np.fill_diagonal(gains, 0)
    return np.where(gains > max(5 + 2 * np.log(d), tuning.LEAST_CORRELATION_NATS * n_rows), gains / n_rows, 0)


def _correlation_gains(sums: Floats) -> Floats:
    """The nats that each pair's correlation explains, from its count, sum of products and sum of squares."""
    counts, products, squares = sums
    explained = np.minimum(products**2 / np.maximum(squares * squares.T, 1e-300), 0.9999)
    return np.asarray(-0.5 * np.maximum(counts - 3, 0) * np.log1p(-explained))


def _group_pairs(gains: Floats) -> list[Ints]:
    """Join the pairs that gain most first, as far as the limit on a group allows."""
    group_of, sizes = np.arange(len(gains)), [1] * len(gains)
    pairs = np.argwhere(np.triu(gains) > 0)
    for first, second in pairs[np.argsort(-gains[pairs[:, 0], pairs[:, 1]], kind="stable")].tolist():
        kept, joined = group_of[first], group_of[second]
        if kept != joined and sizes[kept] + sizes[joined] <= tuning.LARGEST_BLOCK:
            group_of[group_of == joined] = kept
            sizes[kept], sizes[joined] = sizes[kept] + sizes[joined], 0
    return [np.flatnonzero(group_of == group) for group, size in enumerate(sizes) if size > 1]


def _estimate_covariances(residuals: Floats, clusters: Ints, n_clusters: int) -> Floats:
    """Estimate by EM over the blanks, with each cluster's estimate drawn towards the pooled one."""
    is_seen = ~np.isnan(residuals).all(1)
    residuals, clusters = residuals[is_seen], clusters[is_seen]
    d, width, is_blank = residuals.shape[1], n_clusters + DOUBLES, np.isnan(residuals).T
    identity, sizes = np.eye(d)[:, :, None], np.bincount(clusters, minlength=width)
    joint = ComponentGaussians(
        np.zeros((d, width)), np.ones((d, width)), np.repeat(identity, width, axis=2), np.zeros((d, width))
    )
    prior_rows = tuning.POOLED_COVARIANCE_ROWS * d
    slots = (np.arange(d * d)[:, None] * width + clusters).ravel()
    for _ in range(tuning.BLOCK_EM_STEPS if is_blank.any() else 1):
        given = condition(joint, residuals, np.arange(d), clusters)
        filled = np.where(is_blank, given.means, residuals.T)
        products = filled * filled[:, None] + given.covariances * (is_blank & is_blank[:, None])
        scatter = np.bincount(slots, products.ravel(), d * d * width).reshape(d, d, width)
        pooled = (scatter.sum(2, keepdims=True) + identity) / (len(clusters) + 1)
        joint.covariances[:] = (scatter + prior_rows * pooled) / (sizes + prior_rows)
    return joint.covariances[:, :, :n_clusters].transpose(2, 0, 1)
