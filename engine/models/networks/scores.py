"""How much each edge would improve a network's BIC."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.data.batches import as_floats, bounds_from_lengths
from bayesloom.engine.models.networks import score_kernels

Parents = frozenset[int]
_MOST_COUNTS = 2.0**21
# Parents may not leave a child with less than this share of its rows to learn from.
_LEAST_OVERLAP = 0.25
# A number has a regression for each combination of its label parents.
_MOST_REGRESSIONS = 64
_ROWS_PER_PARAMETER = 3


class EdgeScorer:
    """Scores candidate edges, each on the rows where the child, its parents and the candidate are all present."""

    def __init__(
        self, rows: Floats, weights: Floats, sizes: list[int], penalty: float | None, check: Callable[[], object]
    ) -> None:
        """`sizes` counts each column's labels, and is 0 for a number. `penalty` is the cost of a parameter.

        `check` is called often, and may raise to end a long search.
        """
        self.sizes, self._counts, self._weights, self._check = np.array(sizes), sizes, as_floats(weights), check
        self._penalty = math.nan if penalty is None else penalty
        # The gain and the rows of a column that cannot be a parent.
        self._unmeasured = np.array([[-np.inf], [1.0]]).repeat(len(sizes), 1)
        # A blank's code is the column's size.
        self._codes = np.fmin(rows * (self.sizes > 0), self.sizes).astype(np.min_scalar_type(max(sizes)), order="C")
        self._firsts = bounds_from_lengths(self.sizes + 1).astype(np.uint32)
        self._usual = np.array([np.bincount(column).argmax() for column in self._codes[:500].T])
        self._bounds, self._slots = np.zeros(len(rows) + 1, np.intp), np.empty(rows.size + 1, np.uint32)
        score_kernels.list_unusual(self._codes, self._usual, self._firsts, self._bounds, self._slots)
        self._present = np.einsum("i,ij->j", weights, ~np.isnan(rows))
        if 0 in sizes:
            columns = moments(rows, weights)
            self._values = as_floats((rows - columns.mean) / np.sqrt(columns.variance + columns.variance_floor()))
        self._known: dict[tuple[int, Parents, int | None], tuple[Floats, Floats]] = {}

    def _cells(self, columns: list[int]) -> Any:
        cells, axes = np.empty(len(self._codes), np.intp), np.array(columns, np.intp)
        kernels.find_cells(self._codes, axes, self.sizes[axes], cells)
        return cells

    def _measure_label(self, child: int, parents: list[int], is_asked: Bools, gains: Floats, totals: Floats) -> Floats:
        sizes, n_cells = self.sizes, math.prod([self._counts[parent] for parent in parents])
        size, n_parameters, room = self._counts[child], np.empty(len(sizes)), np.empty(len(sizes), np.uint32)
        n_candidates = score_kernels.label_candidates(
            sizes, is_asked, float(n_cells), size, self._present[child], self._penalty, _MOST_COUNTS, n_parameters, room
        )
        if n_candidates:
            candidates = room[:n_candidates]
            counts, firsts = self._count(self._cells([*parents, child]), n_cells * size, candidates)
            score_kernels.label_gains(counts.reshape(n_cells, size, -1), candidates, firsts, sizes, gains, totals)
        return n_parameters

    def _count(self, cells: Ints, n_cells: int, candidates: Ints) -> tuple[Floats, Ints]:
        """counts[cell, slot], and where each candidate's slots start."""
        if 2 * len(candidates) < len(self.sizes) or n_cells * int(self._firsts[-1]) > len(cells):
            firsts = bounds_from_lengths(self.sizes[candidates] + 1).astype(np.uint32)
            counts = np.zeros((n_cells, firsts[-1]))
            score_kernels.count_beside(self._codes, cells, self._weights, candidates, firsts, counts)
            return counts, firsts
        # Most cells hold their column's usual code, whose count is what the others leave.
        counts = np.zeros((n_cells, self._firsts[-1] + 1))
        score_kernels.count_unusual(self._bounds, self._slots, cells, self._weights, counts)
        score_kernels.add_usual(counts, self._firsts, self._usual)
        return counts, self._firsts.take(candidates)

    def _measure_number(self, child: int, parents: list[int], is_asked: Bools, gains: Floats, totals: Floats) -> Floats:
        sizes, labelled = self.sizes, [parent for parent in parents if self.sizes[parent]]
        n_cells, cells = math.prod(sizes[labelled].tolist()), self._cells(labelled)
        columns = np.array([*(parent for parent in parents if not sizes[parent]), child, child])
        n_parameters: Floats = n_cells * np.where(sizes == 0, 1.0, (sizes - 1) * len(columns))
        candidates = np.flatnonzero(is_asked & (n_cells * sizes <= _MOST_REGRESSIONS))
        products = np.empty((n_cells * (sizes[candidates].max(initial=1) + 1), len(columns) + 1, len(columns) + 1))
        score_kernels.number_gains(
            *(self._values, self._codes, sizes, columns, cells, n_cells, self._weights, candidates),
            *(np.empty_like(cells), np.empty(len(columns) + 1), products, gains, totals),
        )
        # A regression with few rows for each coefficient would fit them by chance.
        gains[totals < _ROWS_PER_PARAMETER * (n_cells * len(columns) + n_parameters)] = -np.inf
        return n_parameters

    def _lookup(self, child: int, parents: Parents, only: int | None = None) -> tuple[Floats, Floats]:
        key = child, parents, None if (child, parents, None) in self._known else only
        if key not in self._known:
            self._check()
            count = len(self.sizes)
            (gains, totals), is_asked = self._unmeasured.copy(), np.zeros(count, bool)
            is_asked[slice(None) if only is None else only] = True
            for column in (child, *parents):
                is_asked[column] = False
            measure = self._measure_label if self._counts[child] else self._measure_number
            n_parameters = measure(child, sorted(parents), is_asked, gains, totals)
            score_kernels.subtract_penalties(
                gains, totals, n_parameters, self._penalty, _LEAST_OVERLAP * self._present[child]
            )
            self._known[key] = gains, totals
        return self._known[key]

    def parent_gain(self, child: int, parents: Parents, parent: int) -> tuple[float, float]:
        """The gain and the information that one of the parents adds to the others."""
        gains, information = self._lookup(child, parents - {parent}, parent)
        return float(gains[parent]), float(information[parent])

    def gains(self, child: int, parents: Parents) -> Floats:
        """What adding each column to the parents adds to the penalized log-likelihood; -inf where it cannot be."""
        return self._lookup(child, parents)[0]

    def information(self, child: int, parents: Parents) -> Floats:
        """The child's mutual information with each column given the parents, in nats."""
        return self._lookup(child, parents)[1]
