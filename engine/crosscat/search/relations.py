"""The probability that two columns are related, from those two columns alone.

Each pair's table of counts gives three Bayes factors against independence: for any difference between the rows of
the table, finely and coarsely binned, and for a trend in ranks. Their mean is weighed against prior odds that fall
with the number of pairs, so that chance alone seldom makes any pair of a table probable.

Weighted rows are counted by their weights, in all as Kish's effective number. Where rows come in groups, each table
is divided by its design effect, as in Rao and Scott's test.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.sampler.cells import Cells
from bayesloom.engine.variables.design import count_companions, effective_rows, likeness

_MOST_COLUMNS = 1000
# Rows are thinned until the pairs have this many in all, and counted in parts of the second size.
_MOST_COUNTS, _COUNTS_AT_ONCE = 1e9, 1 << 19
_MOST_BINS, _QUANTILE_BINS, _COARSE_BINS = 255, 16, 4
# The prior odds against any pair, over the number of pairs.
_SCEPTICISM = 10
_NEGLIGIBLE = 0.05


class _Binned(NamedTuple):
    # Counting from 1; 0 is a blank.
    codes: Ints
    n_bins: int
    # For each of `_MOST_BINS` bins: its coarse bin, and its mean rank, which is 0 for labels that have no order.
    coarse: Ints
    ranks: Floats
    # How alike it is within groups.
    likeness: float


def direct_dependence(cells: Cells) -> Ints:
    """In hundredths, for the pairs of `np.triu_indices(n_variables, 1)`; empty for a table that is too wide.

    For rows with weights or groups the diagonal follows, which `as_matrix` describes.
    """
    n_variables, n_pairs = cells.n_variables, math.comb(cells.n_variables, 2)
    if not n_pairs or n_variables > _MOST_COLUMNS:
        return np.empty(0, np.uint8)
    rows = slice(None, None, math.ceil(cells.n_rows * n_pairs / _MOST_COUNTS))
    columns = [_bin(cells, variable, rows) for variable in range(n_variables)]
    weights = None if cells.weights is None else cells.weights[rows]
    weights = None if weights is None else weights * effective_rows(weights) / max(weights.sum(), 1e-300)
    n_companions = 0.0 if cells.groups is None else count_companions(cells.groups[rows])
    # Each column is compared with those that have fewer bins, in parts whose tables are padded to one size.
    order, log_factors = np.argsort([-column.n_bins for column in columns]), np.zeros((n_variables, n_variables))
    for place, first in enumerate(order[:-1].tolist()):
        later = order[place + 1 :]
        size = max(_COUNTS_AT_ONCE // (len(columns[first].codes) + columns[first].n_bins * columns[later[0]].n_bins), 1)
        for part in np.split(later, range(size, len(later), size)):
            others = [columns[second] for second in part]
            log_factors[first, part] = _log_factors(columns[first], others, weights, n_companions)
    log_odds = (log_factors + log_factors.T)[np.triu_indices(n_variables, 1)] - np.log(_SCEPTICISM * max(n_pairs, 3))
    has_design = cells.weights is not None or cells.groups is not None
    chances = np.append(special.expit(log_odds), np.ones(n_variables * has_design))
    return np.where(chances < _NEGLIGIBLE, 0, np.round(100 * chances)).astype(np.uint8)


def as_matrix(hundredths: Ints | None, n_variables: int) -> Floats:
    """The diagonal is 1 where this is all the evidence that counts, and 0 where shared views count too."""
    matrix = np.zeros((n_variables, n_variables))
    if hundredths is None or not len(hundredths):
        return matrix
    pairs, diagonal = np.split(hundredths / 100, [math.comb(n_variables, 2)])
    matrix[np.triu_indices(n_variables, 1)] = pairs
    return matrix + matrix.T + (np.diag(diagonal) if len(diagonal) else 0)


def _bin(cells: Cells, variable: int, rows: slice) -> _Binned:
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
    counts = np.bincount(codes, minlength=_MOST_BINS + 1)[1:]
    ranks = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
    if coding.warp is None:
        coarse, ranks = np.arange(_MOST_BINS), ranks * (np.count_nonzero(counts) == 2)
    else:
        coarse = np.minimum(ranks * _COARSE_BINS, _COARSE_BINS - 1).astype(np.intp)
    alike = 0.0
    if cells.groups is not None:
        values = np.where(codes > 0, codes, np.nan).astype(np.float64)
        alike = max(likeness(values, cells.groups[rows], is_ordered) for is_ordered in {False, coding.warp is not None})
    return _Binned(codes.astype(np.uint8), max(int(codes.max()), 1), coarse, ranks, alike)


def _log_factors(first: _Binned, others: Sequence[_Binned], weights: Floats | None, n_companions: float) -> Floats:
    """Of a relation between one column and each of some others."""
    n_others, height, width = len(others), first.n_bins, max(other.n_bins for other in others)
    cells = np.array([other.codes for other in others], np.intp) + first.codes.astype(np.intp) * (width + 1)
    cells += np.arange(n_others)[:, None] * (height + 1) * (width + 1)
    weights = None if weights is None else np.tile(weights, n_others)
    counts = np.bincount(cells.ravel(), weights, n_others * (height + 1) * (width + 1))
    tables = counts.reshape(n_others, height + 1, width + 1)[:, 1:, 1:].astype(np.float64)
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


def _log_difference(tables: Floats) -> Floats:
    """For each table: of a Dirichlet draw around its column frequencies for each row, against those frequencies."""
    by_row, by_column = tables.sum(2), tables.sum(1)
    shares = np.maximum(by_column / np.maximum(by_column.sum(1, keepdims=True), 1), 1e-12)
    table, row, column = np.nonzero(tables)
    counts, is_filled, evidence = tables[table, row, column], (tables > 0).sum(1), []
    # Large concentrations stand for faint relations, which only many rows can show.
    for concentration in 5.0 ** np.arange(1 + np.log(2 + by_row.max()) / np.log(5)):
        rising = 1.0 * np.bincount(table, special.gammaln(concentration * shares[table, column] + counts), len(tables))
        rising -= (is_filled * special.gammaln(concentration * shares)).sum(1)
        evidence.append(rising - (special.gammaln(concentration + by_row) - special.gammaln(concentration)).sum(1))
    return np.asarray(np.logaddexp.reduce(evidence) - np.log(len(evidence)) - (by_column * np.log(shares)).sum(1))


def _log_trend(tables: Floats, row_ranks: Floats, column_ranks: Floats) -> Floats:
    """For each table: of a correlation of ranks, by Schwarz's approximation."""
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
