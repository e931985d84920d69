"""The probability that two columns are related, from those two columns alone.

Each pair's table of counts gives three Bayes factors against independence: for any difference between the rows of
the table, finely and coarsely binned, and for a trend in ranks. Their mean is weighed against prior odds that fall
with the number of pairs, so that chance alone seldom makes any pair of a table probable.

Weighted rows are counted by their weights, in all as Kish's effective number. Where rows come in groups, each table
is divided by its design effect, as in Rao and Scott's test. Views have no say about such rows, so a relation that shows
only beside a third column is sought here too.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat.sampler.cells import PackedCells
from bayesloom.engine.variables.design import effective_rows, intraclass_correlation, mean_others_in_group

_MOST_COLUMNS = 1000
# Rows are thinned until the pairs have this many in all.
_MOST_COUNTS = 1e9
_TABLE_CELLS_AT_ONCE = 1 << 17
# Counting only some rows is quicker once a code fills this share of a column.
_DOMINANT_SHARE = 0.6
_MOST_BINS, _QUANTILE_BINS, _COARSE_BINS = 255, 16, 4
# The prior odds against any pair, over the number of pairs.
_PRIOR_ODDS_PER_PAIR = 10
_NEGLIGIBLE = 0.05
# Triples are tried in a table of up to this many columns. Rows are thinned until they have the second in all.
_MOST_COLUMNS_IN_TRIPLES, _MOST_TRIPLE_COUNTS = 30, 5e7


class _CountableColumn(NamedTuple):
    # Counting from 1; 0 is a blank.
    codes: Ints
    n_bins: int
    # If one code fills most of the column, only the other rows need counting. These are the rows, and their codes.
    counted_rows: Ints | slice
    counted_codes: Ints
    skipped_code: int | None
    # For each of `_MOST_BINS` bins: its coarse bin, and its mean rank, which is 0 for labels that have no order.
    coarse: Ints
    ranks: Floats
    # How alike it is within groups.
    likeness: float


def direct_dependence(cells: PackedCells) -> Ints:
    """The probability that each pair of `np.triu_indices(n_variables, 1)` is related, in hundredths.

    It is empty for a table that is too wide. For rows with weights or groups the diagonal follows: see `as_matrix`.
    """
    n_variables, n_pairs = cells.n_variables, math.comb(cells.n_variables, 2)
    if not n_pairs or n_variables > _MOST_COLUMNS:
        return np.empty(0, np.uint8)
    rows = slice(None, None, math.ceil(cells.n_rows * n_pairs / _MOST_COUNTS))
    columns = [_bin_column(cells, variable, rows) for variable in range(n_variables)]
    weights = None if cells.weights is None else cells.weights[rows]
    weights = None if weights is None else weights * effective_rows(weights) / max(weights.sum(), 1e-300)
    n_companions = 0.0 if cells.groups is None else mean_others_in_group(cells.groups[rows])
    # Each column is compared with those that have fewer bins, in parts whose tables are padded to one size.
    order, log_factors = np.argsort([-column.n_bins for column in columns]), np.zeros((n_variables, n_variables))
    for place, first in enumerate(order[:-1].tolist()):
        later = order[place + 1 :]
        size = max(_TABLE_CELLS_AT_ONCE // (columns[first].n_bins * columns[later[0]].n_bins), 1)
        for part in np.split(later, range(size, len(later), size)):
            others = [columns[second] for second in part]
            log_factors[first, part] = _log_factors(columns[first], others, weights, n_companions)
    log_odds = log_factors + log_factors.T - np.log(_PRIOR_ODDS_PER_PAIR * max(n_pairs, 3))
    has_design = cells.weights is not None or cells.groups is not None
    if has_design and 3 <= n_variables <= _MOST_COLUMNS_IN_TRIPLES:
        log_odds = np.maximum(log_odds, _log_odds_in_triples(columns, log_odds > 0, weights, n_companions))
    chances = np.append(special.expit(log_odds[np.triu_indices(n_variables, 1)]), np.ones(n_variables * has_design))
    return np.where(chances < _NEGLIGIBLE, 0, np.round(100 * chances)).astype(np.uint8)


def as_matrix(hundredths: Ints | None, n_variables: int) -> Floats:
    """Unpack what `direct_dependence` gives.

    The diagonal is 1 where this is all the evidence that counts, and 0 where shared views count too.
    """
    matrix = np.zeros((n_variables, n_variables))
    if hundredths is None or not len(hundredths):
        return matrix
    pairs, diagonal = np.split(hundredths / 100, [math.comb(n_variables, 2)])
    matrix[np.triu_indices(n_variables, 1)] = pairs
    return matrix + matrix.T + (np.diag(diagonal) if len(diagonal) else 0)


def _bin_column(cells: PackedCells, variable: int, rows: slice) -> _CountableColumn:
    coding, slot = cells.codings[variable], cells.symbol_slot[variable]
    if coding.warp is None:
        # Past the limit, rare labels are dealt round the bins, which keeps more than lumping them together does.
        bins = np.argsort(np.argsort(-coding.shares, kind="stable")) % _MOST_BINS
        codes = np.append(bins + 1, 0)[cells.symbols[rows, slot]]
    else:
        points = cells.points[rows, cells.point_slot[variable]]
        smooth = points[:: 1 + len(points) // 8192]
        smooth = smooth[~np.isnan(smooth)]
        edges = np.quantile(smooth, np.arange(1, _QUANTILE_BINS) / _QUANTILE_BINS) if len(smooth) else smooth
        # Each spike has a bin of its own, in its place.
        spikes = np.nan_to_num(coding.points(coding.atoms), nan=-1e7).clip(-1e7, 1e7)
        if slot >= 0:
            symbols = cells.symbols[rows, slot]
            points = np.where(symbols == coding.rest, points, np.append(spikes, np.nan)[symbols])
        edges = np.unique(np.concatenate([edges, spikes, np.nextafter(spikes, np.inf)]))
        codes = np.where(np.isnan(points), 0, np.searchsorted(edges, points, side="right") + 1)
    with_blanks = np.bincount(codes, minlength=_MOST_BINS + 1)
    counts, commonest = with_blanks[1:], int(with_blanks.argmax())
    ranks = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
    if coding.warp is None:
        coarse, ranks = np.arange(_MOST_BINS), ranks * (np.count_nonzero(counts) == 2)
    else:
        coarse = np.minimum(ranks * _COARSE_BINS, _COARSE_BINS - 1).astype(np.intp)
    alike = 0.0
    if cells.groups is not None:
        values = np.where(codes > 0, codes, np.nan).astype(np.float64)
        alike = max(
            intraclass_correlation(values, cells.groups[rows], is_ordered)
            for is_ordered in {False, coding.warp is not None}
        )
    codes, n_bins = codes.astype(np.uint8), max(int(codes.max()), 1)
    if with_blanks[commonest] < _DOMINANT_SHARE * len(codes):
        return _CountableColumn(codes, n_bins, slice(None), codes, None, coarse, ranks, alike)
    others = np.flatnonzero(codes != commonest)
    return _CountableColumn(codes, n_bins, others, codes[others], commonest, coarse, ranks, alike)


def _count_pairs(first: _CountableColumn, others: Sequence[_CountableColumn], weights: Floats | None) -> Floats:
    """The contingency table of one column with each of some others, without blanks and padded to one shape."""
    height, width = first.n_bins + 1, max(other.n_bins for other in others) + 1
    tables, offsets = np.empty((len(others), height, width)), first.codes.astype(np.uint16) * width
    totals = np.bincount(first.codes, weights, height)
    for table, other in zip(tables, others, strict=True):
        rows = other.counted_rows
        cells = offsets[rows] + other.counted_codes
        table.ravel()[:] = np.bincount(cells, None if weights is None else weights[rows], table.size)
        if other.skipped_code is not None:
            # Sums of weights cancel only to within rounding.
            rest = totals - table.sum(1)
            table[:, other.skipped_code] = np.where(rest > 1e-9 * totals, rest, 0)
    return np.ascontiguousarray(tables[:, 1:, 1:])


def _log_factors(
    first: _CountableColumn, others: Sequence[_CountableColumn], weights: Floats | None, n_companions: float
) -> Floats:
    """The log Bayes factor for a relation between one column and each of some others."""
    tables = _count_pairs(first, others, weights)
    _, height, width = tables.shape
    if n_companions:
        tables /= 1 + n_companions * first.likeness * np.array([other.likeness for other in others])[:, None, None]

    down, across = first.coarse[:height], np.array([other.coarse[:width] for other in others])
    coarse = np.eye(down.max() + 1)[down].T @ tables @ np.eye(across.max() + 1)[across]
    trend = _log_trend(tables, first.ranks[:height], np.array([other.ranks[:width] for other in others]))
    by_coarse = _log_difference(coarse)
    # Fine bins cost time, and find nothing more until there are several rows for each.
    is_worth_it = coarse.shape != tables.shape and len(first.codes) >= 2 * _QUANTILE_BINS**2
    by_fine = _log_difference(tables) if is_worth_it else by_coarse
    return np.asarray(np.logaddexp.reduce([by_fine, by_coarse, trend]) - np.log(3))


def _log_odds_in_triples(
    columns: Sequence[_CountableColumn], is_related: Bools, weights: Floats | None, n_companions: float
) -> Floats:
    """For each pair, the best log-odds that one depends on the other and a third together, though on neither alone."""
    n_variables, size = len(columns), _COARSE_BINS + 1
    n_tests = 3 * math.comb(n_variables, 3)
    rows = slice(None, None, math.ceil(len(columns[0].codes) * n_tests / _MOST_TRIPLE_COUNTS))
    # Rarer labels share the last bin, and 0 is still a blank.
    codes = np.array([np.append(0, 1 + own.coarse.clip(max=_COARSE_BINS - 1))[own.codes[rows]] for own in columns])
    alike, weights = np.array([column.likeness for column in columns]), None if weights is None else weights[rows]
    log_factors = np.full((n_variables, n_variables), -np.inf)
    for first, second in itertools.combinations(range(n_variables), 2):
        is_apart = ~is_related[first] & ~is_related[second]
        is_apart[[first, second]] = False
        if not len(thirds := np.flatnonzero(is_apart)):
            continue
        offsets = (codes[first] * size + codes[second]) * size
        counts = np.array([np.bincount(offsets + codes[third], weights, size**3) for third in thirds])
        tables = counts.reshape(-1, size, size, size)[:, 1:, 1:, 1:].reshape(len(thirds), -1, _COARSE_BINS)
        design_effects = 1 + n_companions * alike[thirds] * max(alike[first], alike[second])
        found = _log_difference(tables / design_effects[:, None, None])
        for member in (first, second):
            log_factors[member, thirds] = np.maximum(log_factors[member, thirds], found)
    return np.asarray(np.maximum(log_factors, log_factors.T) - np.log(_PRIOR_ODDS_PER_PAIR * n_tests))


def _log_difference(tables: Floats) -> Floats:
    """Each table's log Bayes factor for rows that are Dirichlet draws around its column frequencies."""
    by_row, by_column = tables.sum(2), tables.sum(1)
    shares = np.maximum(by_column / np.maximum(by_column.sum(1, keepdims=True), 1), 1e-12)
    table, row, column = np.nonzero(tables)
    counts, is_filled, log_marginals = tables[table, row, column], (tables > 0).sum(1), []
    # Large concentrations stand for faint relations, which only many rows can show.
    for concentration in 5.0 ** np.arange(1 + np.log(2 + by_row.max()) / np.log(5)):
        rising = 1.0 * np.bincount(table, special.gammaln(concentration * shares[table, column] + counts), len(tables))
        rising -= (is_filled * special.gammaln(concentration * shares)).sum(1)
        log_marginals.append(rising - (special.gammaln(concentration + by_row) - special.gammaln(concentration)).sum(1))
    return np.asarray(
        np.logaddexp.reduce(log_marginals) - np.log(len(log_marginals)) - (by_column * np.log(shares)).sum(1)
    )


def _log_trend(tables: Floats, row_ranks: Floats, column_ranks: Floats) -> Floats:
    """Each table's log Bayes factor for a correlation of ranks, by Schwarz's approximation."""
    by_row, by_column = tables.sum(2), tables.sum(1)
    n_rows = np.maximum(by_row.sum(1), 1)
    x = row_ranks - (by_row @ row_ranks / n_rows)[:, None]
    y = column_ranks - ((by_column * column_ranks).sum(1) / n_rows)[:, None]
    products, squared_products = ((x[:, None] ** power @ tables @ y[..., None] ** power).ravel() for power in (1, 2))
    spread = (by_row * x**2).sum(1) * (by_column * y**2).sum(1)
    # Where a few rows carry the whole correlation, as when two rare values coincide once, it counts for less.
    explained = products**2 / np.maximum(np.maximum(spread, squared_products * n_rows / 2), 1e-12)
    gains = -np.maximum(n_rows - 3, 0) / 2 * np.log1p(-np.minimum(explained, 1 - 1 / n_rows))
    return np.asarray(gains - np.log1p(n_rows / 10) / 2)
