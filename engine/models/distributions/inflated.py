"""Numbers with a spike: at one value alone, or at zero beside another distribution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.conditionals import ConditionalPeaks, mix_conditionals
from bayesloom.engine.models.core.likelihoods import log, log_likelihood, require_possible
from bayesloom.engine.models.core.summaries import Summary, TrainingTally, add_summaries, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats
from bayesloom.engine.models.distributions.base import ColumnwiseDistribution, Distribution
from bayesloom.engine.models.distributions.exponential_family import Poisson
from bayesloom.engine.models.distributions.independent import as_model, build_from_pattern, is_columnwise
from bayesloom.engine.models.distributions.tables import UNSEEN_PROBABILITY, ProbabilityTable
from bayesloom.engine.models.model import Model


class PointMass(ColumnwiseDistribution):
    """All the probability at one value, which training leaves as it is.

    Beside continuous components or states, it takes every row that is at its value.

    Parameters
    ----------
    value : float or array of shape (width,), default 0
        It is kept as an attribute.
    """

    is_discrete = _is_point_mass = True
    _support_in_words = "its one value"
    value: Any

    def __init__(self, value: Any = 0.0) -> None:
        self._init_parameters(value=checks.finite_array("value", value))

    def _is_in_support(self, rows: Floats) -> Bools:
        return np.asarray(rows == self.value)

    def log_density(self, data: Floats) -> Floats:
        return np.where(self.supports(data), 0.0, -np.inf)

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        self._require_support(data, weights[:, None])
        return weights.sum()

    def update(self, summary: Summary) -> None:
        pass  # There is nothing to learn.

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return np.full(shape, self.value)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.value, 0.0


class ZeroSplit(NamedTuple):
    """Rows with their zeros set aside."""

    # Those that hold any other value, with their zeros blank, and which rows they are.
    others: Floats
    has_others: Bools
    # For each column, by weight.
    n_zeros: Floats
    n_others: Floats


class ZeroInflated(Distribution):
    """Each cell is zero with its column's probability `p`, and otherwise follows another distribution.

    Parameters
    ----------
    distribution : Model or class, default Poisson
        Of numbers. A discrete one may give zeros too, and a continuous one is fitted to the other values.
    p : float or array of shape (width,), optional
        Leave it out to learn it. Both are kept as attributes.
    """

    parameter_names = ("p",)
    is_iterative = True
    _is_repeated_per_column = True
    p: Any

    def __init__(self, distribution: Any = Poisson, p: Any = None) -> None:
        self.distribution = as_model(distribution)
        if self.distribution.takes_sequences or isinstance(self.distribution, ProbabilityTable):
            raise Error("distribution must be of numbers.")
        self.p = None if p is None else checks.positive_array("p", p, or_zero=True)
        if p is not None and (self.p.ndim > 1 or self.p.max() > 1):
            raise Error(f"p must lie between 0 and 1, as a number or one for each column; it is {p}.")
        if width := self.distribution.width or (None if p is None else self.p.size):
            self._init_columns([False] * width)

    @property
    def parts(self) -> Sequence[Model]:
        return [self.distribution]

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        if self.width is not None:
            return
        self.width, numbers = len(is_label), [False] * len(is_label)
        if self.distribution.width not in (None, self.width):
            self.distribution = build_from_pattern(self.distribution, numbers)
        self.distribution._init_columns(numbers)
        if any(labels is not None for labels in self.distribution.column_labels()):
            raise Error("distribution must be of numbers.")
        if self.width > 1 and self.distribution.discrete_columns().any() and not is_columnwise(self.distribution):
            raise Error("The columns of a discrete distribution must be independent, for each to have its own zeros.")
        if self.p is not None:
            if self.p.size not in (1, self.width):
                raise Error(f"p must be a number, or one for each of the {self.width} columns.")
            self._set_p(self.p)

    def _set_p(self, values: Any) -> None:
        vector = np.full(self.width or 1, values, np.float64)
        self.p = float(vector[0]) if self.width == 1 else vector

    def discrete_columns(self) -> Bools:
        return self.distribution.discrete_columns()

    def _split(self, rows: Floats, weights: Floats) -> ZeroSplit:
        others, has_others, counts = np.empty(rows.shape), np.empty(len(rows), bool), np.zeros((2, rows.shape[1]))
        kernels.set_zeros_aside(as_floats(rows), as_floats(weights), others, has_others, counts)
        return ZeroSplit(
            as_floats(others if has_others.all() else others.compress(has_others, axis=0)), has_others, *counts
        )

    def _lone_zeros(self) -> Floats:
        """For each discrete column, a row that is zero there, and otherwise blank."""
        return np.asarray(np.where(np.eye(self.width or 1, dtype=bool), 0.0, np.nan)[self.discrete_columns()])

    def _other_zeros(self) -> Floats:
        """In each column, the probability of a zero that comes from the distribution."""
        masses = np.zeros(self.width or 1)
        if (is_discrete := self.discrete_columns()).any():
            masses[is_discrete] = np.exp(self.distribution.log_density(as_floats(self._lone_zeros())))
        return np.asarray((1 - self.p) * masses)

    def supports(self, data: Floats) -> Bools:
        return self.distribution.supports(as_floats(np.where(data == 0, np.nan, data)))

    def log_density(self, data: Floats) -> Floats:
        cells = np.where(data == 0, log(self.p + self._other_zeros()), log(1 - self.p))
        totals, split = np.einsum("ij->i", np.where(np.isnan(data), 0, cells)), self._split(data, np.ones(len(data)))
        totals[split.has_others] += self.distribution.log_density(split.others)
        return np.asarray(totals)

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        split = self._split(batch.data, batch.weights)
        self.distribution._initialize(TrainingBatch(split.others, batch.weights[split.has_others]), rng)
        if self.p is None:
            self._set_p(0.5)

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        """Summarize a batch. The zeros' part of the likelihood needs only their counts."""
        split, other_zeros, score = self._split(batch.data, batch.weights), self._other_zeros(), np.nan
        kept = TrainingBatch(split.others, batch.weights[split.has_others])
        if scored:
            score = (xlogy(split.n_zeros, self.p + other_zeros) + xlogy(split.n_others, 1 - self.p)).sum()
            require_possible(np.array([score]))
            score += log_likelihood(self.distribution.log_density(kept.data), kept)
        spiked, inner = split.n_zeros * ratio(self.p, self.p + other_zeros), None
        for rows, weights, _, _ in (
            kept,
            TrainingBatch(self._lone_zeros(), (split.n_zeros - spiked)[self.discrete_columns()]),
        ):
            if len(rows) and not self.distribution.frozen:
                inner = add_summaries(inner, self.distribution.statistics(as_floats(rows), weights))
        return TrainingTally((spiked, split.n_zeros + split.n_others, inner), score, batch.weights.sum(), True)

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        return self._tally(TrainingBatch(data, weights), scored=False).summary

    def update(self, summary: Summary) -> None:
        spiked, totals, inner = summary
        # An outcome that was never seen is not thereby impossible.
        self._set_p(
            np.where(totals > 0, np.clip(ratio(spiked, totals), UNSEEN_PROBABILITY, 1 - UNSEEN_PROBABILITY), self.p)
        )
        if inner is not None:
            self.distribution.update(inner)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        is_spiked = rng.random((n, self.width or 1)) < self.p
        return np.where(is_spiked, 0.0, np.reshape(self.distribution.draw(n, rng), is_spiked.shape))

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        drawn = self.distribution.fill(as_floats(np.where(rows == 0, np.nan, rows)), rng)
        return np.where(np.isnan(rows), np.where(rng.random(rows.shape) < self.p, 0.0, drawn), rows)

    def conditional(self, rows: Floats, column: int) -> Floats | ConditionalPeaks:
        ones, p = np.ones((len(rows), 1)), np.ravel(self.p)[column]
        others = self.distribution.conditional(as_floats(np.where(rows == 0, np.nan, rows)), column)
        return mix_conditionals(ones * [p, 1 - p], [ConditionalPeaks(ones, 0 * ones, 0 * ones), others])
