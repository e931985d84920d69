"""Cheap statistics of which columns go together. They only choose what the search tries; fits decide."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.crosscat.sampler.cells import Cells

_MOST_BINS = 6
# Multiply-adds allowed for the pairs, and again for the triples.
_WORK = 1e9
_MOST_TRIPLED_COLUMNS = 400
_TRIPLE_WEIGHT = 0.02
# Scales how often chance alone shows a link.
_FALSE_ALARM = 0.5


@dataclass(frozen=True, eq=False)
class Affinity:
    # (n_variables, n_variables): mutual information in nats where it is significant, and 0 elsewhere.
    pairs: Floats
    # (n, 3): columns that interact three ways, as in an exclusive or; the strongest first.
    triples: Ints
    # How many rows they were measured on.
    n_rows: int

    @cached_property
    def links(self) -> Floats:
        """`pairs`, with a token weight between the members of each triple."""
        links = np.zeros_like(self.pairs)
        links[self.triples, np.roll(self.triples, 1, axis=1)] = _TRIPLE_WEIGHT
        return np.asarray(self.pairs + links + links.T)

    @classmethod
    def measure(cls, cells: Cells, rng: np.random.Generator) -> Self:
        n_rows = int(np.clip(_WORK / (_MOST_BINS * cells.n_variables) ** 2, 1000, 20_000))
        rows = np.sort(rng.choice(cells.n_rows, min(n_rows, cells.n_rows), replace=False))
        bins = np.array([_binned(cells, variable, rows) for variable in range(cells.n_variables)])
        # Wide tables are held to nearly the standard of narrow ones: the fits weed out what gets through.
        level = _FALSE_ALARM / max(cells.n_variables, 10) ** 1.5
        pairs = _binned_information(bins, level)
        numbers = np.ix_(*[np.flatnonzero(cells.point_slot >= 0)] * 2)
        pairs[numbers] = np.maximum(pairs[numbers], _rank_information(cells.points[rows], level / 10))
        np.fill_diagonal(pairs, 0)
        return cls(pairs, _interacting_triples(bins, pairs), len(rows))


def _binned(cells: Cells, variable: int, rows: Ints) -> Ints:
    """Small whole numbers for a column's quantiles or its most common symbols; -1 for a blank."""
    n_bins = int(np.clip(np.sqrt(len(rows) / 10), 2, _MOST_BINS))
    codes = np.full(len(rows), -1)
    if (slot := cells.symbol_slot[variable]) >= 0:
        codes[:] = cells.symbols[rows, slot]
    if (slot := cells.point_slot[variable]) >= 0:
        points = cells.points[rows, slot]
        present = np.flatnonzero(~np.isnan(points))
        quantiles = np.arange(len(present)) * n_bins // max(len(present), 1)
        codes[present[np.argsort(points[present])]] = cells.codings[variable].rest + quantiles
    counts = np.bincount(codes + 1)[1:]
    if len(counts) <= _MOST_BINS:
        return codes
    # The rarer symbols are dealt round the bins, which keeps more than lumping them together does.
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.take(np.append(ranks % _MOST_BINS, -1), codes)


def _rank_information(points: Singles, level: float) -> Floats:
    """From rank correlations, which need far fewer rows than a table of bins does."""
    present = 1.0 * ~np.isnan(points)
    ranks = np.argsort(np.argsort(points, axis=0), axis=0) / len(points) * present
    counts, sums = present.T @ present, ranks.T @ present
    spreads = counts * ((ranks * ranks).T @ present) - sums**2
    explained = (counts * (ranks.T @ ranks) - sums * sums.T) ** 2 / np.maximum(spreads * spreads.T, 1e-30)
    statistic = -np.maximum(counts - 4, 0) * np.log1p(-np.minimum(explained, 0.999))
    return np.asarray(np.where(statistic > special.chdtri(1, level), statistic - 1, 0) / (2 * len(points)))


def _binned_information(bins: Ints, level: float) -> Floats:
    n_variables, n_rows = bins.shape
    indicators = (bins[:, None, :] == np.arange(_MOST_BINS)[:, None]).reshape(-1, n_rows).astype(np.float32)
    information = np.zeros((n_variables, n_variables))
    for start in range(0, n_variables, 64):
        joint = indicators[start * _MOST_BINS : (start + 64) * _MOST_BINS] @ indicators.T
        joint = joint.reshape(-1, _MOST_BINS, n_variables, _MOST_BINS)
        left, right = joint.sum(3, keepdims=True), joint.sum(1, keepdims=True)
        shared = np.maximum(left.sum(1, keepdims=True), 1)
        ratios = np.maximum(joint, 1) * shared / np.maximum(left * right, 1)
        statistic = 2 * (joint * np.log(ratios)).sum((1, 3), dtype=np.float64)
        dof = np.maximum(((left > 0).sum((1, 3)) - 1) * ((right > 0).sum((1, 3)) - 1), 1)
        thresholds = special.chdtri(np.arange(1, _MOST_BINS**2), level)
        information[start : start + 64] = np.where(statistic > thresholds[dof - 1], statistic - dof, 0) / (2 * n_rows)
    return np.minimum(information, information.T)


def _interacting_triples(bins: Ints, pairs: Floats) -> Ints:
    """Test the third moment of two-way splits, among the columns that pairs explain least."""
    chosen = np.sort(np.argsort(pairs.max(1), kind="stable")[:_MOST_TRIPLED_COLUMNS])
    if len(chosen) < 3:
        return np.empty((0, 3), np.intp)
    bins = bins[chosen, : max(int(6 * _WORK / len(chosen) ** 3), 300)]
    n_rows = bins.shape[1]
    signs = np.zeros(bins.shape, np.float32)
    for column, codes in zip(signs, bins, strict=True):
        shares = np.cumsum(np.bincount(codes + 1, minlength=2)[1:]) / max((codes >= 0).sum(), 1)
        cut = np.abs(shares - 0.5).argmin()
        # A lopsided split has too heavy a tail for a normal test.
        if 0.15 < shares[cut] < 0.85:
            column[:] = ((codes <= cut) - shares[cut]) * (codes >= 0) / np.sqrt(shares[cut] * (1 - shares[cut]))
    threshold = -special.ndtri(_FALSE_ALARM / 20 / special.comb(len(chosen), 3)) * np.sqrt(n_rows)
    found = []
    for first in range(len(chosen) - 2):
        later = signs[first + 1 :]
        moments = np.triu(np.abs((later * signs[first]) @ later.T), 1)
        for second, third in np.argwhere(moments > threshold):
            found.append((-moments[second, third], first, first + 1 + second, first + 1 + third))
    triples = chosen[np.array([triple[1:] for triple in sorted(found)], np.intp).reshape(-1, 3)]
    n_links = (pairs[triples, np.roll(triples, 1, axis=1)] > 0).sum(1)
    return np.asarray(triples[n_links < 2][: len(chosen)])
