"""First guesses at clusters: k-means++, k-means|| and Lloyd's algorithm, on rows that may have blanks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.drawing import draw_from_vector
from bayesloom.engine.models.core.moments import labelled_moments, moments
from bayesloom.engine.models.core.summaries import ratio
from bayesloom.engine.models.data.batches import EncodedData, Sequences, TrainingBatch, as_floats
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.independent import IndependentComponents
from bayesloom.engine.models.distributions.kernel_density import KernelDensity
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.distributions.student_t import StudentT
from bayesloom.engine.models.distributions.uniform import Uniform
from bayesloom.engine.models.mixtures.kmeans_kernels import assign_rows, scratch_sizes
from bayesloom.engine.models.model import Model
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros, round_up

# Other distributions start with a little of every row, since a probability that starts at zero stays there.
_TAKE_HARD_CLUSTERS = (Normal, MultivariateNormal, StudentT, Uniform, KernelDensity, IndependentComponents)
_MOST_INDICATORS = 16


class CentreAssignment(NamedTuple):
    """Each row's nearest centre and squared distance; each cluster's summed offsets from it, and weight, by column."""

    nearest: Ints
    distances: Floats
    offsets: Floats
    weights: Floats


def assign_to_centres(rows: Floats, weights: Floats, centres: Floats) -> CentreAssignment:
    (count, width), nearest, distances = centres.shape, np.empty(len(rows), np.intp), np.empty(len(rows))
    rows, weights, centres = as_floats(rows), as_floats(weights), as_floats(centres)
    n_singles, n_doubles = scratch_sizes(count, width)
    singles, doubles = aligned_zeros(n_singles, np.float32), aligned_zeros(n_doubles, np.float64)
    assign_rows(rows.reshape(-1), weights, centres, singles, doubles, nearest, distances)
    return CentreAssignment(nearest, distances, doubles[:count, :width], doubles[count : 2 * count, :width])


def squared_distances(rows: Floats, centres: Floats) -> Floats:
    """From each row to each centre, over the row's cells that are not blank."""
    means = aligned_zeros((centres.shape[1], round_up(len(centres), DOUBLES)), np.float64)
    means[:, : len(centres)] = centres.T
    scores, zeros = np.zeros((len(rows), means.shape[1])), np.zeros_like(means)
    kernels.add_normal_scores(as_floats(rows), means, zeros + 1, zeros, zeros[0], scores)
    return -scores[:, : len(centres)]


def as_centres(rows: Floats, chosen: Ints, weights: Floats) -> Floats:
    centres = rows[chosen]
    return np.where(np.isnan(centres), moments(rows, weights).mean, centres) if np.isnan(centres).any() else centres


def kmeans_plus_plus(rows: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++: each centre is the best of eight drawn in proportion to squared distance."""
    centres, distances = [], np.full(len(rows), np.inf)
    for number in range(count):
        drawn = draw_from_vector(weights * distances, rng, DOUBLES) if number else draw_from_vector(weights, rng, 1)
        candidates = as_centres(rows, drawn, weights)
        reach = np.minimum(squared_distances(rows, candidates), distances[:, None])
        best = np.einsum("i,ij->j", weights, reach).argmin()
        centres.append(candidates[best])
        distances = reach[:, best]
    return np.array(centres)


def kmeans_parallel(rows: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """k-means||: draw twice as many centres as wanted in each of five rounds, then cluster those."""
    candidates = newest = as_centres(rows, draw_from_vector(weights, rng, 1), weights)
    distances = np.full(len(rows), np.inf)
    for _ in range(5):
        distances = np.minimum(distances, assign_to_centres(rows, weights, newest).distances)
        newest = as_centres(rows, draw_from_vector(weights * distances, rng, 2 * count), weights)
        candidates = np.vstack([candidates, newest])
    masses = np.bincount(assign_to_centres(rows, weights, candidates).nearest, weights, len(candidates)).astype(
        np.float64
    )
    return run_lloyd(candidates, masses, kmeans_plus_plus(candidates, masses, count, rng))[0]


def run_lloyd(rows: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Ints]:
    """A few iterations, which is all that a start needs."""
    cost = np.inf
    for _ in range(15):
        step = assign_to_centres(rows, weights, centres)
        centres = centres + ratio(step.offsets, step.weights)
        cost, before = (weights * step.distances).sum(), cost
        if cost >= 0.999 * before:
            break
    return centres, step.nearest


def _clustering_features(data: EncodedData, labels: ColumnLabels) -> Floats:
    """Numbers as they are, and indicators of each column's commonest labels. A sequence has its steps' means."""
    if isinstance(data, Sequences):
        steps = _clustering_features(data.rows, labels)
        owners = np.repeat(np.arange(len(data)), data.lengths)
        each = labelled_moments(steps, owners, np.ones(len(steps)), len(data))
        changes = labelled_moments(
            np.abs(np.diff(steps, axis=0)), owners[1:], 1.0 * (owners[1:] == owners[:-1]), len(data)
        )
        return np.where(np.hstack([each.weight, changes.weight]) > 0, np.hstack([each.mean, changes.mean]), np.nan)
    columns = [data[:, [known is None for known in labels]]]
    for position in (position for position, known in enumerate(labels) if known is not None):
        codes = data[:, [position]]
        found, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
        columns.append(np.where(np.isnan(codes), np.nan, codes == found[np.argsort(-counts)[:_MOST_INDICATORS]]))
    return np.hstack(columns)


def _cluster(features: Floats, n_numbers: int, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """k-means in standard units, and again in units of the spread within its clusters; the tighter one wins."""
    overall = moments(features, weights)
    variances, best, best_cost = np.maximum(overall.variance[0], overall.variance_floor()), None, np.inf
    floor, filled = 1e-4 * variances, np.where(np.isnan(features), overall.mean, features)
    for _ in range(2):
        scaled = as_floats(filled / np.where(np.arange(len(variances)) < n_numbers, np.sqrt(variances), 0.7))
        nearest = run_lloyd(scaled, weights, kmeans_plus_plus(scaled, weights, count, rng))[1]
        within = labelled_moments(features, nearest, weights, count)
        variances = ratio(within.scatter.sum(0), within.weight.sum(0)) + floor
        shares = np.bincount(nearest, weights) / weights.sum()
        cost = np.log(variances).sum() / 2 - (shares * np.log(shares + 1e-300)).sum()
        if best is None or cost < best_cost:
            best, best_cost = nearest, cost
    assert best is not None
    return best


def _favoured_components(batch: TrainingBatch) -> Ints:
    """Each observation's label, or else the one component that its priors favour most; -1 if it has neither."""
    known = np.full(len(batch.data), -1) if batch.labels is None else batch.labels
    if batch.priors is None:
        return known
    has_favourite = (batch.priors == batch.priors.max(1, keepdims=True)).sum(1) == 1
    return np.where((known < 0) & has_favourite, batch.priors.argmax(1), known)


def starting_shares(parts: Sequence[Model], batch: TrainingBatch, rng: np.random.Generator) -> Floats:
    """How much of each observation each component starts from, shaped (n, n_components)."""
    count, column_labels = len(parts), parts[0].column_labels()
    data, weights, known = batch.data, batch.weights, _favoured_components(batch)
    shares: Floats = (known[:, None] == np.arange(count)).astype(np.float64)
    free, rest = np.flatnonzero(~shares.any(0)), np.flatnonzero(known < 0)
    if len(free) and len(rest):
        features = _clustering_features(data, column_labels)
        n_numbers = features.shape[1] if isinstance(data, Sequences) else column_labels.count(None)
        clusters = _cluster(features, n_numbers, weights, count, rng)
        # Components without labels take the clusters that labelled rows claim least.
        unclaimed = np.argsort(np.bincount(clusters[known >= 0], minlength=count), kind="stable")[: len(free)]
        guesses = (clusters[rest, None] == unclaimed).astype(np.float64)
        if not all(isinstance(part, _TAKE_HARD_CLUSTERS) for each in parts for part in each._walk_parts()):
            guesses += rng.random(guesses.shape) * 0.2 / count
        shares[np.ix_(rest, free)] = guesses
    # A favourite is only that, so the other components get a little of the row too.
    return shares if batch.priors is None else (shares + 0.01 / count) * (batch.priors > 0)
