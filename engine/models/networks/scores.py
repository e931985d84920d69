"""How much each edge would improve a network's BIC."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.data import as_floats, bounds_of
from bayesloom.engine.models.networks import score_kernels
from bayesloom.engine.models.stack import moments

Parents = frozenset[int]
_MOST_COUNTS = 1 << 24
# A number has a regression for each combination of its label parents.
_MOST_REGRESSIONS = 64
_ROWS_PER_PARAMETER = 3


class Scorer:
    """Each edge is judged on the rows where the child, its parents and the candidate are all present."""

    def __init__(
        self, rows: Floats, weights: Floats, sizes: list[int], penalty: float | None, check: Callable[[], None]
    ) -> None:
        """`sizes` counts each column's labels, and is 0 for a number. `penalty` is the cost of a parameter.

        `check` is called often, and may raise to end a long search.
        """
        self._check = check
        self.sizes, self._weights, self._penalty = np.array(sizes), as_floats(weights), penalty
        self._firsts = bounds_of(self.sizes + 1)
        self._codes = np.fmin(rows * (self.sizes > 0), self.sizes).astype(np.uint32, order="C")
        self._slots = self._codes + self._firsts[:-1].astype(np.uint32)
        if 0 in sizes:
            columns = moments(rows, weights)
            self._values = as_floats((rows - columns.mean) / np.sqrt(columns.variance + columns.variance_floor()))
        self._known: dict[tuple[int, Parents], tuple[Floats, Floats]] = {}

    def _cells(self, columns: list[int]) -> Any:
        cells = np.empty(len(self._codes), np.intp)
        score_kernels.cell_positions(self._codes, np.array(columns, np.intp), self.sizes, cells)
        return cells

    def _measure(self, child: int, parents: Parents) -> tuple[Floats, Floats]:
        sizes, labelled = self.sizes, sorted(parent for parent in parents if self.sizes[parent])
        n_cells = math.prod(sizes[labelled].tolist())
        gains, totals = np.full(len(sizes), -np.inf), np.ones(len(sizes))
        if sizes[child]:
            n_parameters = n_cells * (sizes[child] - 1.0) * (sizes - 1)
            if n_cells * int(sizes[child]) * int(self._firsts[-1]) <= _MOST_COUNTS:
                counts = np.zeros((n_cells * sizes[child], self._firsts[-1]))
                score_kernels.count_beside(self._slots, self._cells([*labelled, child]), self._weights, counts)
                score_kernels.label_gains(counts.reshape(n_cells, sizes[child], -1), self._firsts, sizes, gains, totals)
                # A label cannot depend on a number.
                gains[sizes == 0] = -np.inf
        else:
            columns = np.array([*sorted(parents.difference(labelled)), child, child])
            n_parameters = n_cells * np.where(sizes == 0, 1.0, (sizes - 1) * len(columns))
            candidates = np.flatnonzero(n_cells * sizes <= _MOST_REGRESSIONS)
            products = np.empty((n_cells * (max(sizes[candidates].max(), 1) + 1), len(columns) + 1, len(columns) + 1))
            cells = self._cells(labelled)
            score_kernels.number_gains(
                *(self._values, self._codes, sizes, columns, cells, n_cells, self._weights, candidates),
                *(np.empty_like(cells), np.empty(len(columns) + 1), products, gains, totals),
            )
            # A regression with few rows for each coefficient would fit them by chance.
            gains[totals < _ROWS_PER_PARAMETER * (n_cells * len(columns) + n_parameters)] = -np.inf
        gains[[child, *parents]] = -np.inf
        if self._penalty is None:
            # Among many columns, the best by chance gains about the log of their number.
            costs = np.maximum(np.log(np.maximum(totals, 3)) / 2 * n_parameters, np.log(len(sizes)))
        else:
            costs = self._penalty * n_parameters
        return gains - costs, gains / np.maximum(totals, 1e-300)

    def _lookup(self, child: int, parents: Parents) -> tuple[Floats, Floats]:
        if (child, parents) not in self._known:
            self._check()
            self._known[child, parents] = self._measure(child, parents)
        return self._known[child, parents]

    def gains(self, child: int, parents: Parents) -> Floats:
        """What adding each column to the parents adds to the penalized log-likelihood; -inf where it cannot be."""
        return self._lookup(child, parents)[0]

    def information(self, child: int, parents: Parents) -> Floats:
        """The child's mutual information with each column given the parents, in nats."""
        return self._lookup(child, parents)[1]

    def could_pay(self, child: int, parents: Parents) -> bool:
        """Whether these parents cost less than even a perfect prediction of a label would gain."""
        size, weight = int(self.sizes[child]), self._weights.sum()
        penalty = np.log(max(weight, 3)) / 2 if self._penalty is None else self._penalty
        n_parameters = (math.prod(self.sizes[list(parents)].tolist()) - 1) * (size - 1)
        return not size or bool(penalty * n_parameters < weight * np.log(size))
