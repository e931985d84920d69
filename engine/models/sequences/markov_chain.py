"""Markov chains of any order, over labels."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.stack import draw_indices, log, require_possible
from bayesloom.engine.models.core.summaries import Summary
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Inputs, Sequences, bounds_of
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.models.distributions.tables import (
    UNSEEN,
    ConditionalCategorical,
    Table,
    cell_indices,
    count_cells,
)
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.trellis import Trellis, edge_frame

_MOST_HISTORIES = 4096


class MarkovChain(Model):
    """Each label depends on the `k` before it.

    `distributions` holds k + 1 tables: the first label's, the second's given the first, and so on
    up to that of every later label given k.
    """

    takes_sequences = True
    width = 1

    def __init__(self, distributions: Any = None, k: int | None = None, pseudocount: float = 0.0) -> None:
        if isinstance(distributions, int) and k is None:
            distributions, k = None, distributions
        if distributions is None:
            k = checks.whole("k", 1 if k is None else k, 0)
            distributions = [
                ConditionalCategorical(labels=[[]] * (n + 1), pseudocount=pseudocount) for n in range(k + 1)
            ]
        self.distributions: list[Table] = list(distributions)
        is_table = [isinstance(table, Table) and table.is_conditional for table in self.distributions]
        if is_table and is_table[0]:
            self.distributions[0].allocate([True])
        if not is_table or not all(is_table) or [t.width for t in self.parts] != list(range(1, len(is_table) + 1)):
            raise Error("distributions must be a Categorical, then ConditionalCategoricals of 2, 3, ... columns.")

    @classmethod
    def from_samples(cls, X: Any, k: int = 1, weights: Any = None, pseudocount: float = 0.0, **options: Any) -> Self:
        return cls(k=k, pseudocount=pseudocount).fit_to(Inputs(X, weights), options)

    @property
    def k(self) -> int:
        return len(self.distributions) - 1

    @property
    def labels(self) -> list[Any]:
        return list(dict.fromkeys(label for table in self.distributions for axis in table.axes for label in axis))

    @property
    def parts(self) -> Sequence[Model]:
        return self.distributions

    def arguments(self) -> dict[str, Any]:
        return {"distributions": self.distributions}

    def column_labels(self) -> Labels:
        return [self.labels]

    def adopt(self, labels: Labels) -> None:
        for order, table in enumerate(self.distributions):
            table.adopt(labels * (order + 1))

    def _windows(self, data: Sequences) -> list[tuple[Any, Floats]]:
        """For each table, the steps that it predicts, and those with the labels before them."""
        depths = np.minimum(np.arange(len(data.rows)) - np.repeat(data.bounds[:-1], data.lengths), self.k)
        each = (np.flatnonzero(depths == order) for order in range(self.k + 1))
        return [(steps, data.rows[:, 0][steps + np.arange(-order, 1)[:, None]].T) for order, steps in enumerate(each)]

    def statistics(self, data: Sequences, weights: Floats) -> Summary:
        """Windows with a blank are left out."""
        weights = np.repeat(weights, data.lengths)
        pairs = zip(self.distributions, self._windows(data), strict=True)
        return [count_cells(windows, weights[steps], table.shape) for table, (steps, windows) in pairs]

    def update(self, summary: Summary) -> None:
        for table, counts in zip(self.distributions, summary, strict=True):
            if not table.frozen:
                Table.update(table, counts)

    def log_density(self, data: Sequences) -> Floats:
        logs = np.empty(len(data.rows))
        for table, (steps, windows) in zip(self.distributions, self._windows(data), strict=True):
            logs[steps] = log(np.append(table.probabilities, UNSEEN))[cell_indices(windows, table.shape)]
        totals = np.add.reduceat(logs, data.bounds[:-1])
        if len(gappy := np.flatnonzero(np.logical_or.reduceat(np.isnan(data.rows[:, 0]), data.bounds[:-1]))):
            trellis, part = self.trellis(), data[gappy]
            totals[gappy] = trellis.forward(self.emissions(part, trellis), part.bounds).totals
        return np.asarray(totals)

    def trellis(self) -> Trellis:
        """The same chain as a hidden one, for summing out blanks. A state is the last k labels, or all so far."""
        size, depth = len(self.labels), max(self.k, 1)
        firsts = bounds_of([size**order for order in range(1, depth + 1)])
        if firsts[-1] > _MOST_HISTORIES:
            raise Error(f"Blanks in X cannot be summed out: the chain has more than {_MOST_HISTORIES:,} histories.")
        starts, transitions = np.zeros(firsts[-1]), np.zeros((firsts[-1], firsts[-1]))
        starts[:size] = self.distributions[0].probabilities
        for order in range(1, depth + 1):
            histories, reach = np.arange(size**order)[:, None], min(order + 1, depth)
            targets = firsts[reach - 1] + (histories * size + np.arange(size)) % size**reach
            table = self.distributions[min(order, self.k)].probabilities
            transitions[firsts[order - 1] + histories, targets] = table.reshape(-1, size)
        return Trellis(starts, transitions)

    def emissions(self, data: Sequences, trellis: Trellis) -> Floats:
        size, logs = len(self.labels), np.full((len(data.rows), trellis.stride), -np.inf)
        fits = np.isnan(data.rows) | (data.rows == np.arange(trellis.count) % size)
        logs[:, : trellis.count] = log(np.where(data.rows >= size, UNSEEN, fits))
        return logs

    def _next(self, data: Sequences) -> Floats:
        size = len(self.labels)
        if np.isnan(data.rows).any():
            trellis = self.trellis()
            passed = trellis.forward(self.emissions(data, trellis), data.bounds)
            require_possible(passed.totals)
            ahead = passed.filtered[data.bounds[1:] - 1, : trellis.count] @ trellis.transitions
            masses = ahead.reshape(len(data), -1, size).sum(1)
            return np.asarray(masses / masses.sum(1, keepdims=True))
        histories = (steps[max(len(steps) - self.k, 0) :] for steps in data.split(data.rows[:, 0].astype(np.intp)))
        return np.array([self.distributions[len(history)].probabilities[tuple(history)] for history in histories])

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `labels` coming next, for one sequence or for each of several."""
        masses = self.evaluate(self._next, self.encode(X, "error"))
        return np.asarray(masses[0] if self.is_one(X) else masses)

    def predict_log_proba(self, X: Any) -> Floats:
        return log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        """The most probable next label."""
        return label_array(self.labels)[self.predict_proba(X).argmax(-1)]

    def sample(self, n: int = 1, length: int | None = None, *, random_state: Any = None) -> Any:  # type: ignore[override]
        """A list of n sequences."""
        self.require_fitted()
        self.adopt(self.column_labels())
        n, length, rng = checks.whole("n", n, 0), checks.whole("length", length), checks.generator(random_state)
        size = len(self.labels)
        if size ** max(self.k, 1) <= 256:
            codes = np.array(self.trellis().walks(n, length, rng)) % size
        else:
            codes = np.empty((n, length), np.intp)
            for step in range(length):
                history = codes[:, max(step - self.k, 0) : step]
                masses = self.distributions[history.shape[1]].probabilities[tuple(history.T)]
                codes[:, step] = draw_indices(np.broadcast_to(masses, (n, size)), rng)
        return self.decode(Sequences(codes.reshape(-1, 1), np.arange(n + 1) * length))

    def draw(self, n: int, rng: np.random.Generator) -> Sequences:
        raise Error("A Markov chain has no end state, so only its own sample method, given a length, can draw from it.")

    def edges(self) -> pd.DataFrame:
        """`source, target, probability`, where the source is a tuple of k labels if k is not 1."""
        self.require_fitted()
        self.adopt(self.column_labels())
        labels = self.labels
        sources = labels if self.k == 1 else list(product(labels, repeat=self.k))
        return edge_frame(self.distributions[-1].probabilities.reshape(-1, len(labels)), sources, labels)
