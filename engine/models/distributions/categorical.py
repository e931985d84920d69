"""Independent columns of labels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.drawing import draw_from_vector
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Summary, add_summaries
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats, bounds_from_lengths
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.tables import UNSEEN_PROBABILITY, ProbabilityTable, estimate_probabilities
from bayesloom.engine.numerics.lanes import aligned_zeros


class Categorical(ProbabilityTable):
    """One column of labels, which may be any hashable values, or several independent ones.

    Parameters
    ----------
    probabilities : mapping, vector, or a list of either, optional
        For each column, a mapping from its labels, or a vector for its `labels`. Leave them out to learn them.
    labels : list, or a list of them for each column, optional
        By default 0, 1, ..., or those that training finds.
    pseudocount : float, default 0
        Added to each label's count in training.

    Attributes
    ----------
    probabilities : numpy.ndarray
        In the order of `labels`. For several columns it is a matrix with a row for each, padded with zeros.
    """

    _normalized_axis = -1
    _is_repeated_per_column = True

    def __init__(self, probabilities: Any = None, labels: Any = None, pseudocount: float = 0.0) -> None:
        self.pseudocount = checks.positive_number("pseudocount", pseudocount, or_zero=True)
        self.probabilities, self.axes = None, []
        if labels is None and self._is_given_by_rows(probabilities) and len(probabilities[0]) == 2:
            labels, probabilities = map(list, zip(*probabilities, strict=True))
        if probabilities is not None or labels is not None:
            columns = [_one_column(*each) for each in _by_column(probabilities, labels)]
            self.axes, self.width = [column.axes[0] for column in columns], len(columns)
            if probabilities is not None:
                self._set_column_probabilities([column.probabilities for column in columns])

    @property
    def labels(self) -> list[Any]:
        """The labels, or for several columns a list of them for each."""
        return self.axes[0] if self.width == 1 else self.axes

    @property
    def _is_conditional(self) -> bool:
        return self.width in (None, 1)

    def _column_probabilities(self, column: int) -> Any:
        """One column's probabilities, or None before training."""
        if self.width == 1 or self.probabilities is None:
            return self.probabilities
        return self.probabilities[column, : len(self.axes[column])]

    def _set_column_probabilities(self, vectors: Sequence[Floats]) -> None:
        if len(vectors) == 1:
            self.probabilities = vectors[0]
            return
        self.probabilities = np.zeros((len(vectors), max(map(len, vectors))))
        for row, vector in zip(self.probabilities, vectors, strict=True):
            row[: len(vector)] = vector

    def _constructor_arguments(self) -> dict[str, Any]:
        vectors = [self._column_probabilities(column) for column in range(len(self.axes))]
        probabilities = vectors[0] if self.width == 1 else vectors
        return {"probabilities": probabilities, "labels": self.labels, "pseudocount": self.pseudocount}

    def set_column_labels(self, labels: ColumnLabels) -> None:
        if labels == self.axes:
            return
        axes = [list(axis or ()) for axis in labels]
        if self.probabilities is not None:
            masses = [
                dict(zip(axis, self._column_probabilities(column), strict=True))
                for column, axis in enumerate(self.axes)
            ]
            self._set_column_probabilities(
                [np.array([known.get(label, 0.0) for label in axis]) for known, axis in zip(masses, axes, strict=True)]
            )
        self.axes = axes

    def log_density(self, data: Floats) -> Floats:
        return Distribution.log_density(self, data)

    def update(self, summary: Summary) -> None:
        Distribution.update(self, summary)

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        return CategoricalStack(members)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.array(
            [draw_from_vector(self._column_probabilities(column), rng, n) for column in range(len(self.axes))],
            np.float64,
        ).T

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return np.where(np.isnan(rows), self.draw(len(rows), rng), rows)

    def conditional(self, rows: Floats, column: int) -> Floats:
        return np.broadcast_to(self._column_probabilities(column), (len(rows), len(self.axes[column])))

    def _count_own_parameters(self) -> int:
        return sum(self.shape) - len(self.axes)


def _starts_with(values: Any, kinds: Any) -> bool:
    return isinstance(values, list | tuple | np.ndarray) and len(values) > 0 and isinstance(values[0], kinds)


def _by_column(probabilities: Any, labels: Any) -> list[tuple[Any, Any]]:
    """Each column's probabilities and labels. A tuple is a label, so only a list holds a column's."""
    if hasattr(probabilities, "shape"):
        probabilities = checks.finite_array("probabilities", probabilities).tolist()
    each_labels = list(labels) if _starts_with(labels, list | np.ndarray) else None
    if _starts_with(probabilities, list | tuple | np.ndarray | Mapping):
        each = list(probabilities)
    else:
        each = [probabilities] * len(each_labels or [labels])
    if each_labels and len(each_labels) != len(each):
        raise Error(f"labels lists {len(each_labels)} columns, but probabilities has {len(each)}.")
    return list(zip(each, each_labels or [labels] * len(each), strict=True))


def _one_column(probabilities: Any, labels: Any, /) -> ProbabilityTable:
    if isinstance(probabilities, Mapping):
        probabilities, labels = list(probabilities.values()), list(probabilities)
    if labels is None:
        labels = range(len(checks.finite_array("probabilities", probabilities, 1)))
    return ProbabilityTable(probabilities, [labels])


class CategoricalStack(Stack[Categorical]):
    """Its summaries list the counts of each column, shaped (n_members, n_labels)."""

    def _columns(self) -> "LabelColumns":
        return LabelColumns([(self, range(len(self.members[0].axes)))])

    def add_scores(self, data: Floats, scores: Floats) -> None:
        self._columns().add_scores(data, scores)

    def statistics(self, data: Floats, shares: Floats) -> Summary:
        return self._columns().statistics(data, shares)[0]

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Summary:
        return self._columns().labelled_statistics(data, labels, weights)[0]

    def update(self, summary: Summary) -> None:
        pseudocounts, fitted = np.array([member.pseudocount for member in self.members])[:, None], []
        for column, (size, counts) in enumerate(zip(self.members[0].shape, summary, strict=True)):
            olds = [member._column_probabilities(column) for member in self.members]
            old = None if any(each is None for each in olds) else np.array(olds)
            fitted.append(
                estimate_probabilities(add_summaries(np.zeros((len(olds), size)), counts) + pseudocounts, old, -1)
            )
        for member, *vectors in zip(self.members, *fitted, strict=True):
            if not member.frozen:
                member._set_column_probabilities(vectors)


class LabelColumns:
    """Several stacks, each with the positions of its columns, which one pass over the rows serves."""

    def __init__(self, stacks: Sequence[tuple[CategoricalStack, Sequence[int]]]) -> None:
        self._stacks, self._columns = stacks, np.array([column for _, group in stacks for column in group])
        self._count, self._stride = len(stacks[0][0].members), stacks[0][0].stride
        self._firsts = bounds_from_lengths([len(axis) + 2 for each, _ in stacks for axis in each.members[0].axes])
        # The slots of each column's labels lie between that of a blank and that of unseen labels.
        self._spans = [slice(first + 1, end - 1) for first, end in pairwise(self._firsts.tolist())]

    def _zeros(self) -> Floats:
        return np.asarray(aligned_zeros((self._firsts[-1], self._stride), np.float64))

    def add_scores(self, rows: Floats, scores: Floats) -> None:
        table, spans = self._zeros(), iter(self._spans)
        own = table[:, : self._count]
        own[self._firsts[:-1]], own[self._firsts[1:] - 1] = 1, UNSEEN_PROBABILITY
        for each, group in self._stacks:
            for column in range(len(group)):
                own[next(spans)].T[:] = [member._column_probabilities(column) for member in each.members]
        own[:] = log(own)
        slots = np.empty_like(self._columns)
        kernels.add_label_scores(as_floats(rows), self._columns, self._firsts, table, slots, scores)

    def _by_stack(self, counts: Floats) -> list[Summary]:
        spans = iter(self._spans)
        return [[counts[next(spans), : self._count].T for _ in group] for _, group in self._stacks]

    def statistics(self, rows: Floats, shares: Floats) -> list[Summary]:
        kernels.shared_counts(as_floats(rows), self._columns, self._firsts, shares, counts := self._zeros())
        return self._by_stack(counts)

    def labelled_statistics(self, rows: Floats, labels: Ints, weights: Floats) -> list[Summary]:
        counts = self._zeros()
        kernels.labelled_counts(as_floats(rows), self._columns, self._firsts, labels, as_floats(weights), counts)
        return self._by_stack(counts)
