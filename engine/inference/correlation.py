"""Classical measures of association between two columns, with p-values, on the rows that have both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import in_steps, parts_of
from bayesloom.engine.running.threads import in_threads, limited_to

# A spread this small beside the sum of squares is rounding error: the column is constant.
_CONSTANT = 1e-12
_CELLS_AT_ONCE = 1 << 16
# Threads cost more than they save on fewer rows.
_FEWEST_ROWS_SHARED = 20_000


class Correlation(NamedTuple):
    """One value for each pair; NaN where it is undefined."""

    # Pearson's r squared for two numbers, Cramér's V for two labels, and the ANOVA R squared for one of each.
    strength: Floats
    p_value: Floats


def correlate(dataset: Dataset, left: Ints, right: Ints) -> Correlation:
    """Measure the association of each variable in `left` with the one in the same place in `right`."""
    is_label = np.array([variable.labels is not None for variable in dataset.variables])
    # Put labels first, and otherwise the earlier variable, so that a pair and its mirror image agree exactly.
    is_swapped = np.where(is_label[left] == is_label[right], left > right, is_label[right])
    codes = np.where(is_swapped, right, left) * len(is_label) + np.where(is_swapped, left, right)
    pairs, repeats = np.unique(codes, return_inverse=True)
    first, second = np.divmod(pairs, len(is_label))

    named = np.union1d(first, second)
    numbers = named[~is_label[named]].tolist()
    place = np.searchsorted(numbers, np.arange(len(is_label)))
    groups = {j: _label_codes(dataset.column(j)) for j in named[is_label[named]].tolist()}

    @np.errstate(divide="ignore", invalid="ignore")
    def of_label(label: int) -> Floats:
        """Its pairs, in order."""
        others = second[first == label].tolist()
        anovas = np.empty((2, 0)) if is_label[others].all() else _anova(groups[label], standard)
        return np.array(
            [_cramers_v(groups[label], groups[j]) if is_label[j] else anovas[:, place[j]] for j in others]
        ).T

    result, has_label = np.empty((2, len(pairs))), is_label[first]
    with limited_to(1 if len(dataset.rowids) < _FEWEST_ROWS_SHARED else None):
        standard = _standardised([dataset.column(j) for j in numbers], len(dataset.rowids))
        if has_label.any():
            result[:, has_label] = np.hstack(list(in_steps(of_label, np.unique(first[has_label]).tolist())))
        if not has_label.all():
            result[:, ~has_label] = _pearson(standard, place[first[~has_label]], place[second[~has_label]])
    return Correlation(*result[:, repeats])


class _LabelCodes(NamedTuple):
    # Labels from 1, and 0 for a blank.
    codes: Ints
    size: int


def _label_codes(column: Floats) -> _LabelCodes:
    codes = np.fmax(column + 1, 0).astype(np.uint32)
    return _LabelCodes(codes, int(codes.max(initial=0)) + 1)


def _standardised(columns: Sequence[Floats], n_rows: int) -> Floats:
    """Numbers centred and scaled, shaped (n_rows, n_columns), with NaN for a blank or an infinity."""
    standard = np.empty((n_rows, len(columns)))
    centres, scales = np.reshape(list(in_threads(_centre_and_scale, columns)), (-1, 2)).T

    def fill(part: slice) -> None:
        values = np.array([column[part] for column in columns]).T
        standard[part] = (np.where(np.isinf(values), np.nan, values) - centres) / scales

    if columns:
        list(in_threads(fill, _row_batches(standard)))
    return standard


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    if not len(present := column if (is_finite := np.isfinite(column)).all() else column[is_finite]):
        return 0.0, 1.0
    # A median keeps an outlier in another row from swamping a pair's sums.
    centre = np.median(present[:: len(present) // 1000 + 1])
    return centre, max(present.max() - centre, centre - present.min()) or 1.0


def _row_batches(standard: Floats) -> list[slice]:
    """Batches of rows that fit the processor's cache, unless that would leave a matrix product too few rows."""
    n_rows, n_columns = standard.shape
    return parts_of(n_rows, max(_CELLS_AT_ONCE // n_columns, n_columns))


def _sum_of_squares(squares: Floats, sums: Floats, counts: Floats) -> Floats:
    """The sum of squared deviations from the mean; NaN for a constant."""
    spread = squares - sums**2 / counts
    return np.where(spread > _CONSTANT * squares, spread, np.nan)


def _f_test(explained: Floats, between: Floats | int, within: Floats) -> Floats:
    """The share of variance explained and the p-value of its F-test, from the two degrees of freedom."""
    explained = np.clip(explained, 0, 1)
    return np.array([explained, special.betainc(np.where(within > 0, within, np.nan) / 2, between / 2, 1 - explained)])


@np.errstate(divide="ignore", invalid="ignore")
def _pearson(standard: Floats, first: Ints, second: Ints) -> Floats:
    """Pearson's r squared and its p-value, for pairs of the standardised columns."""

    def moments(part: slice) -> Floats:
        """Entry (i, j) of each sums over the rows that have both columns."""
        is_blank = np.isnan(standard[part])
        values, is_present = np.where(is_blank, 0, standard[part]), 1.0 - is_blank
        return np.array(
            [is_present.T @ is_present, values.T @ is_present, (values**2).T @ is_present, values.T @ values]
        )

    counts, sums, squares, products = np.asarray(sum(in_steps(moments, _row_batches(standard))))
    spread = _sum_of_squares(squares, sums, counts)
    explained = (products - sums * sums.T / counts) ** 2 / (spread * spread.T)
    np.fill_diagonal(explained, np.sign(spread.diagonal()))
    return _f_test(explained[first, second], 1, counts[first, second] - 2)


def _anova(groups: _LabelCodes, standard: Floats) -> Floats:
    """The one-way ANOVA R squared and its p-value, for one label against every number."""
    from bayesloom.engine.inference.kernels import add_by_group

    (counts, sums), squares = np.zeros((2, groups.size, standard.shape[1])), np.zeros((2, standard.shape[1]))
    add_by_group(groups.codes, standard, counts, sums, squares)
    counts, sums, squares = counts[1:], sums[1:], squares[1]
    n_rows, n_groups, total = counts.sum(0), (counts > 0).sum(0), sums.sum(0)
    between = (sums**2 / np.maximum(counts, 1)).sum(0) - total**2 / n_rows
    explained = np.where(
        (n_groups > 1) & (n_rows > n_groups), between / _sum_of_squares(squares, total, n_rows), np.nan
    )
    return _f_test(explained, n_groups - 1.0, n_rows - n_groups)


def _cross_tabulate(first: _LabelCodes, second: _LabelCodes) -> tuple[Ints, Ints, Ints]:
    """The row, column and count of each cell that is not empty."""
    from bayesloom.engine.inference.kernels import count_pairs

    if first.size * second.size > 4 * len(first.codes):
        cells, counts = np.unique(first.codes.astype(np.int64) * second.size + second.codes, return_counts=True)
        return cells // second.size, cells % second.size, counts
    table = np.zeros((first.size, second.size), np.int64)
    count_pairs(first.codes, second.codes, table)
    rows, columns = np.nonzero(table)
    return rows, columns, table[rows, columns]


def _cramers_v(first: _LabelCodes, second: _LabelCodes) -> tuple[float, float]:
    """Cramér's V of two labels, and the p-value of their chi-squared test."""
    rows, columns, counts = _cross_tabulate(first, second)
    has_both = (rows > 0) & (columns > 0)
    rows, columns, counts = rows[has_both], columns[has_both], counts[has_both]
    row_totals, column_totals = np.bincount(rows, counts), np.bincount(columns, counts)
    freedoms = np.count_nonzero(row_totals) - 1, np.count_nonzero(column_totals) - 1
    if min(freedoms) < 1:
        return np.nan, np.nan
    phi_squared = max((counts**2.0 / (row_totals[rows] * column_totals[columns])).sum() - 1, 0)
    strength = min(np.sqrt(phi_squared / min(freedoms)), 1)
    return strength, special.chdtrc(freedoms[0] * freedoms[1], phi_squared * counts.sum())
