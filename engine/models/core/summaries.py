"""Sufficient statistics. They add across batches, threads and machines, and hold no reference to a model.

A summary is a number, an array, one of the classes here, None for nothing, or a list or tuple of summaries.
"""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from bayesloom.engine.arrays import Floats

Summary = Any


def add_summaries(first: Summary, second: Summary) -> Summary:
    """The summary of two batches together. One that has met more labels than the other may be longer."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, list | tuple):
        return [add_summaries(*pair) for pair in zip_longest(first, second)]
    if isinstance(first, np.ndarray):
        first, second = _pad_to_same_shape(first, second)
    return first + second


def scale_summary(summary: Summary, factor: float) -> Summary:
    """The summary of the same rows with their weights multiplied."""
    if isinstance(summary, list | tuple):
        return [scale_summary(part, factor) for part in summary]
    return None if summary is None else summary * factor


def _pad_to_same_shape(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    if first.shape == second.shape:
        return first, second
    shape = np.maximum(first.shape, second.shape)
    first, second = (np.pad(part, [(0, gap) for gap in shape - part.shape]) for part in (first, second))
    return first, second


def ratio(numerator: Any, denominator: Any) -> Floats:
    """Division that gives zero where there is no weight to divide by."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


@dataclass(frozen=True)
class Moments:
    """Weighted means and sums of squared deviations, for several components.

    Unlike raw sums of squares, these keep their precision when the mean dwarfs the spread.
    """

    # (n_components, n_columns), as is `mean`.
    weight: Floats
    mean: Floats
    # The same shape for independent columns, or (n_components, n_columns, n_columns).
    scatter: Floats

    def __add__(self, other: "Moments") -> "Moments":
        own, others = _pad_to_same_shape(self.weight, other.weight)
        mean, other_mean = _pad_to_same_shape(self.mean, other.mean)
        share, gap = ratio(others, own + others), other_mean - mean
        pull = gap * own * share
        between = pull * gap if self.scatter.ndim == 2 else pull[:, :, None] * gap[:, None, :]
        return Moments(own + others, mean + gap * share, add_summaries(self.scatter, other.scatter) + between)

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.weight * factor, self.mean, self.scatter * factor)

    @property
    def variance(self) -> Floats:
        squares = self.scatter if self.scatter.ndim == 2 else np.diagonal(self.scatter, axis1=1, axis2=2)
        return ratio(np.maximum(squares, 0), self.weight)

    def variance_floor(self) -> Floats:
        """The least variance that a component may have in each column, in proportion to that of all together."""
        shares = ratio(self.weight, self.weight.sum(0))
        centre = (shares * self.mean).sum(0)
        pooled = (shares * (self.variance + (self.mean - centre) ** 2)).sum(0)
        # A constant column has only rounding error for a spread.
        is_constant = pooled <= (1e-15 * centre) ** 2
        floor = 1e-12 * np.where(is_constant, np.where(centre == 0, 1, centre**2), pooled)
        return np.maximum(floor, 1e-305)


@dataclass(frozen=True)
class Extremes:
    """The least and greatest value of each column."""

    low: Floats
    high: Floats

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def __mul__(self, factor: float) -> Self:
        return self


@dataclass(frozen=True)
class WeightedRows:
    """Weighted rows, for a model that has nothing smaller. With a limit, only the heaviest are kept."""

    rows: Floats
    weights: Floats
    limit: int | None = None

    def __add__(self, other: "WeightedRows") -> "WeightedRows":
        rows, weights = np.concatenate([self.rows, other.rows]), np.concatenate([self.weights, other.weights])
        kept = slice(None) if self.limit is None else np.argsort(-weights, kind="stable")[: self.limit]
        return WeightedRows(rows[kept], weights[kept], self.limit)

    def __mul__(self, factor: float) -> "WeightedRows":
        return replace(self, weights=self.weights * factor)


class TrainingTally(NamedTuple):
    """What one pass learns from some data."""

    summary: Summary
    # Summed over the observations; NaN if it was not asked for.
    log_likelihood: float
    weight: float
    # Whether the summary depended on the parameters, so that another pass would improve on it.
    is_provisional: bool

    def plus(self, other: "TrainingTally") -> "TrainingTally":
        return TrainingTally(
            add_summaries(self.summary, other.summary),
            self.log_likelihood + other.log_likelihood,
            self.weight + other.weight,
            self.is_provisional or other.is_provisional,
        )


EMPTY_TALLY = TrainingTally(None, 0.0, 0.0, False)
