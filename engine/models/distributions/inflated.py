"""A number with a spike at zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import Peaks, mix
from bayesloom.engine.models.core.stack import log
from bayesloom.engine.models.core.summaries import Summary, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, as_floats
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.exponential_family import Poisson
from bayesloom.engine.models.distributions.independent import instance
from bayesloom.engine.models.distributions.tables import UNSEEN
from bayesloom.engine.models.model import Model


class ZeroInflated(Distribution):
    """One column that is zero with probability `p`, and otherwise follows `distribution`.

    A discrete distribution may give zeros too. A continuous one is fitted to the other values.
    """

    parameter_names = ("p",)
    width = 1
    is_iterative = True

    def __init__(self, distribution: Any = Poisson, p: float | None = None) -> None:
        self.distribution = instance(distribution)
        self.distribution.allocate([False])
        if self.distribution.takes_sequences or self.distribution.column_labels() != [None]:
            raise Error("distribution must be of one column of numbers.")
        self.p: Any = None if p is None else checks.amount("p", p, or_zero=True)
        if p is not None and p > 1:
            raise Error(f"p must lie between 0 and 1; it is {p:g}.")

    @property
    def parts(self) -> Sequence[Model]:
        return [self.distribution]

    def supports(self, data: Floats) -> Bools:
        return np.asarray((data[:, 0] == 0) | self.distribution.supports(data))

    def _other_zeros(self) -> float:
        """The probability of a zero that comes from the distribution."""
        if not getattr(self.distribution, "is_discrete", False):
            return 0.0
        return float((1 - self.p) * np.exp(self.distribution.log_density(as_floats(np.zeros((1, 1))))[0]))

    def log_density(self, data: Floats) -> Floats:
        values, others = data[:, 0], log(1 - self.p) + self.distribution.log_density(data)
        return np.where(np.isnan(values), 0, np.where(values == 0, log(self.p + self._other_zeros()), others))

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        self.distribution.start(Batch(batch.data, batch.weights * (batch.data[:, 0] != 0)), rng)
        self.p = 0.5 if self.p is None else self.p

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        spiked = weights * (data[:, 0] == 0) * ratio(self.p, np.float64(self.p + self._other_zeros()))
        inner = None if self.distribution.frozen else self.distribution.statistics(data, weights - spiked)
        return spiked.sum(), weights[~np.isnan(data[:, 0])].sum(), inner

    def update(self, summary: Summary) -> None:
        spiked, total, inner = summary
        if total > 0:
            # An outcome that was never seen is not thereby impossible.
            self.p = float(np.clip(spiked / total, UNSEEN, 1 - UNSEEN))
        if inner is not None:
            self.distribution.update(inner)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.where(rng.random((n, 1)) < self.p, 0.0, np.reshape(self.distribution.draw(n, rng), (n, 1)))

    def conditional(self, rows: Floats, column: int) -> Floats | Peaks:
        ones = np.ones((len(rows), 1))
        spike = Peaks(ones, 0 * ones, 0 * ones)
        return mix(ones * [self.p, 1 - self.p], [spike, self.distribution.conditional(rows, column)])
