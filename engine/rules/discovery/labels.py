"""Finding lookups, where one label fixes another, and exclusions, which are pairs of labels that never occur."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.rules.discovery.evidence import MOST_EXCEPTIONS, Sample, evidence_needed, is_convincing
from bayesloom.engine.rules.kinds import PAIR_BASE, Exclusion, Lookup, Pairing

# Only this many of a variable's commonest labels can be expected often enough to be missed.
_MOST_COMMON = 250
# A pair is excluded if it has at most this share of the rows that were expected.
_MOST_OF_EXPECTED = 0.02
# A label is taken to fix another only if more than this share of its rows agree.
_MAJORITY = 0.6


class _Ranked(NamedTuple):
    """A variable's labels, the commonest first."""

    position: int
    codes: Ints
    # Each row's label as its rank from 1, with 0 for a blank, and one last rank for all uncommon labels.
    ranks: Ints
    n_ranks: int


def find_pairings(sample: Sample) -> list[Pairing]:
    """Find the lookups and exclusions among all pairs of variables with labels."""
    columns = [
        _rank(j, sample.rows[:, j], len(variable.labels))
        for j, variable in enumerate(sample.variables)
        if variable.labels is not None and len(variable.labels) > 1
    ]
    n_cells = sum(column.n_ranks - 1 for column in columns) ** 2 / 2
    rules: list[Pairing] = []
    for first, second, counts in _sparse_contingency_tables(columns):
        lookups = []
        for source, target, table in ((first, second, counts), (second, first, counts.T)):
            common = table[:_MOST_COMMON]
            n_rows, n_missed = common.sum(), common.sum() - common.max(1).sum()
            if n_missed <= min(2 * MOST_EXCEPTIONS * n_rows + 1, (n_rows - common.sum(0).max()) / 4):
                lookup, n_broken, n_expected, n_rows = fit_lookup(sample, source.position, target.position)
                lookups += [lookup] if is_convincing(n_broken, n_expected, n_rows, len(columns) ** 2) else []
        rules += lookups or _find_exclusions(first, second, counts, n_cells)
    return rules


def _rank(position: int, cells: Floats, n_labels: int) -> _Ranked:
    codes = np.nan_to_num(cells, nan=n_labels).astype(np.intp)
    order = descending_order(np.bincount(codes, minlength=n_labels)[:n_labels])
    ranks = np.append(np.minimum(np.argsort(order), _MOST_COMMON) + 1, 0)
    return _Ranked(position, order, ranks[codes], int(ranks.max()) + 1)


def _sparse_contingency_tables(columns: list[_Ranked]) -> Iterator[tuple[_Ranked, _Ranked, Ints]]:
    """Each pair's counts by rank, without blanks, unless all cells are too full for any rule."""
    for first, second in itertools.combinations(columns, 2):
        counts = np.bincount(first.ranks * second.n_ranks + second.ranks, minlength=first.n_ranks * second.n_ranks)
        counts = counts.reshape(first.n_ranks, -1)[1:, 1:]
        if counts.min() <= MOST_EXCEPTIONS * len(first.ranks) / max(counts.shape) + 1 and counts.any():
            yield first, second, counts


def fit_lookup(sample: Sample, source: int, target: int) -> tuple[Lookup, int, float, int]:
    """The lookup that most rows keep; how many break it, how many would by chance, and how many could."""
    cells = sample.rows[:, [source, target]]
    first, second = cells[~np.isnan(cells).any(1)].astype(np.int64).T
    keys, counts = np.unique(first * PAIR_BASE + second, return_counts=True)
    order = descending_order(counts)
    labels, best = np.unique(keys[order] // PAIR_BASE, return_index=True)
    usual, n_usual, n_all = keys[order][best] % PAIR_BASE, counts[order][best], np.bincount(first)[labels]
    table = np.full(labels.max(initial=0) + 1, np.nan)
    table[labels] = np.where(n_usual > _MAJORITY * n_all, usual, np.nan)
    # A label's first row cannot disagree with itself.
    n_broken, n_rows = int((n_all - n_usual).sum()), int((n_all - 1).sum())
    n_expected = float((n_all - 1) @ (1 - np.bincount(second)[usual] / max(len(second), 1)))
    return Lookup((source, target), table, slip_rate=n_broken / max(len(first), 1)), n_broken, n_expected, n_rows


def _find_exclusions(first: _Ranked, second: _Ranked, counts: Ints, n_candidates: float) -> list[Pairing]:
    """The rule that bars the empty cells of a contingency table which chance would have filled, if there are any."""
    n_rows = counts.sum()
    expected = np.outer(counts.sum(1), counts.sum(0) / n_rows)[:_MOST_COMMON, :_MOST_COMMON]
    counts = counts[:_MOST_COMMON, :_MOST_COMMON]
    rows, columns = np.nonzero(
        (counts <= _MOST_OF_EXPECTED * expected) & (expected > evidence_needed(n_candidates) / 2)
    )
    if not len(rows):
        return []
    is_kept = is_convincing(counts[rows, columns], expected[rows, columns], n_rows, n_candidates)
    rows, columns = rows[is_kept], columns[is_kept]
    pairs = np.sort(first.codes[rows].astype(np.int64) * PAIR_BASE + second.codes[columns])
    rate = float(counts[rows, columns].sum() / n_rows)
    return [Exclusion((first.position, second.position), pairs, slip_rate=rate)] if len(pairs) else []
