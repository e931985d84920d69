"""How strongly two columns go together in the data alone, on the rows that have both."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.progress import slices, steps
from bayesloom.engine.protocol import Dataset

# A spread this small beside the sum of squares is rounding error: the column is constant.
_CONSTANT = 1e-12
_CELLS_AT_ONCE = 1 << 20


class Correlation(NamedTuple):
    """One value for each pair; NaN where it is undefined."""

    # Pearson's r squared for two numbers, Cramér's V for two labels, and the ANOVA R squared for one of each.
    strength: Floats
    p_value: Floats


def correlate(dataset: Dataset, left: Ints, right: Ints) -> Correlation:
    is_label = np.array([variable.labels is not None for variable in dataset.variables])
    # Put labels first, and otherwise the earlier variable, so that a pair and its mirror image agree exactly.
    is_swapped = np.where(is_label[left] == is_label[right], left > right, is_label[right])
    codes = np.where(is_swapped, right, left) * len(is_label) + np.where(is_swapped, left, right)
    pairs, repeats = np.unique(codes, return_inverse=True)
    first, second = np.divmod(pairs, len(is_label))

    @cache
    def groups(variable: int) -> Ints:
        """Labels from 1, and 0 for a blank."""
        codes = np.fmax(dataset.column(variable) + 1, 0)
        return np.asarray(codes.astype(np.min_scalar_type(int(codes.max(initial=0)))))

    result = np.full((2, len(pairs)), np.nan)
    numbers = [j for j in np.union1d(first, second).tolist() if not is_label[j]]
    standard, place = _standardised(dataset, numbers), np.searchsorted(numbers, np.arange(len(is_label)))
    with np.errstate(divide="ignore", invalid="ignore"):
        if (chosen := ~is_label[first]).any():
            result[:, chosen] = _pearson(standard, place[first[chosen]], place[second[chosen]])
        for label in steps(np.unique(first[is_label[first]]).tolist()):
            if (chosen := (first == label) & ~is_label[second]).any():
                result[:, chosen] = _anova(groups(label), standard)[:, place[second[chosen]]]
            for pair in steps(np.flatnonzero((first == label) & is_label[second]).tolist()):
                result[:, pair] = _cramer(groups(label), groups(int(second[pair])))
    return Correlation(*result[:, repeats])


class _Standard(NamedTuple):
    """Numbers centred and scaled, shaped (n_rows, n_variables), with 0 for a blank."""

    values: Floats
    is_present: Floats


def _standardised(dataset: Dataset, numbers: Sequence[int]) -> _Standard:
    values, is_present = np.zeros((2, len(numbers), len(dataset.rowids)))
    for j, centred, flags in zip(numbers, values, is_present, strict=True):
        is_finite = flags[:] = np.isfinite(column := dataset.column(j))
        if len(present := column[is_finite]):
            # A median keeps an outlier in another row from swamping a pair's sums.
            present = present - np.median(present[:: len(present) // 1000 + 1])
            centred[is_finite] = present / (np.abs(present).max() or 1)
    return _Standard(values.T, is_present.T)


def _spread(squares: Floats, sums: Floats, counts: Floats) -> Floats:
    spread = squares - sums**2 / counts
    return np.where(spread > _CONSTANT * squares, spread, np.nan)


def _f_test(explained: Floats, between: Floats | int, within: Floats) -> Floats:
    explained = np.clip(explained, 0, 1)
    return np.array([explained, special.betainc(np.where(within > 0, within, np.nan) / 2, between / 2, 1 - explained)])


def _pearson(standard: _Standard, first: Ints, second: Ints) -> Floats:
    n_rows, n_variables = standard.values.shape
    counts, sums, squares, products = np.zeros((4, n_variables, n_variables))
    for part in slices(n_rows, max(_CELLS_AT_ONCE // n_variables, 1)):
        values, is_present = standard.values[part], standard.is_present[part]
        counts += is_present.T @ is_present
        sums += values.T @ is_present
        squares += (values**2).T @ is_present
        products += values.T @ values
    spread = _spread(squares, sums, counts)
    explained = (products - sums * sums.T / counts) ** 2 / (spread * spread.T)
    np.fill_diagonal(explained, np.sign(spread.diagonal()))
    return _f_test(explained[first, second], 1, counts[first, second] - 2)


def _anova(groups: Ints, standard: _Standard) -> Floats:
    """Against every number."""
    rows = np.arange(len(groups) + 1)
    members = sparse.csc_array((np.ones(len(groups)), groups, rows), (int(groups.max(initial=0)) + 1, len(groups)))
    counts, sums = (np.column_stack([members @ column for column in part.T])[1:] for part in standard[::-1])
    squares = np.einsum("i,ij,ij->j", (groups > 0).astype(np.float64), standard.values, standard.values)
    n_rows, n_groups, total = counts.sum(0), (counts > 0).sum(0), sums.sum(0)
    between = (sums**2 / np.maximum(counts, 1)).sum(0) - total**2 / n_rows
    explained = np.where((n_groups > 1) & (n_rows > n_groups), between / _spread(squares, total, n_rows), np.nan)
    return _f_test(explained, n_groups - 1.0, n_rows - n_groups)


def _cramer(first: Ints, second: Ints) -> tuple[float, float]:
    width = int(second.max(initial=0)) + 1
    n_cells = (int(first.max(initial=0)) + 1) * width
    places = first.astype(np.min_scalar_type(n_cells) if n_cells < 2**31 else np.int64) * width + second
    if n_cells <= 4 * len(first):
        counts = np.bincount(places)
        cells, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        cells, counts = np.unique(places, return_counts=True)
    rows, columns = np.divmod(cells, width)
    has_both = (rows > 0) & (columns > 0)
    rows, columns, counts = rows[has_both], columns[has_both], counts[has_both].astype(np.float64)
    row_totals, column_totals = np.bincount(rows, counts), np.bincount(columns, counts)
    freedoms = np.count_nonzero(row_totals) - 1, np.count_nonzero(column_totals) - 1
    if min(freedoms) < 1:
        return np.nan, np.nan
    phi_squared = max((counts**2 / (row_totals[rows] * column_totals[columns])).sum() - 1, 0)
    strength = min(np.sqrt(phi_squared / min(freedoms)), 1)
    return strength, special.chdtrc(freedoms[0] * freedoms[1], phi_squared * counts.sum())
