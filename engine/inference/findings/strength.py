"""How much two columns tell about each other, from 0 to 1, whatever their types and the shape of their relation.

It is Linfoot's informational correlation, sqrt(1 - exp(-2 I)), over the most that the two columns could reach. So it
is |r| for a straight line with normal noise, and 1 where one column fixes the other. The information I is the best of
several cautious estimates: from tables of counts, coarse and fine, that predict each row left out; and from the
correlation of normal scores. Each pays a few nats in all for having been chosen, which few rows cannot afford.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import in_steps, parts_of
from bayesloom.engine.variables.variable import BLANK, Variable

_QUANTILE_BINS, _LABEL_BINS = (32, 16, 8, 4, 2), (1024, 64, 8)
_FEWEST_IN_A_BIN = 6
# Rows are sampled until all pairs have this many in all, but not below the second.
_MOST_PAIRED_ROWS, _FEWEST_SAMPLED = 2e8, 10_000
_PAIRED_ROWS_AT_ONCE, _MOST_PAIRS_AT_ONCE = 5_000_000, 2000
# With more ties than this share, a few rows could carry a whole correlation.
_MOST_TIED = 0.5
# The nats that a pair pays, beside the logarithm of the number of columns. Few columns then have a false partner.
_SELECTION_PENALTY = 2.0


class Strength(NamedTuple):
    """The strength of each of some pairs of variables."""

    strength: Floats
    # Those that it rests on: the rows that have both columns, in a sample if the table is large.
    n_rows: Ints
    # In nats a row.
    information: Floats


class _BinnedColumn(NamedTuple):
    bins: Ints
    scores: Singles | None
    coarsenings: list[Ints]


def strength(dataset: Dataset, left: Ints, right: Ints) -> Strength:
    """Measure the strength of each variable in `left` with the one in the same place in `right`."""
    from bayesloom.engine.inference.findings import pair_kernels as kernels

    if dataset.groups is not None:
        # Rows of one group would predict each other.
        shuffled = np.random.default_rng(0).permutation(len(dataset.rowids))
        dataset = dataset.take(shuffled[np.unique(dataset.groups[shuffled], return_index=True)[1]])
    n_variables, n_rows = len(dataset.variables), len(dataset.rowids)
    if (size := int(max(2 * _MOST_PAIRED_ROWS / n_variables**2, _FEWEST_SAMPLED))) < n_rows:
        dataset = dataset.take(np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)))
    codes, repeats = np.unique(np.minimum(left, right) * n_variables + np.maximum(left, right), return_inverse=True)
    named, pairs = np.unique(np.column_stack(np.divmod(codes, n_variables)), return_inverse=True)
    figures = (
        _measure_pairs(dataset, named.tolist(), pairs.reshape(-1, 2))
        if len(codes)
        else np.empty((0, kernels.N_FIGURES))
    )

    n_effective = np.maximum(figures[:, kernels.N_EFFECTIVE], 1)
    unexplained = np.maximum(1 - figures[:, kernels.BY_LINE], 1 / n_effective**1.5)
    by_line = -np.log(unexplained) * np.maximum(n_effective - 4, 0) / (2 * n_effective)
    price = (_SELECTION_PENALTY + np.log(n_variables)) / n_effective
    # A table pays double, since two rows that meet in a cell by chance each predict the other.
    by_line, by_table = np.maximum([by_line - price, figures[:, kernels.BY_TABLE] - 2 * price], 0)
    entropy = figures[:, kernels.ENTROPY]
    reached = as_correlation(np.minimum(by_table, entropy)) / np.maximum(as_correlation(entropy), 1e-9)
    strengths = np.where(codes // n_variables == codes % n_variables, 1.0, np.maximum(as_correlation(by_line), reached))
    counts = figures[:, kernels.N_ROWS].astype(np.int64)
    return Strength(strengths[repeats], counts[repeats], np.maximum(by_line, by_table)[repeats])


def as_correlation(information: Floats) -> Floats:
    """The correlation of two normal variables that share so many nats."""
    return np.sqrt(-np.expm1(-2 * information))


def _measure_pairs(dataset: Dataset, named: list[int], pairs: Ints) -> Floats:
    """The figures of `pair_kernels` for each pair, which is given as two places in `named`."""
    from bayesloom.engine.inference.findings import pair_kernels as kernels

    n_rows = len(dataset.rowids)
    columns = list(in_steps(lambda j: _bin_column(dataset.variables[j], dataset.column(j)), named))
    n_bins = np.array([len(column.coarsenings[0]) for column in columns])
    coarsenings = np.zeros((len(columns), len(_QUANTILE_BINS), n_bins.max()), np.intp)
    for own, column in zip(coarsenings, columns, strict=True):
        own[: len(column.coarsenings), : len(column.coarsenings[0])] = column.coarsenings
    binned = kernels.Binned(
        np.array([column.bins for column in columns], np.uint16),
        np.array([np.zeros(n_rows, np.float32) if column.scores is None else column.scores for column in columns]),
        np.array([column.scores is not None for column in columns], np.uint8),
        coarsenings,
        np.array([len(column.coarsenings) for column in columns]),
        n_bins,
    )
    weights = np.ones(n_rows, np.float32) if dataset.weights is None else dataset.weights.astype(np.float32)

    def measure(part: slice) -> Floats:
        own = np.ascontiguousarray(pairs[part])
        n_cells, figures = int(n_bins[own].prod(1).max()), np.zeros((len(own), kernels.N_FIGURES))
        fine, coarse = (
            kernels.SparseCounts(np.zeros((n_cells, 2)), np.zeros(n_cells, np.intp), np.zeros((2, n_bins.max())))
            for _ in range(2)
        )
        kernels.measure_pairs(binned, weights, own, fine, coarse, np.zeros(len(kernels.SMOOTHINGS)), figures)
        return figures

    size = int(np.clip(_PAIRED_ROWS_AT_ONCE // max(n_rows, 1), 1, _MOST_PAIRS_AT_ONCE))
    return np.concatenate(list(in_steps(measure, parts_of(len(pairs), size))))


def _bin_column(variable: Variable, values: Floats) -> _BinnedColumn:
    """Put a column's values in bins, at each level of detail. Bin 0 is for a blank, and bin 1 for a modelled one."""
    is_value, bins = np.isfinite(values), (values == BLANK).astype(np.uint16)
    distinct, repeats, counts = _count_values(variable, values[is_value])
    scores, levels = None, list[Ints]()
    if variable.support is None:
        ranks = descending_ranks(counts)
        levels = [np.minimum(ranks, most - 1) for most in _LABEL_BINS if most == _LABEL_BINS[0] or most < len(ranks)]
    else:
        middles = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
        sizes = [size for size in _QUANTILE_BINS if size * _FEWEST_IN_A_BIN <= counts.sum() or size == 2]
        # A few values each keep a bin of their own, however rare.
        levels = [
            np.arange(len(distinct)) if len(distinct) <= size else (middles * size).astype(np.intp) for size in sizes
        ]
        if len(distinct) and counts.max() <= _MOST_TIED * counts.sum() and not (variable.support.wraps or bins.any()):
            scores = np.zeros(len(values), np.float32)
            scores[is_value] = special.ndtri(middles)[repeats]
    _, examples, finest = np.unique(levels[0], return_index=True, return_inverse=True)
    bins[is_value] = 2 + finest[repeats]
    merged = {np.unique(level[examples], return_inverse=True)[1].tobytes(): None for level in levels}
    return _BinnedColumn(bins, scores, [np.append([0, 1], 2 + np.frombuffer(level, np.intp)) for level in merged])


def _count_values(variable: Variable, values: Floats) -> tuple[Any, Ints, Ints]:
    """As `np.unique` with the inverse and the counts, but without sorting for labels."""
    if variable.labels is None:
        return np.unique(values, return_inverse=True, return_counts=True)
    counts = np.bincount(codes := values.astype(np.intp))
    return np.flatnonzero(counts), (np.cumsum(counts > 0) - 1)[codes], counts[counts > 0]
