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


class SufficientStatistics(NamedTuple):
    """A view's cells, and the additive statistics of its clusters."""

    symbols: Ints
    points: Singles
    symbol_slots: Ints
    point_slots: Ints
    # Column j's symbols are rows starts[j] to starts[j + 1] of `tallies`.
    starts: Ints
    # The first n_with_blanks symbol columns have blanks. Each has a row after the symbols, of cells observed.
    n_with_blanks: int
    # (n_rows_of_table, capacity). Whole numbers up to 2**24 are exact in a float32.
    tallies: Singles
    # (capacity, n_point_columns, 3): count, sum and sum of squares.
    moments: Floats
    sizes: Ints


class PredictiveTerms(NamedTuple):
    """Priors, and what is derived from them and from the statistics. `visit_rows` keeps it current."""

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
    # Scratch: two parts of each cluster's weight, and the rows of `tallies` that the current row multiplies.
    scores: Singles
    mantissas: Singles
    factors: Ints


@inlined
def _count_row(statistics: SufficientStatistics, row: int, cluster: int, change: int) -> None:
    n_symbols = statistics.starts[len(statistics.symbol_slots)]
    statistics.sizes[cluster] += change
    for column in range(statistics.n_with_blanks):
        symbol = statistics.symbols[row, statistics.symbol_slots[column]]
        if symbol >= 0:
            statistics.tallies[statistics.starts[column] + symbol, cluster] += single(change)
            statistics.tallies[n_symbols + column, cluster] += single(change)
    for column in range(max(statistics.n_with_blanks, 0), len(statistics.symbol_slots)):
        symbol = np.uint32(statistics.symbols[row, statistics.symbol_slots[column]])
        statistics.tallies[statistics.starts[column] + symbol, cluster] += single(change)
    for column in range(len(statistics.point_slots)):
        point = np.float64(statistics.points[row, statistics.point_slots[column]])
        if not math.isnan(point):
            statistics.moments[cluster, column, 0] += change
            statistics.moments[cluster, column, 1] += change * point
            statistics.moments[cluster, column, 2] += change * point * point


@inlined
def _prefetch(statistics: SufficientStatistics, rows: Ints, position: int) -> None:
    row = rows[min(position + 8, len(rows) - 1)]
    for offset in range(0, min(statistics.symbols.shape[1] + 15, 64), 16):
        lanes.prefetch(statistics.symbols, row * statistics.symbols.shape[1] + offset)
    for offset in range(0, min(statistics.points.shape[1] + 15, 64), 16):
        lanes.prefetch(statistics.points, row * statistics.points.shape[1] + offset)


@kernel
def count_rows(statistics: SufficientStatistics, rows: Ints, clusters: Ints, change: int) -> None:
    """Add rows to their clusters' statistics, or take them out. Cluster -1 is no cluster."""
    for position in range(len(rows)):
        _prefetch(statistics, rows, position)
        if clusters[position] >= 0:
            _count_row(statistics, index(rows[position]), index(clusters[position]), change)


@inlined
def _refresh_terms(
    statistics: SufficientStatistics, terms: PredictiveTerms, cluster: int, log_weight_if_empty: float
) -> None:
    """Derive one cluster's predictive distribution from its statistics."""
    size = statistics.sizes[cluster]
    log_base = lanes.splat(single(0))
    for column in range(0, len(terms.concentrations), SINGLES):
        totals = lanes.load(terms.concentrations, column) + size
        log_base += lanes.log(totals) * lanes.load(terms.size_powers if size else terms.empty_powers, column)
    emptiness = single(0) if size else single(log_weight_if_empty)
    terms.log_bases[cluster] = lanes.total(log_base) + emptiness

    observed = statistics.starts[len(statistics.symbol_slots)]
    inverses = observed + statistics.n_with_blanks
    for column in range(statistics.n_with_blanks):
        denominator = statistics.tallies[observed + column, cluster] + terms.concentrations[column]
        statistics.tallies[inverses + column, cluster] = single(1) / denominator

    heights = inverses + statistics.n_with_blanks
    for column in range(len(statistics.point_slots)):
        count, total = statistics.moments[cluster, column, 0], statistics.moments[cluster, column, 1]
        kappa, dof = terms.point_priors[column, 0] + count, terms.point_priors[column, 1] + count
        centre = total / kappa
        scatter = terms.point_priors[column, 2] + max(statistics.moments[cluster, column, 2] - total * centre, 0.0)
        sharpness = single(kappa) / single((kappa + 1) * scatter)
        constant = _SQUARED_T_CONSTANT[int(dof)] if dof < len(_SQUARED_T_CONSTANT) else (dof - 0.5) * (0.5 / np.pi)
        statistics.tallies[heights + column, cluster] = math.sqrt(single(constant) * sharpness)
        terms.students[column, 0, cluster] = centre
        terms.students[column, 1, cluster] = sharpness
        terms.students[column, 2, cluster] = 0.5 * (dof + 1)


@inlined
def _list_factors(statistics: SufficientStatistics, factors: Ints, row: int) -> int:
    """List the rows of `tallies` whose product weighs this row, padded with ones to a multiple of four."""
    inverses = statistics.starts[len(statistics.symbol_slots)] + statistics.n_with_blanks
    n_factors = 0
    for column in range(statistics.n_with_blanks):
        symbol = statistics.symbols[row, statistics.symbol_slots[column]]
        factors[n_factors] = statistics.starts[column] + symbol
        factors[n_factors + 1] = inverses + column
        n_factors += 2 * (symbol >= 0)
    for column in range(max(statistics.n_with_blanks, 0), len(statistics.symbol_slots)):
        factors[np.uint32(n_factors)] = (
            statistics.starts[column] + statistics.symbols[row, statistics.symbol_slots[column]]
        )
        n_factors += 1
    for column in range(len(statistics.point_slots)):
        factors[np.uint32(n_factors)] = inverses + statistics.n_with_blanks + column
        n_factors += not math.isnan(statistics.points[row, statistics.point_slots[column]])
    for padding in range(3):
        factors[n_factors + padding] = len(statistics.tallies) - 1
    return n_factors


@inlined
def _weigh_row(statistics: SufficientStatistics, terms: PredictiveTerms, row: int, n_slots: int) -> tuple[float, float]:
    """Fill `scores` with each cluster's share of the row's density, as running sums.

    Returns their total, and the logarithm of the scale that they were divided by.
    """
    tallies, priors, factors, scores = statistics.tallies, terms.priors, terms.factors, terms.scores
    capacity = tallies.shape[1]
    n_factors = _list_factors(statistics, factors, row)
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
        score = lanes.load(terms.log_bases, block) + twos * _LOG_TWO
        # The mantissa is near 1, so it need not go through the logarithm with the rest.
        lanes.store(terms.mantissas, block, product)
        for column in range(len(statistics.point_slots)):
            point = statistics.points[row, statistics.point_slots[column]]
            if not math.isnan(point):
                student = 3 * column * capacity + block
                gap = lanes.load(terms.students, student) - point
                tail = lanes.log1p(gap * gap * lanes.load(terms.students, student + capacity))
                score -= tail * lanes.load(terms.students, student + 2 * capacity)
        lanes.store(scores, block, score)
        best = lanes.maximum(best, score)
    log_scale, total = lanes.largest(best), single(0)
    for block in range(0, n_slots, SINGLES):
        sums = lanes.running_sum(lanes.exp(lanes.load(scores, block) - log_scale) * lanes.load(terms.mantissas, block))
        lanes.store(scores, block, sums + total)
        total += lanes.last(sums)
    return total, log_scale


@kernel
def visit_rows(
    statistics: SufficientStatistics,
    terms: PredictiveTerms,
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
    capacity, n_slots, opening = len(statistics.sizes), 0, len(statistics.sizes)
    for cluster in range(capacity - 1, -1, -1):
        if not statistics.sizes[cluster]:
            opening = cluster
        elif not n_slots:
            n_slots = cluster + 1
    # One empty slot, the first, stands for a new cluster.
    if opening == capacity:
        return 0
    for cluster in range(capacity):
        _refresh_terms(statistics, terms, cluster, log_concentration if cluster == opening else -1e30)

    for position in range(len(rows)):
        _prefetch(statistics, rows, position)
        row, cluster = index(rows[position]), index(clusters[position])
        if mode <= LEAVE_OUT and cluster >= 0:
            _count_row(statistics, row, cluster, index(-1))
            if not statistics.sizes[cluster] and cluster < opening:
                terms.log_bases[opening] = _NEVER
                opening = cluster
            _refresh_terms(statistics, terms, cluster, log_concentration if cluster == opening else -1e30)

        n_slots = max(n_slots, opening + 1)
        total, log_scale = _weigh_row(statistics, terms, row, n_slots)
        densities[position, 0], densities[position, 1] = total, log_scale
        if mode == SCORE:
            continue
        if mode == SAMPLE:
            cluster = 0
            for block in range(0, n_slots, SINGLES):
                cluster += lanes.count_at_most(lanes.load(terms.scores, block), uniforms[position] * total)
            # Rounding in the running sums can point at a slot of no weight.
            while cluster >= n_slots or (not statistics.sizes[cluster] and cluster != opening):
                cluster -= 1
            clusters[position] = cluster

        _count_row(statistics, row, cluster, index(1))
        if cluster == opening:
            while opening < capacity and statistics.sizes[opening]:
                opening += 1
            if opening == capacity:
                return position + 1
            terms.log_bases[opening] = terms.log_bases[cluster]
        _refresh_terms(statistics, terms, cluster, -1e30)
    return len(rows)
