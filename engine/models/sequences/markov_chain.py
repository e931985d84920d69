"""Markov chains of any order, over labels."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.drawing import draw_from_rows
from bayesloom.engine.models.core.likelihoods import log, require_possible
from bayesloom.engine.models.core.summaries import Summary
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Sequences, TrainingInputs, bounds_from_lengths
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.tables import (
    UNSEEN_PROBABILITY,
    ConditionalCategorical,
    ProbabilityTable,
    cell_indices,
    count_cells,
)
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.trellis import Trellis, edge_frame

_MOST_HISTORIES = 4096


class MarkovChain(Model):
    """Sequences of labels, in which each depends on the `k` before it.

    Parameters
    ----------
    distributions : list, optional
        k + 1 tables: a `Categorical` for the first label, a `ConditionalCategorical` for the second given the first,
        and so on up to that of every later label given k. Leave them out to learn them. They are kept as an attribute.
    k : int, default 1
        The order of a chain that is to be learned.
    pseudocount : float, default 0
        Added to each count of such a chain in training.
    """

    takes_sequences = True
    width = 1

    def __init__(self, distributions: Any = None, k: int | None = None, pseudocount: float = 0.0) -> None:
        if isinstance(distributions, int) and k is None:
            distributions, k = None, distributions
        if distributions is None:
            k = checks.whole_number("k", 1 if k is None else k, 0)
            distributions = [
                ConditionalCategorical(labels=[[]] * (n + 1), pseudocount=pseudocount) for n in range(k + 1)
            ]
        self.distributions: list[ProbabilityTable] = list(distributions)
        is_table = [isinstance(table, ProbabilityTable) and table._is_conditional for table in self.distributions]
        if is_table and is_table[0]:
            self.distributions[0]._init_columns([True])
        if not is_table or not all(is_table) or [t.width for t in self.parts] != list(range(1, len(is_table) + 1)):
            raise Error("distributions must be a Categorical, then ConditionalCategoricals of 2, 3, ... columns.")

    @classmethod
    def from_samples(cls, X: Any, k: int = 1, weights: Any = None, pseudocount: float = 0.0, **options: Any) -> Self:
        """Make a chain and fit it by counting. Windows of labels that have a blank are left out.

        Parameters
        ----------
        X : sequence, list of sequences, or an iterable of batches
            The training data.
        k : int, default 1
            How many earlier labels each depends on.
        weights : array of shape (n_sequences,), optional
            How many copies each sequence counts for.
        pseudocount : float, default 0
            Added to each count.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        MarkovChain
            A new, fitted one.
        """
        return cls(k=k, pseudocount=pseudocount)._fit_inputs(TrainingInputs(X, weights), options)

    @property
    def k(self) -> int:
        """The chain's order: how many earlier labels each depends on."""
        return len(self.distributions) - 1

    @property
    def labels(self) -> list[Any]:
        """The labels, in the order of `predict_proba`."""
        return list(dict.fromkeys(label for table in self.distributions for axis in table.axes for label in axis))

    @property
    def parts(self) -> Sequence[Model]:
        return self.distributions

    def _constructor_arguments(self) -> dict[str, Any]:
        return {"distributions": self.distributions}

    def column_labels(self) -> ColumnLabels:
        return [self.labels]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        for order, table in enumerate(self.distributions):
            table.set_column_labels(labels * (order + 1))

    def _windows(self, data: Sequences) -> list[tuple[Any, Floats]]:
        """For each table, the steps that it predicts, and those with the labels before them."""
        depths = np.minimum(np.arange(len(data.rows)) - np.repeat(data.bounds[:-1], data.lengths), self.k)
        each = (np.flatnonzero(depths == order) for order in range(self.k + 1))
        return [(steps, data.rows[:, 0][steps + np.arange(-order, 1)[:, None]].T) for order, steps in enumerate(each)]

    def statistics(self, data: Sequences, weights: Floats) -> Summary:
        # Windows with a blank are left out.
        weights = np.repeat(weights, data.lengths)
        pairs = zip(self.distributions, self._windows(data), strict=True)
        return [count_cells(windows, weights[steps], table.shape) for table, (steps, windows) in pairs]

    def update(self, summary: Summary) -> None:
        for table, counts in zip(self.distributions, summary, strict=True):
            if not table.frozen:
                ProbabilityTable.update(table, counts)

    def log_density(self, data: Sequences) -> Floats:
        logs = np.empty(len(data.rows))
        for table, (steps, windows) in zip(self.distributions, self._windows(data), strict=True):
            logs[steps] = log(np.append(table.probabilities, UNSEEN_PROBABILITY))[cell_indices(windows, table.shape)]
        totals = np.add.reduceat(logs, data.bounds[:-1])
        if len(with_blanks := np.flatnonzero(np.logical_or.reduceat(np.isnan(data.rows[:, 0]), data.bounds[:-1]))):
            trellis, part = self._get_trellis(), data[with_blanks]
            totals[with_blanks] = trellis.forward(self._log_emissions(part, trellis), part.bounds).totals
        return np.asarray(totals)

    def _get_trellis(self) -> Trellis:
        """The same chain as a hidden one, for summing out blanks. A state is the last k labels, or all so far."""
        size, depth = len(self.labels), max(self.k, 1)
        firsts = bounds_from_lengths([size**order for order in range(1, depth + 1)])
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

    def _log_emissions(self, data: Sequences, trellis: Trellis) -> Floats:
        size, logs = len(self.labels), np.full((len(data.rows), trellis.stride), -np.inf)
        fits = np.isnan(data.rows) | (data.rows == np.arange(trellis.count) % size)
        logs[:, : trellis.count] = log(np.where(data.rows >= size, UNSEEN_PROBABILITY, fits))
        return logs

    def _next_label_probabilities(self, data: Sequences) -> Floats:
        size = len(self.labels)
        if np.isnan(data.rows).any():
            trellis = self._get_trellis()
            passed = trellis.forward(self._log_emissions(data, trellis), data.bounds)
            require_possible(passed.totals)
            ahead = passed.filtered[data.bounds[1:] - 1, : trellis.count] @ trellis.transitions
            masses = ahead.reshape(len(data), -1, size).sum(1)
            return np.asarray(masses / masses.sum(1, keepdims=True))
        histories = (steps[max(len(steps) - self.k, 0) :] for steps in data.split(data.rows[:, 0].astype(np.intp)))
        return np.array([self.distributions[len(history)].probabilities[tuple(history)] for history in histories])

    def predict_proba(self, X: Any) -> Floats:
        """Compute each label's probability of coming next.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.

        Returns
        -------
        numpy.ndarray of shape (n_labels,) or (n_sequences, n_labels)
            In the order of `labels`.
        """
        masses = self.evaluate(self._next_label_probabilities, self.encode(X, "error"))
        return np.asarray(masses[0] if self._is_one_sequence(X) else masses)

    def predict_log_proba(self, X: Any) -> Floats:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.

        Returns
        -------
        numpy.ndarray of shape (n_labels,) or (n_sequences, n_labels)
            In the order of `labels`.
        """
        return log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        """Predict the most probable next label.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.

        Returns
        -------
        label or numpy.ndarray
            One label for each sequence.
        """
        return label_array(self.labels)[self.predict_proba(X).argmax(-1)]

    def sample(self, n: int = 1, length: int | None = None, *, random_state: Any = None) -> Any:  # type: ignore[override]
        """Draw new sequences.

        Parameters
        ----------
        n : int, default 1
            How many.
        length : int
            The steps in each. It must be given, since a chain has no end.
        random_state : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        list
            The sequences.
        """
        self.require_fitted()
        self.set_column_labels(self.column_labels())
        n, length, rng = (
            checks.whole_number("n", n, 0),
            checks.whole_number("length", length),
            checks.random_generator(random_state),
        )
        size = len(self.labels)
        if size ** max(self.k, 1) <= 256:
            codes = np.array(self._get_trellis().draw_paths(n, length, rng)) % size
        else:
            codes = np.empty((n, length), np.intp)
            for step in range(length):
                history = codes[:, max(step - self.k, 0) : step]
                masses = self.distributions[history.shape[1]].probabilities[tuple(history.T)]
                codes[:, step] = draw_from_rows(np.broadcast_to(masses, (n, size)), rng)
        return self.decode(Sequences(codes.reshape(-1, 1), np.arange(n + 1) * length))

    def draw(self, n: int, rng: np.random.Generator) -> Sequences:
        raise Error("A Markov chain has no end state, so only its own sample method, given a length, can draw from it.")

    def edges(self) -> pd.DataFrame:
        """List the transitions, as `transition_chart` takes them.

        Returns
        -------
        pandas.DataFrame
            The `source`, `target` and `probability` of each whose probability is above 1e-9. Unless k is 1, a source
            is a tuple of k labels.
        """
        self.require_fitted()
        self.set_column_labels(self.column_labels())
        labels = self.labels
        sources = labels if self.k == 1 else list(product(labels, repeat=self.k))
        return edge_frame(self.distributions[-1].probabilities.reshape(-1, len(labels)), sources, labels)
