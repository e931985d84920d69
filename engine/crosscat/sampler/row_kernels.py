"""Collapsed Gibbs sampling of one view's rows.

Tables are laid out [quantity, cluster], so that a row is weighed against 16 clusters at once. A
symbol's weight is a plain count plus its prior, multiplied in as it stands: moving a row then costs
one increment a column and no logarithm.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import index, inlined, kernel, single
from bayesloom.engine.numerics.lanes import SINGLES

# What `visit_rows` does with a row once it is weighed.
SAMPLE, LEAVE_OUT, FOLLOW, SCORE = range(4)

_NEVER = single(-1e30)
_LOG_TWO = math.log(2)
# (gamma((dof + 1) / 2) / gamma(dof / 2)) ** 2 / pi, for whole degrees of freedom.
_HALF_DOFS = np.arange(256) / 2
_SQUARED_T_CONSTANT = np.exp(2 * (gammaln(_HALF_DOFS + 0.5) - gammaln(_HALF_DOFS))) / np.pi


class Counts(NamedTuple):
    """A view's cells, and the additive statistics of its clusters."""

    symbols: Ints
    points: Singles
    symbol_slots: Ints
    point_slots: Ints
    # Column j's symbols are rows starts[j] to starts[j + 1] of `tallies`.
    starts: Ints
    # The first n_gappy symbol columns have blanks. Each has a row after the symbols, of cells observed.
    n_gappy: int
    # (n_rows_of_table, capacity). Whole numbers up to 2**24 are exact in a float32.
    tallies: Singles
    # (capacity, n_point_columns, 3): count, sum and sum of squares.
    moments: Floats
    sizes: Ints


class Weights(NamedTuple):
    """Priors, and what is derived from them and from the counts. `visit_rows` keeps it current."""

    # Added to each row of `tallies` to give a factor: concentration times base share for a symbol.
    priors: Singles
    # Each symbol column's concentration, then zeros up to whole lanes. A cluster's base weight is the
    # product of (size + concentration) ** power: -1 for a column with no blanks, and 1 for the size itself.
    concentrations: Singles
    size_powers: Singles
    empty_powers: Singles
    # (n_point_columns, 3): kappa, nu, and nu times the prior variance.
    point_priors: Floats
    # (n_point_columns, 3, capacity): a Student t's centre, inverse squared width and exponent.
    students: Singles
    log_bases: Singles
    # Scratch: a weight per cluster, and the rows of `tallies` that the current row multiplies.
    scores: Singles
    factors: Ints


@inlined
def _count(counts: Counts, row: int, cluster: int, change: int) -> None:
    n_symbols = counts.starts[len(counts.symbol_slots)]
    counts.sizes[cluster] += change
    for column in range(counts.n_gappy):
        symbol = counts.symbols[row, counts.symbol_slots[column]]
        if symbol >= 0:
            counts.tallies[counts.starts[column] + symbol, cluster] += single(change)
            counts.tallies[n_symbols + column, cluster] += single(change)
    for column in range(max(counts.n_gappy, 0), len(counts.symbol_slots)):
        symbol = np.uint32(counts.symbols[row, counts.symbol_slots[column]])
        counts.tallies[counts.starts[column] + symbol, cluster] += single(change)
    for column in range(len(counts.point_slots)):
        point = np.float64(counts.points[row, counts.point_slots[column]])
        if not math.isnan(point):
            counts.moments[cluster, column, 0] += change
            counts.moments[cluster, column, 1] += change * point
            counts.moments[cluster, column, 2] += change * point * point


@inlined
def _prefetch(counts: Counts, rows: Ints, position: int) -> None:
    row = rows[min(position + 8, len(rows) - 1)]
    for offset in range(0, min(counts.symbols.shape[1] + 15, 64), 16):
        lanes.prefetch(counts.symbols, row * counts.symbols.shape[1] + offset)
    for offset in range(0, min(counts.points.shape[1] + 15, 64), 16):
        lanes.prefetch(counts.points, row * counts.points.shape[1] + offset)


@kernel
def count_rows(counts: Counts, rows: Ints, clusters: Ints, change: int) -> None:
    """Add rows to their clusters' statistics, or take them out. Cluster -1 is no cluster."""
    for position in range(len(rows)):
        _prefetch(counts, rows, position)
        if clusters[position] >= 0:
            _count(counts, index(rows[position]), index(clusters[position]), change)


@inlined
def _refresh(counts: Counts, weights: Weights, cluster: int, log_weight_if_empty: float) -> None:
    """Derive one cluster's predictive distribution from its statistics."""
    size = counts.sizes[cluster]
    log_base = lanes.splat(single(0))
    for column in range(0, len(weights.concentrations), SINGLES):
        terms = lanes.load(weights.concentrations, column) + size
        log_base += lanes.log(terms) * lanes.load(weights.size_powers if size else weights.empty_powers, column)
    emptiness = single(0) if size else single(log_weight_if_empty)
    weights.log_bases[cluster] = lanes.total(log_base) + emptiness

    observed = counts.starts[len(counts.symbol_slots)]
    inverses = observed + counts.n_gappy
    for column in range(counts.n_gappy):
        denominator = counts.tallies[observed + column, cluster] + weights.concentrations[column]
        counts.tallies[inverses + column, cluster] = single(1) / denominator

    heights = inverses + counts.n_gappy
    for column in range(len(counts.point_slots)):
        count, total = counts.moments[cluster, column, 0], counts.moments[cluster, column, 1]
        kappa, dof = weights.point_priors[column, 0] + count, weights.point_priors[column, 1] + count
        centre = total / kappa
        scatter = weights.point_priors[column, 2] + max(counts.moments[cluster, column, 2] - total * centre, 0.0)
        sharpness = single(kappa) / single((kappa + 1) * scatter)
        constant = _SQUARED_T_CONSTANT[int(dof)] if dof < len(_SQUARED_T_CONSTANT) else (dof - 0.5) * (0.5 / np.pi)
        counts.tallies[heights + column, cluster] = math.sqrt(single(constant) * sharpness)
        weights.students[column, 0, cluster] = centre
        weights.students[column, 1, cluster] = sharpness
        weights.students[column, 2, cluster] = 0.5 * (dof + 1)


@inlined
def _list_factors(counts: Counts, factors: Ints, row: int) -> int:
    """List the rows of `tallies` whose product weighs this row, padded with ones to a multiple of four."""
    inverses = counts.starts[len(counts.symbol_slots)] + counts.n_gappy
    n_factors = 0
    for column in range(counts.n_gappy):
        symbol = counts.symbols[row, counts.symbol_slots[column]]
        factors[n_factors] = counts.starts[column] + symbol
        factors[n_factors + 1] = inverses + column
        n_factors += 2 * (symbol >= 0)
    for column in range(max(counts.n_gappy, 0), len(counts.symbol_slots)):
        factors[np.uint32(n_factors)] = counts.starts[column] + counts.symbols[row, counts.symbol_slots[column]]
        n_factors += 1
    for column in range(len(counts.point_slots)):
        factors[np.uint32(n_factors)] = inverses + counts.n_gappy + column
        n_factors += not math.isnan(counts.points[row, counts.point_slots[column]])
    for padding in range(3):
        factors[n_factors + padding] = len(counts.tallies) - 1
    return n_factors


@inlined
def _weigh(counts: Counts, weights: Weights, row: int, n_slots: int) -> tuple[float, float]:
    """Fill `scores` with each cluster's share of the row's density, as running sums.

    Returns their total, and the logarithm of the scale that they were divided by.
    """
    tallies, priors, factors, scores = counts.tallies, weights.priors, weights.factors, weights.scores
    capacity = tallies.shape[1]
    n_factors = _list_factors(counts, factors, row)
    best = lanes.splat(_NEVER)
    for block in range(0, n_slots, SINGLES):
        product, twos = lanes.splat(single(1)), lanes.splat(single(0))
        for first in range(0, n_factors, 4):
            a, b, c, d = factors[first], factors[first + 1], factors[first + 2], factors[first + 3]
            left = (lanes.load(tallies, a * capacity + block) + priors[a]) * (
                lanes.load(tallies, b * capacity + block) + priors[b]
            )
            right = (lanes.load(tallies, c * capacity + block) + priors[c]) * (
                lanes.load(tallies, d * capacity + block) + priors[d]
            )
            # Four factors between 1e-9 and 1e9 cannot leave a float32's range.
            product, exponent = lanes.split(product * (left * right))
            twos += exponent
        score = lanes.load(weights.log_bases, block) + twos * _LOG_TWO + lanes.log(product)
        for column in range(len(counts.point_slots)):
            point = counts.points[row, counts.point_slots[column]]
            if not math.isnan(point):
                student = 3 * column * capacity + block
                gap = lanes.load(weights.students, student) - point
                tail = lanes.log1p(gap * gap * lanes.load(weights.students, student + capacity))
                score -= tail * lanes.load(weights.students, student + 2 * capacity)
        lanes.store(scores, block, score)
        best = lanes.maximum(best, score)
    log_scale, total = lanes.largest(best), single(0)
    for block in range(0, n_slots, SINGLES):
        sums = lanes.running_sum(lanes.exp(lanes.load(scores, block) - log_scale))
        lanes.store(scores, block, sums + total)
        total += lanes.last(sums)
    return total, log_scale


@kernel
def visit_rows(
    counts: Counts,
    weights: Weights,
    rows: Ints,
    clusters: Ints,
    uniforms: Floats,
    log_concentration: float,
    mode: int,
    densities: Floats,
) -> int:
    """Weigh each row in turn against the clusters as they then stand.

    SAMPLE takes a row out of its cluster, if it has one, and draws it another. LEAVE_OUT takes it
    out and puts it back. FOLLOW adds it to the cluster given. SCORE changes nothing.

    `densities[i]` receives (t, s), where t * exp(s) is row i's predictive density times the Chinese
    restaurant's normaliser. Returns how many rows were visited: fewer than all if the tables ran out
    of room for new clusters.
    """
    capacity, n_slots, opening = len(counts.sizes), 0, len(counts.sizes)
    for cluster in range(capacity - 1, -1, -1):
        if not counts.sizes[cluster]:
            opening = cluster
        elif not n_slots:
            n_slots = cluster + 1
    # One empty slot, the first, stands for a new cluster.
    if opening == capacity:
        return 0
    for cluster in range(capacity):
        _refresh(counts, weights, cluster, log_concentration if cluster == opening else -1e30)

    for position in range(len(rows)):
        _prefetch(counts, rows, position)
        row, cluster = index(rows[position]), index(clusters[position])
        if mode <= LEAVE_OUT and cluster >= 0:
            _count(counts, row, cluster, index(-1))
            if not counts.sizes[cluster] and cluster < opening:
                weights.log_bases[opening] = _NEVER
                opening = cluster
            _refresh(counts, weights, cluster, log_concentration if cluster == opening else -1e30)

        n_slots = max(n_slots, opening + 1)
        total, log_scale = _weigh(counts, weights, row, n_slots)
        densities[position, 0], densities[position, 1] = total, log_scale
        if mode == SCORE:
            continue
        if mode == SAMPLE:
            cluster = 0
            for block in range(0, n_slots, SINGLES):
                cluster += lanes.count_at_most(lanes.load(weights.scores, block), uniforms[position] * total)
            # Rounding in the running sums can point at a slot of no weight.
            while cluster >= n_slots or (not counts.sizes[cluster] and cluster != opening):
                cluster -= 1
            clusters[position] = cluster

        _count(counts, row, cluster, index(1))
        if cluster == opening:
            while opening < capacity and counts.sizes[opening]:
                opening += 1
            if opening == capacity:
                return position + 1
            weights.log_bases[opening] = weights.log_bases[cluster]
        _refresh(counts, weights, cluster, -1e30)
    return len(rows)
