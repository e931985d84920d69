"""Several models of the same columns, scored and summarized together."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.summaries import Summary
from bayesloom.engine.models.data.batches import EncodedData, as_floats
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros, round_up


class Stackable(Protocol):
    """What a stack needs of a model; see `ModelBase`."""

    frozen: bool
    _is_point_mass: ClassVar[bool]

    def supports(self, data: EncodedData) -> Bools: ...
    def discrete_columns(self) -> Bools: ...
    def log_density(self, data: EncodedData) -> Floats: ...
    def statistics(self, data: EncodedData, weights: Floats) -> Summary: ...
    def update(self, summary: Summary) -> None: ...
    def _draw_given_row(self, row: Floats, n: int, rng: np.random.Generator) -> Floats: ...
    def _make_stack(self, members: Sequence[Any]) -> "Stack[Any]": ...


Member = TypeVar("Member", bound=Stackable)


class Stack(Generic[Member]):
    """Several models that are scored one at a time. Subclasses treat models of one class in a single kernel.

    Scores are log-densities, and shares are EM's responsibilities times the observations' weights. Both have a column
    for each model, and are padded to `stride` columns.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.stride = round_up(len(members), DOUBLES)

    def scores(self, data: EncodedData, log_priors: Floats | float = 0.0, out: Floats | None = None) -> Floats:
        """Each observation's log-density under each model, plus its log prior; -inf in the padding."""
        start = np.full(self.stride, -np.inf)
        start[: len(self.members)] = log_priors
        scores = aligned_empty(len(data), self.stride) if out is None else out
        kernels.fill_rows(start, scores)
        self.add_scores(data, scores)
        return scores

    def add_scores(self, data: EncodedData, scores: Floats) -> None:
        for position, member in enumerate(self.members):
            scores[:, position] += member.log_density(data)
        # At its own value, a point's mass outweighs any density, in whatever units.
        for point in (member for member in self.members if member._is_point_mass):
            is_at_point = ~np.isnan(data) & point.supports(data)[:, None]
            for position, member in enumerate(self.members):
                scores[(is_at_point & ~member.discrete_columns()).any(1), position] = -np.inf

    def statistics(self, data: EncodedData, shares: Floats) -> Summary:
        """Summarize each model's share of the observations."""
        summaries = []
        for member, weights in zip(self.members, shares.T, strict=False):
            own = np.flatnonzero(weights > 0) if not member.frozen else ()
            summaries.append(member.statistics(as_floats(data[own]), weights[own]) if len(own) else None)
        return summaries

    def labelled_statistics(self, data: EncodedData, labels: Ints, weights: Floats) -> Summary:
        """Summarize each model's observations, when each belongs wholly to the one that `labels` gives."""
        shares = np.zeros((len(data), self.stride))
        shares[np.arange(len(data)), labels] = weights
        return self.statistics(data, shares)

    def update(self, summary: Summary) -> None:
        for member, part in zip(self.members, summary, strict=False):
            if part is not None and not member.frozen:
                member.update(part)

    def draw_given_row(self, row: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
        """For each entry of `chosen`, a copy of the row with its blanks drawn by that model."""
        drawn = np.empty((len(chosen), row.shape[1]))
        for position in np.flatnonzero(np.bincount(chosen)).tolist():
            own = np.flatnonzero(chosen == position)
            drawn[own] = self.members[position]._draw_given_row(row, len(own), rng)
        return drawn

    def padded(self, shares: Floats) -> Floats:
        """Shares with a column for each model, as `statistics` takes them."""
        padded = np.zeros((len(shares), self.stride))
        padded[:, : shares.shape[1]] = shares
        return padded

    def side_by_side(self, vectors: Any, padding: float = 0.0) -> Floats:
        """One vector from each model, as the kernels' [column, component] array."""
        matrix = np.array(vectors, np.float64).reshape(len(self.members), -1)
        padded: Floats = aligned_zeros((matrix.shape[1], self.stride), np.float64)
        padded[:, : len(matrix)], padded[:, len(matrix) :] = matrix.T, padding
        return padded


class _TiedStack(Stack[Any]):
    """Models of which some stand in several places. Each is scored once, and learns from all of its places."""

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__(members)
        distinct = {id(member): member for member in members}
        numbers = {key: number for number, key in enumerate(distinct)}
        self._distinct, self._places = (
            stack_models(list(distinct.values())),
            np.array([numbers[id(m)] for m in members]),
        )

    def add_scores(self, data: EncodedData, scores: Floats) -> None:
        scores[:, : len(self.members)] += self._distinct.scores(data).take(self._places, axis=1)

    def statistics(self, data: EncodedData, shares: Floats) -> Summary:
        order = np.argsort(self._places, kind="stable")
        firsts = np.flatnonzero(np.diff(self._places[order], prepend=-1))
        pooled = np.add.reduceat(shares.take(order, axis=1), firsts, axis=1)
        return self._distinct.statistics(data, self._distinct.padded(pooled))

    def labelled_statistics(self, data: EncodedData, labels: Ints, weights: Floats) -> Summary:
        return self._distinct.labelled_statistics(data, self._places[labels], weights)

    def update(self, summary: Summary) -> None:
        self._distinct.update(summary)


def aligned_empty(n_rows: int, stride: int) -> Floats:
    """Allocate rows of whole lanes. If there are many, each starts on a cache line; for few, that does not pay."""
    if n_rows < 1024:
        return np.empty((n_rows, stride))
    padded = np.empty(n_rows * stride + DOUBLES)
    start = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[start : start + n_rows * stride].reshape(n_rows, stride)


def stack_models(members: Sequence[Stackable]) -> Stack[Any]:
    """Make the fastest stack for these models. A user's subclass may override anything, so it is never merged."""
    if len(set(map(id, members))) < len(members):
        return _TiedStack(members)
    is_uniform = len(set(map(type, members))) == 1
    is_built_in = type(members[0]).__module__.startswith("bayesloom.")
    return members[0]._make_stack(members) if is_uniform and is_built_in else Stack(members)
