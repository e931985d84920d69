"""One column of labels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.stack import Stack, draw_many, log
from bayesloom.engine.models.core.summaries import Summary, add
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats, bounds_of
from bayesloom.engine.models.distributions.base import Stacked
from bayesloom.engine.models.distributions.tables import UNSEEN, Table, estimate
from bayesloom.engine.numerics.lanes import aligned_zeros


class Categorical(Stacked, Table):
    """One column of labels, which may be any hashable values."""

    axis = -1

    def __init__(self, probabilities: Any = None, labels: Any = None, pseudocount: float = 0.0) -> None:
        """`probabilities` maps labels to numbers, or lists them for these `labels`, by default 0, 1, ..."""
        if isinstance(probabilities, Mapping):
            probabilities, labels = list(probabilities.values()), list(probabilities)
        if probabilities is not None:
            labels = range(len(checks.numbers("probabilities", probabilities, 1))) if labels is None else labels
        super().__init__(probabilities, [[] if labels is None else labels], pseudocount)

    @property
    def labels(self) -> list[Any]:
        return self.axes[0]

    def update(self, summary: Summary) -> None:
        Table.update(self, summary[0])

    def stack_with(self, members: Sequence[Any]) -> Stack[Any]:
        return CategoricalStack(members)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return draw_many(self.probabilities, rng, n)[:, None].astype(np.float64)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return np.where(np.isnan(rows), self.draw(len(rows), rng), rows)

    def conditional(self, rows: Floats, column: int) -> Floats:
        return np.broadcast_to(self.probabilities, (len(rows), len(self.labels)))


class CategoricalStack(Stack[Categorical]):
    def add_scores(self, data: Floats, scores: Floats) -> None:
        LabelColumns({0: self}).add_scores(data, scores)

    def statistics(self, data: Floats, shares: Floats) -> Floats:
        return LabelColumns({0: self}).statistics(data, shares)[0]

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Floats:
        return LabelColumns({0: self}).labelled_statistics(data, labels, weights)[0]

    def update(self, summary: Floats) -> None:
        counts = add(np.zeros((len(self.members), *self.members[0].shape)), summary)
        counts += np.array([member.pseudocount for member in self.members])[:, None]
        olds = [member.probabilities for member in self.members]
        old = None if any(each is None for each in olds) else np.array(olds)
        for member, fitted in zip(self.members, estimate(counts, old, -1), strict=True):
            if not member.frozen:
                member.probabilities = fitted


class LabelColumns:
    """The stacks of several columns, by position, which one pass over the rows serves."""

    def __init__(self, stacks: Mapping[int, CategoricalStack]) -> None:
        self._stacks, self._columns = list(stacks.values()), np.array(list(stacks))
        self._firsts = bounds_of([len(each.members[0].labels) + 2 for each in self._stacks])
        # The slots of each column's labels lie between that of a blank and that of unseen labels.
        self._spans = [slice(first + 1, end - 1) for first, end in pairwise(self._firsts.tolist())]

    def _zeros(self) -> Floats:
        return np.asarray(aligned_zeros((self._firsts[-1], self._stacks[0].stride), np.float64))

    def add_scores(self, rows: Floats, scores: Floats) -> None:
        table = self._zeros()
        own = table[:, : len(self._stacks[0].members)]
        own[self._firsts[:-1]], own[self._firsts[1:] - 1] = 1, UNSEEN
        for each, span in zip(self._stacks, self._spans, strict=True):
            own[span].T[:] = [member.probabilities for member in each.members]
        own[:] = log(own)
        slots = np.empty_like(self._columns)
        kernels.add_label_scores(as_floats(rows), self._columns, self._firsts, table, slots, scores)

    def _by_column(self, counts: Floats) -> list[Floats]:
        return [counts[span, : len(self._stacks[0].members)].T for span in self._spans]

    def statistics(self, rows: Floats, shares: Floats) -> list[Floats]:
        """For each column, counts shaped (n_members, n_labels)."""
        kernels.shared_counts(as_floats(rows), self._columns, self._firsts, shares, counts := self._zeros())
        return self._by_column(counts)

    def labelled_statistics(self, rows: Floats, labels: Ints, weights: Floats) -> list[Floats]:
        counts = self._zeros()
        kernels.labelled_counts(as_floats(rows), self._columns, self._firsts, labels, as_floats(weights), counts)
        return self._by_column(counts)
