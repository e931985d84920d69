"""Several models of the same columns, scored and summarized together."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.summaries import Moments, Summary, ratio
from bayesloom.engine.models.data.batches import Batch, Data, as_floats, require_finite
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros, round_up


class Stackable(Protocol):
    """What a stack needs of a model; see `Model`."""

    frozen: bool
    is_point: ClassVar[bool]

    def supports(self, data: Data) -> Bools: ...
    def discrete_columns(self) -> Bools: ...
    def log_density(self, data: Data) -> Floats: ...
    def statistics(self, data: Data, weights: Floats) -> Summary: ...
    def update(self, summary: Summary) -> None: ...
    def draw_given(self, row: Floats, n: int, rng: np.random.Generator) -> Floats: ...
    def stack_with(self, members: Sequence[Any]) -> "Stack[Any]": ...


Member = TypeVar("Member", bound=Stackable)


class Stack(Generic[Member]):
    """Works through any models one at a time. Subclasses treat models of one class in a single kernel.

    Scores and shares have a column for each model, and are padded to `stride` columns.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.stride = round_up(len(members), DOUBLES)

    def scores(self, data: Data, log_priors: Floats | float = 0.0, out: Floats | None = None) -> Floats:
        """Each observation's log-density under each model, plus its log prior; -inf in the padding."""
        start = np.full(self.stride, -np.inf)
        start[: len(self.members)] = log_priors
        scores = aligned_empty(len(data), self.stride) if out is None else out
        kernels.fill_rows(start, scores)
        self.add_scores(data, scores)
        return scores

    def add_scores(self, data: Data, scores: Floats) -> None:
        for position, member in enumerate(self.members):
            scores[:, position] += member.log_density(data)
        # At its own value, a point's mass outweighs any density, in whatever units.
        for point in (member for member in self.members if member.is_point):
            is_at_point = ~np.isnan(data) & point.supports(data)[:, None]
            for position, member in enumerate(self.members):
                scores[(is_at_point & ~member.discrete_columns()).any(1), position] = -np.inf

    def statistics(self, data: Data, shares: Floats) -> Summary:
        """Summarize each model's share of the observations."""
        summaries = []
        for member, weights in zip(self.members, shares.T, strict=False):
            own = np.flatnonzero(weights > 0) if not member.frozen else ()
            summaries.append(member.statistics(as_floats(data[own]), weights[own]) if len(own) else None)
        return summaries

    def labelled_statistics(self, data: Data, labels: Ints, weights: Floats) -> Summary:
        """The same, when each observation belongs wholly to one model."""
        shares = np.zeros((len(data), self.stride))
        shares[np.arange(len(data)), labels] = weights
        return self.statistics(data, shares)

    def update(self, summary: Summary) -> None:
        for member, part in zip(self.members, summary, strict=False):
            if part is not None and not member.frozen:
                member.update(part)

    def draw_given(self, row: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
        """For each entry of `chosen`, a copy of the row with its blanks drawn by that model."""
        drawn = np.empty((len(chosen), row.shape[1]))
        for position in np.flatnonzero(np.bincount(chosen)).tolist():
            own = np.flatnonzero(chosen == position)
            drawn[own] = self.members[position].draw_given(row, len(own), rng)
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
        self._distinct, self._places = stack(list(distinct.values())), np.array([numbers[id(m)] for m in members])

    def add_scores(self, data: Data, scores: Floats) -> None:
        scores[:, : len(self.members)] += self._distinct.scores(data).take(self._places, axis=1)

    def statistics(self, data: Data, shares: Floats) -> Summary:
        order = np.argsort(self._places, kind="stable")
        firsts = np.flatnonzero(np.diff(self._places[order], prepend=-1))
        pooled = np.add.reduceat(shares.take(order, axis=1), firsts, axis=1)
        return self._distinct.statistics(data, self._distinct.padded(pooled))

    def labelled_statistics(self, data: Data, labels: Ints, weights: Floats) -> Summary:
        return self._distinct.labelled_statistics(data, self._places[labels], weights)

    def update(self, summary: Summary) -> None:
        self._distinct.update(summary)


def aligned_empty(n_rows: int, stride: int) -> Floats:
    """Rows of whole lanes that each start on a cache line. That pays only if there are many."""
    if n_rows < 1024:
        return np.empty((n_rows, stride))
    padded = np.empty(n_rows * stride + DOUBLES)
    start = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[start : start + n_rows * stride].reshape(n_rows, stride)


def stack(members: Sequence[Stackable]) -> Stack[Any]:
    """The fastest stack for these models. A user's subclass may override anything, so it is never merged."""
    if len(set(map(id, members))) < len(members):
        return _TiedStack(members)
    is_uniform = len(set(map(type, members))) == 1
    is_built_in = type(members[0]).__module__.startswith("bayesloom.")
    return members[0].stack_with(members) if is_uniform and is_built_in else Stack(members)


def add_priors(scores: Floats, priors: Floats | None) -> None:
    """Multiply each component's probability in each row, if there are priors."""
    if priors is not None:
        kernels.add_rows(as_floats(log(priors)), scores)


def normalize(scores: Floats, weights: Floats | None = None) -> Floats:
    """Turn scores into shares of each row's weight, in place, and return each row's log-density."""
    shifts, totals = np.empty((2, len(scores)))
    kernels.normalize(scores, as_floats(np.ones(len(scores)) if weights is None else weights), shifts, totals)
    return np.asarray(shifts + log(totals))


def shared_moments(rows: Floats, shares: Floats, n_components: int) -> Moments:
    sums = aligned_zeros((3, rows.shape[1], shares.shape[1]), np.float64)
    kernels.shared_moments(as_floats(rows), shares, *sums)
    return Moments(*sums[:, :, :n_components].transpose(0, 2, 1))


def labelled_moments(rows: Floats, labels: Ints, weights: Floats, n_components: int) -> Moments:
    origin, weight, first, second = np.zeros((4, n_components, rows.shape[1]))
    kernels.labelled_moments(as_floats(rows), labels, as_floats(weights), origin, weight, first, second)
    shift = ratio(first, weight)
    return Moments(weight, origin + shift, second - first * shift)


def moments(rows: Floats, weights: Floats) -> Moments:
    """Of one component."""
    return labelled_moments(rows, np.zeros(len(rows), np.intp), weights, 1)


def log(probabilities: Any) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


def draw_indices(masses: Floats, rng: np.random.Generator, lines: Ints | None = None) -> Ints:
    """One index from each row of a matrix, or from each of some `lines`, in proportion to the entries."""
    lines = np.arange(len(masses)) if lines is None else lines
    kernels.pick(as_floats(masses), lines, rng.random(len(lines)), picks := np.empty(len(lines), np.intp))
    return picks


def draw_many(masses: Floats, rng: np.random.Generator, n: int) -> Ints:
    """n indices from one vector."""
    cumulative = masses.cumsum()
    if len(masses) > 32 or not cumulative[-1] > 0:
        return np.asarray(cumulative[:-1].searchsorted(rng.random(n) * cumulative[-1], side="right"))
    kernels.count_passed(cumulative[:-1] / cumulative[-1], rng.random(n), picks := np.zeros(n, np.intp))
    return picks


def require_possible(log_densities: Floats, name: str = "X") -> None:
    if not (log_densities > -np.inf).all():
        raise Error(f"{name} holds values that the model gives probability zero: they lie outside its support.")


def log_likelihood(log_densities: Floats, batch: Batch) -> float:
    """The weighted sum, in which every observation that has weight must be possible."""
    total = float((log_densities * batch.weights).sum())
    if not np.isfinite(total):
        require_finite(batch.data)
        counted: Ints = np.flatnonzero(batch.weights > 0)
        require_possible(log_densities[counted])
        total = float((log_densities[counted] * batch.weights[counted]).sum())
    return total
