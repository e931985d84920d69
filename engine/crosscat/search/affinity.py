"""Cheap statistics of which columns go together. They only choose what the search tries; fits decide."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.cells import PackedCells


@dataclass(frozen=True, eq=False)
class Affinity:
    # (n_variables, n_variables): mutual information in nats where it is significant, and 0 elsewhere.
    pairs: Floats
    # (n, 3): columns that interact three ways, as in an exclusive or; the strongest first.
    triples: Ints
    # How many rows they were measured on.
    n_rows: int

    @cached_property
    def graph(self) -> Floats:
        """`pairs`, with a token weight between the members of each triple."""
        tokens = np.zeros_like(self.pairs)
        tokens[self.triples, np.roll(self.triples, 1, axis=1)] = tuning.TRIPLE_NATS
        return np.asarray(self.pairs + tokens + tokens.T)

    @classmethod
    def measure(cls, cells: PackedCells, rng: np.random.Generator) -> Self:
        """Test each pair of columns, and some triples, on a sample of the rows."""
        affordable = tuning.AFFINITY_WORK / (tuning.AFFINITY_BINS * cells.n_variables) ** 2
        n_rows = int(np.clip(affordable, tuning.FEWEST_AFFINITY_ROWS, tuning.MOST_AFFINITY_ROWS))
        rows = np.sort(rng.choice(cells.n_rows, min(n_rows, cells.n_rows), replace=False))
        bins = np.array([_bin_column(cells, variable, rows) for variable in range(cells.n_variables)])
        # Wide tables are held to nearly the standard of narrow ones: the fits weed out what gets through.
        level = tuning.FALSE_ALARM_RATE / max(cells.n_variables, 10) ** 1.5
        pairs = _binned_information(bins, level)
        numbers = np.ix_(*[np.flatnonzero(cells.point_slot >= 0)] * 2)
        pairs[numbers] = np.maximum(pairs[numbers], _rank_information(cells.points[rows], level / 10))
        np.fill_diagonal(pairs, 0)
        return cls(pairs, _find_triples(bins, pairs), len(rows))


def _bin_column(cells: PackedCells, variable: int, rows: Ints) -> Ints:
    """Small whole numbers for a column's quantiles or its most common symbols; -1 for a blank."""
    n_bins = int(np.clip(np.sqrt(len(rows) / 10), 2, tuning.AFFINITY_BINS))
    codes = np.full(len(rows), -1)
    if (slot := cells.symbol_slot[variable]) >= 0:
        codes[:] = cells.symbols[rows, slot]
    if (slot := cells.point_slot[variable]) >= 0:
        points = cells.points[rows, slot]
        present = np.flatnonzero(~np.isnan(points))
        quantiles = np.arange(len(present)) * n_bins // max(len(present), 1)
        codes[present[np.argsort(points[present])]] = cells.codings[variable].rest + quantiles
    counts = np.bincount(codes + 1)[1:]
    if len(counts) <= tuning.AFFINITY_BINS:
        return codes
    # The rarer symbols are dealt round the bins, which keeps more than lumping them together does.
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.take(np.append(ranks % tuning.AFFINITY_BINS, -1), codes)


def _rank_information(points: Singles, level: float) -> Floats:
    """Mutual information from rank correlations, which need far fewer rows than bins do; 0 unless significant."""
    present = 1.0 * ~np.isnan(points)
    ranks = np.argsort(np.argsort(points, axis=0), axis=0) / len(points) * present
    counts, sums = present.T @ present, ranks.T @ present
    spreads = counts * ((ranks * ranks).T @ present) - sums**2
    explained = (counts * (ranks.T @ ranks) - sums * sums.T) ** 2 / np.maximum(spreads * spreads.T, 1e-30)
    statistic = -np.maximum(counts - 4, 0) * np.log1p(-np.minimum(explained, 0.999))
    return np.asarray(np.where(statistic > special.chdtri(1, level), statistic - 1, 0) / (2 * len(points)))


def _binned_information(bins: Ints, level: float) -> Floats:
    """Mutual information from each pair's contingency table; 0 unless a G-test finds it significant."""
    (n_variables, n_rows), n_bins = bins.shape, tuning.AFFINITY_BINS
    indicators = (bins[:, None, :] == np.arange(n_bins)[:, None]).reshape(-1, n_rows).astype(np.float32)
    information = np.zeros((n_variables, n_variables))
    for start in range(0, n_variables, 64):
        joint = indicators[start * n_bins : (start + 64) * n_bins] @ indicators.T
        joint = joint.reshape(-1, n_bins, n_variables, n_bins)
        left, right = joint.sum(3, keepdims=True), joint.sum(1, keepdims=True)
        shared = np.maximum(left.sum(1, keepdims=True), 1)
        ratios = np.maximum(joint, 1) * shared / np.maximum(left * right, 1)
        statistic = 2 * (joint * np.log(ratios)).sum((1, 3), dtype=np.float64)
        dof = np.maximum(((left > 0).sum((1, 3)) - 1) * ((right > 0).sum((1, 3)) - 1), 1)
        thresholds = special.chdtri(np.arange(1, n_bins**2), level)
        information[start : start + 64] = np.where(statistic > thresholds[dof - 1], statistic - dof, 0) / (2 * n_rows)
    return np.minimum(information, information.T)


def _find_triples(bins: Ints, pairs: Floats) -> Ints:
    """Find interactions by the third moment of two-way splits, among the columns that pairs explain least."""
    chosen = np.sort(np.argsort(pairs.max(1), kind="stable")[: tuning.MOST_TRIPLED_COLUMNS])
    if len(chosen) < 3:
        return np.empty((0, 3), np.intp)
    bins = bins[chosen, : max(int(6 * tuning.AFFINITY_WORK / len(chosen) ** 3), 300)]
    n_rows = bins.shape[1]
    signs = np.zeros(bins.shape, np.float32)
    for column, codes in zip(signs, bins, strict=True):
        shares = np.cumsum(np.bincount(codes + 1, minlength=2)[1:]) / max((codes >= 0).sum(), 1)
        cut = np.abs(shares - 0.5).argmin()
        # A lopsided split has too heavy a tail for a normal test.
        if 0.15 < shares[cut] < 0.85:
            column[:] = ((codes <= cut) - shares[cut]) * (codes >= 0) / np.sqrt(shares[cut] * (1 - shares[cut]))
    threshold = -special.ndtri(tuning.FALSE_ALARM_RATE / 20 / special.comb(len(chosen), 3)) * np.sqrt(n_rows)
    found = []
    for first in range(len(chosen) - 2):
        later = signs[first + 1 :]
        moments = np.triu(np.abs((later * signs[first]) @ later.T), 1)
        for second, third in np.argwhere(moments > threshold):
            found.append((-moments[second, third], first, first + 1 + second, first + 1 + third))
    triples = chosen[np.array([triple[1:] for triple in sorted(found)], np.intp).reshape(-1, 3)]
    n_related_pairs = (pairs[triples, np.roll(triples, 1, axis=1)] > 0).sum(1)
    return np.asarray(triples[n_related_pairs < 2][: len(chosen)])
