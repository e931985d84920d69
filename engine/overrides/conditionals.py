"""A fitted override: one variable's distribution given its inputs, as a prediction with noise around it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.overrides.noise import Noise
from bayesloom.engine.overrides.predictors import Predict
from bayesloom.engine.pool import draw_members
from bayesloom.engine.protocol import is_within
from bayesloom.engine.running.progress import slices
from bayesloom.engine.variables.support import Support

# As in the networks, a density has this much of a Cauchy's, which is never drawn.
_OUTLIER_SHARE = 1e-4
_ROWS_AT_ONCE = 1 << 15

# Encoded columns, by their variables' positions.
Columns = Mapping[int, Floats] | Floats


@dataclass(frozen=True)
class Conditional(ABC):
    """The distribution of a `target` variable given its `inputs`."""

    target: int
    inputs: Sequence[int]
    predictor: Predict
    # How many rows it learnt from; and on them, held out, its median error or its share of wrong labels.
    n_rows: int
    typical_error: float

    def predict(self, columns: Columns) -> Floats:
        """Predict the target from the inputs; NaN where one is blank. The other methods take this as `predicted`."""
        inputs = [columns[j] for j in self.inputs]
        predicted = self._blank_predictions(len(inputs[0]))
        places = np.flatnonzero(np.isfinite(inputs).all(0))
        for part in slices(len(places), _ROWS_AT_ONCE) if len(places) else ():
            predicted[places[part]] = self.predictor([column[places[part]] for column in inputs])
        return np.where(np.isfinite(predicted), predicted, np.nan)

    def likelihood(self, predicted: Floats, values: Floats, region: Floats | None) -> Floats:
        """The density of each value, and the chance of the region for those that are blank."""
        is_blank = np.isnan(values)
        if region is None:
            return np.where(is_blank, 1, np.nan_to_num(self.density(predicted, values)))
        of_values = 0 if is_blank.all() else self.density(predicted, values) * is_within(values, region)
        return np.nan_to_num(np.where(is_blank, self.mass(predicted, region), of_values))

    @abstractmethod
    def _blank_predictions(self, n_rows: int) -> Floats: ...

    @abstractmethod
    def density(self, predicted: Floats, values: Floats) -> Floats: ...

    @abstractmethod
    def mass(self, predicted: Floats, region: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, predicted: Floats, rng: np.random.Generator, region: Floats | None) -> Floats: ...

    def max_likelihood(self, values: Floats) -> Floats:
        """About the greatest likelihood that any prediction could give each value."""
        return np.ones(len(values))

    def side(self, predicted: Floats, values: Floats, region: Floats | None) -> Ints:
        """Which side of its value or region each prediction lies on. Between two sides lies one that would fit."""
        return np.zeros(len(values), np.intp)


@dataclass(frozen=True)
class NumberConditional(Conditional):
    """A number as a prediction plus noise, rounded to its grid. Either end of its range takes all that lies beyond."""

    noise: Noise
    support: Support

    def _blank_predictions(self, n_rows: int) -> Floats:
        return np.full(n_rows, np.nan)

    @np.errstate(invalid="ignore", over="ignore")
    def cdf(self, predicted: Floats, values: Floats) -> Floats:
        first, last = self.support.ends
        shares = self.noise.cdf((self.support.upper_edge(values) - predicted) / self.noise.scales(predicted))
        return np.where(values < first, 0, np.where(values >= last, 1, shares)) + 0 * predicted

    def quantile(self, predicted: Floats, level: float | Floats) -> Floats:
        return self._values(predicted, self.noise.quantile(np.atleast_1d(level)))

    def _values(self, predicted: Floats, errors: Floats) -> Floats:
        return self.support.snap(predicted + errors * self.noise.scales(predicted))

    def _between(self, predicted: Floats, low: Floats, high: Floats) -> Floats:
        return np.maximum(self.cdf(predicted, high) - self.cdf(predicted, np.nextafter(low, -np.inf)), 0)

    @np.errstate(invalid="ignore", over="ignore")
    def density(self, predicted: Floats, values: Floats) -> Floats:
        support, scales = self.support, self.noise.scales(predicted)
        errors, (first, last) = (values - predicted) / scales, support.ends
        if support.step:
            densities = self._between(predicted, rounded := support.round(values), rounded) / support.step
        else:
            densities = self.noise.density(errors) / scales * (values > first) * (values < last)
            if (is_end := (values == first) | (values == last)).any():
                densities[is_end] = self._between(predicted[is_end], values[is_end], values[is_end])
        is_possible = support.inferred | ((values >= support.low) & (values <= support.high))
        return np.asarray((densities + _OUTLIER_SHARE * self.noise.outlier_density(errors) / scales) * is_possible)

    def mass(self, predicted: Floats, region: Floats) -> Floats:
        return np.asarray(self._between(predicted, region[:, :1], region[:, 1:]).sum(0))

    def draw(self, predicted: Floats, rng: np.random.Generator, region: Floats | None) -> Floats:
        if region is None:
            return self._values(predicted, self.noise.draw(len(predicted), rng))
        masses = np.nan_to_num(self._between(predicted, region[:, :1], region[:, 1:])).T
        chosen = draw_members(np.log(masses + 1e-300), np.ones(len(region)), len(predicted), rng)
        lows, highs = region[chosen].T
        levels = self.cdf(predicted, highs) - rng.random(len(predicted)) * masses[np.arange(len(predicted)), chosen]
        return np.clip(self.quantile(predicted, levels), lows, highs)

    def max_likelihood(self, values: Floats) -> Floats:
        best = values - self.noise.centre * self.noise.scales(values)
        return np.where(np.isnan(values), 1, np.maximum(self.density(best, values), 1e-300))

    def side(self, predicted: Floats, values: Floats, region: Floats | None) -> Ints:
        centres = predicted + self.noise.centre * self.noise.scales(predicted)
        among = 0 if region is None else np.searchsorted(np.sort(region.ravel()), centres)
        return np.where(np.isnan(values), among, centres > values)


@dataclass(frozen=True)
class NumberMarginals:
    """The `Marginals` of an overridden number, in rows whose inputs are known."""

    conditional: NumberConditional
    predicted: Floats

    def cdf(self, values: Floats) -> Floats:
        return self.conditional.cdf(self.predicted, values)

    def quantile(self, level: float | Floats) -> Floats:
        return self.conditional.quantile(self.predicted, level)


@dataclass(frozen=True)
class LabelConditional(Conditional):
    """A label as a classifier's prediction, mixed at the `slip_rate` with the labels' overall frequencies."""

    slip_rate: float
    frequencies: Floats

    def _blank_predictions(self, n_rows: int) -> Floats:
        return np.full((n_rows, len(self.frequencies)), np.nan)

    def chances(self, predicted: Floats) -> Floats:
        """Each label's probability, shaped (n_rows, n_labels). With no prediction, they are the frequencies."""
        kept = (1 - self.slip_rate) * np.nan_to_num(predicted)
        return np.asarray(kept + np.maximum(1 - kept.sum(1, keepdims=True), 0) * self.frequencies)

    def density(self, predicted: Floats, values: Floats) -> Floats:
        """The probability of each row's label. One that was never seen is rarer than any other."""
        chances = np.pad(self.chances(predicted), [(0, 0), (0, 1)])
        codes = np.nan_to_num(values).clip(0, len(self.frequencies)).astype(np.intp)
        return np.asarray(np.maximum(chances[np.arange(len(values)), codes], self.slip_rate / (self.n_rows + 1)))

    def _allowed(self, predicted: Floats, region: Floats | None) -> Floats:
        codes = np.arange(len(self.frequencies), dtype=np.float64)
        return self.chances(predicted) * (1 if region is None else is_within(codes, region))

    def mass(self, predicted: Floats, region: Floats) -> Floats:
        return np.asarray(self._allowed(predicted, region).sum(1))

    def draw(self, predicted: Floats, rng: np.random.Generator, region: Floats | None) -> Floats:
        with np.errstate(divide="ignore"):
            logs = np.log(self._allowed(predicted, region))
        return draw_members(logs, np.ones(logs.shape[1]), len(logs), rng).astype(np.float64)
