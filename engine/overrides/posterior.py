"""The posterior of an override's blank inputs, given the rest of their row and the cells that it predicts.

One blank, the *pivot*, is summed over its labels or integrated. Any others are drawn, by importance sampling.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Impossible
from bayesloom.engine.overrides.conditionals import Conditional, LabelConditional, NumberConditional, NumberMarginals
from bayesloom.engine.overrides.fitting import FittedOverrides
from bayesloom.engine.overrides.quadrature import Bins, first_edges, integrate
from bayesloom.engine.protocol import Density, Event, Marginals, is_within
from bayesloom.engine.running.progress import slices
from bayesloom.engine.variables.support import Support

# The rows of one question share this many draws, though each gets the least.
_DRAWS, _LEAST_DRAWS = 4096, 32
# With nothing to weigh them by, draws are this many times cheaper, since none needs an integral.
_MORE_DRAWS_IF_UNWEIGHTED = 16
# Up to this many integrals are taken finely, by halving more bins in each round.
_FEW_INTEGRALS, _HALVED_IF_FEW, _HALVED = 256, 12, 2
_MOST_CACHED = 4
_MOST_BINS = 512


@dataclass(frozen=True)
class InputPosterior:
    """The posterior of some rows' blank inputs: draws of the blanks, and for each draw a histogram of the pivot."""

    # (n, n_draws, n_variables).
    draws: Floats
    pivot: int
    support: Support
    # Each (n, n_draws * n_bins). A row's weights sum to 1.
    lows: Floats
    highs: Floats
    weights: Floats
    # The log-density of each row's overridden cells and events, given the others.
    log_evidence: Floats

    def fill(self, rows: Ints, levels: Floats) -> Floats:
        """Complete each of `rows`, at a quantile of the pivot's posterior that its level from 0 to 1 gives."""
        return self.at(*self._find_bins(rows, levels))

    def at(self, rows: Ints, bins: Ints, depths: Floats) -> Floats:
        """Complete each of `rows`, with the pivot in one of its bins, at some share of the way down that."""
        filled: Floats = self.draws[rows, bins // (self.weights.shape[1] // self.draws.shape[1])]
        filled[:, self.pivot] = self._pivot_values(rows, bins, depths)
        return filled

    @cached_property
    def _cumulative_weights(self) -> tuple[Ints, Floats]:
        """The bins in order, and their running totals. Each row's start from its number, so one search serves all."""
        order = np.argsort(self.highs, axis=1)
        totals = np.cumsum(np.take_along_axis(self.weights, order, 1), 1).clip(max=1)
        return order.ravel(), (totals + np.arange(len(order))[:, None]).ravel()

    def _find_bins(self, rows: Ints, levels: Floats) -> tuple[Ints, Ints, Floats]:
        """The rows, the bin in which each reaches its level, and how far down the bin that is."""
        (order, totals), wanted = self._cumulative_weights, rows + levels.clip(1e-9, 1 - 1e-9)
        found = np.searchsorted(totals, wanted)
        return rows, order[found], ((totals[found] - wanted) / self.weights[rows, order[found]]).clip(0, 1 - 1e-9)

    def _pivot_values(self, rows: Ints, bins: Ints, depths: Floats) -> Floats:
        highs, step = self.highs[rows, bins], self.support.step
        down = depths * (highs - self.lows[rows, bins])
        return self.support.snap(highs - (down // step * step if step else down))

    def histogram_of(self, variable: int) -> tuple[Floats, Floats, Floats]:
        """The bins' lows, highs and weights for any variable that was blank. Too many give way to points in them."""
        (n_rows, n_draws, _), width = self.draws.shape, self.weights.shape[1]
        if variable != self.pivot:
            values = self.draws[:, :, variable]
            return values, values, self.weights.reshape(n_rows, n_draws, -1).sum(2)
        if width <= _MOST_BINS:
            return self.lows, self.highs, self.weights
        levels = np.tile((np.arange(_MOST_BINS) + 0.5) / _MOST_BINS, n_rows)
        values = self._pivot_values(*self._find_bins(np.arange(n_rows).repeat(_MOST_BINS), levels)).reshape(n_rows, -1)
        return values, values, np.full(values.shape, 1 / _MOST_BINS)


class BlankPattern(NamedTuple):
    """The rows of a question that have the same blanks."""

    places: Ints
    # The blanks that matter. With none, there is no posterior.
    unknown: Sequence[int]
    posterior: InputPosterior | None
    # Each place's row in the posterior, since rows that are alike share one.
    owners: Ints


class Integrator:
    """Integrates the blank inputs of overrides out of rows, with the generator's own model as their prior."""

    def __init__(self, model: Density, fitted: FittedOverrides) -> None:
        self._model, self._variables = model, fitted.variables
        self._conditionals, self._landmarks = fitted.conditionals, fitted.landmarks
        self.inputs = sorted({j for conditional in self._conditionals.values() for j in conditional.inputs})
        self._is_overridden = np.isin(range(len(self._variables)), list(self._conditionals))
        self._recent: dict[Hashable, InputPosterior] = {}

    def without_overridden(self, rows: Floats) -> Floats:
        """The rows with only the cells that the generator's own models answer for."""
        return np.where(self._is_overridden, np.nan, rows)

    def event_without_overridden(self, event: Event) -> Event:
        return {j: region for j, region in event.items() if j not in self._conditionals}

    def prior_numbers(self, rows: Floats, target: int) -> Marginals:
        """A variable's distribution before anything that it predicts is seen. An override needs its inputs."""
        if isinstance(conditional := self._conditionals.get(target), NumberConditional):
            return NumberMarginals(conditional, conditional.predict(rows.T))
        return self._model.predict_numbers(self.without_overridden(rows), target)

    def prior_labels(self, rows: Floats, target: int) -> Floats:
        """The same, for a variable with labels."""
        if isinstance(conditional := self._conditionals.get(target), LabelConditional):
            return conditional.chances(conditional.predict(rows.T))
        return self._model.predict_labels(self.without_overridden(rows), target)

    def log_evidence(self, rows: Floats, event: Event) -> Floats:
        """log p(a row's overridden cells and events | its other cells and events)."""
        logs = np.zeros(len(rows))
        for places, _, posterior, owners in self.by_blank_pattern(rows, event, np.random.default_rng(0)):
            if posterior is not None:
                logs[places] = posterior.log_evidence[owners]
                continue
            for conditional in self._observed(rows[places[0]], event):
                predicted, target = conditional.predict(rows[places].T), conditional.target
                with np.errstate(divide="ignore"):
                    logs[places] += np.log(conditional.likelihood(predicted, rows[places, target], event.get(target)))
        return logs

    def by_blank_pattern(
        self, rows: Floats, event: Event, rng: np.random.Generator, target: int | None = None
    ) -> Iterator[BlankPattern]:
        """Group the rows by their blanks, with each group's posterior. That covers what a `target` needs too."""
        rows = self._without_new_labels(rows)
        for places in _group_equal_rows(np.isnan(rows[:, sorted({*self.inputs, *self._conditionals, *event})])):
            if not (unknown := self._unknown(rows[places[0]], event, target)):
                yield BlankPattern(places, unknown, None, places[:0])
                continue
            owners, distinct = _distinct_rows(rows[places])
            n_draws = max(_DRAWS // len(distinct), _LEAST_DRAWS) if len(unknown) > 1 else 1
            if len(rows) == 1:
                yield BlankPattern(
                    places, unknown, self._cached_posterior(rows, event, unknown, target, n_draws), owners
                )
                continue
            for part in slices(len(distinct), _DRAWS // n_draws):
                posterior = self._posterior(distinct[part], event, unknown, target, n_draws, rng)
                is_here = (owners >= part.start) & (owners < part.stop)
                yield BlankPattern(places[is_here], unknown, posterior, owners[is_here] - part.start)

    def _cached_posterior(
        self, row: Floats, event: Event, unknown: Sequence[int], target: int | None, n_draws: int
    ) -> InputPosterior:
        """One row's posterior. A condition is asked about many times: to check it, for each batch, and by the rules."""
        key = (row.tobytes(), target, *((j, event[j].tobytes()) for j in sorted(event)))
        if (posterior := self._recent.get(key)) is None:
            posterior = self._posterior(row, event, unknown, target, n_draws, np.random.default_rng(0))
            self._recent = dict([*self._recent.items(), (key, posterior)][-_MOST_CACHED:])
        return posterior

    def _without_new_labels(self, rows: Floats) -> Floats:
        """The rows with a blank for each input's label that was never seen, since no predictor knows it."""
        counts = np.full(rows.shape[1], np.inf)
        for j in self.inputs:
            counts[j] = np.inf if (labels := self._variables[j].labels) is None else len(labels)
        return np.where(rows >= counts, np.nan, rows) if np.isfinite(counts).any() else rows

    def _observed(self, row: Floats, event: Event) -> list[Conditional]:
        """The overrides whose targets have a cell in the row, or a condition in the event."""
        return [conditional for j, conditional in self._conditionals.items() if j in event or not np.isnan(row[j])]

    def _unknown(self, row: Floats, event: Event, target: int | None) -> list[int]:
        """The blanks that an observed override, or the target's, depends on; and then those with a condition too."""
        needed = {conditional.target for conditional in self._observed(row, event)} | {target}
        unknown = set[int]()
        for j, conditional in reversed(list(self._conditionals.items())):
            if j in needed or j in unknown:
                unknown |= {k for k in conditional.inputs if np.isnan(row[k])}
        return sorted(unknown | {j for j in self.event_without_overridden(event) if unknown and np.isnan(row[j])})

    def _choose_pivot(self, unknown: Collection[int], target: int | None) -> int:
        """A blank input from which no other blank is drawn. A number is best, since draws would miss a sharp law."""
        feeding = {k for j in unknown if j in self._conditionals for k in self._conditionals[j].inputs}
        able = [j for j in unknown if j not in feeding and (j in self.inputs)]
        return max(able, key=lambda j: (self._variables[j].labels is None, j == target))

    def _posterior(
        self,
        rows: Floats,
        event: Event,
        unknown: Sequence[int],
        target: int | None,
        n_draws: int,
        rng: np.random.Generator,
    ) -> InputPosterior:
        """The posterior of the `unknown` blanks, for rows that all have the same blanks."""
        pivot, observed = self._choose_pivot(unknown, target), self._observed(rows[0], event)
        if not observed and n_draws > 1:
            draws, priors = self._draw(rows, event, unknown, n_draws * _MORE_DRAWS_IF_UNWEIGHTED, rng)
            bins = Bins(draws[:, [pivot]], draws[:, [pivot]], *np.ones((2, len(draws), 1)))
            ceilings = np.ones(len(draws))
        else:
            draws, priors = self._draw(rows, event, [j for j in unknown if j != pivot], n_draws, rng)
            # An override that was drawn within its region has had its chance counted.
            weighed = [conditional for conditional in observed if conditional.target not in unknown]
            repeats, distinct = _distinct_rows(draws)
            bins, ceilings = self._pivot_bins(distinct, event, pivot, weighed)
            bins, ceilings = Bins(*(part[repeats] for part in bins)), ceilings[repeats]
        masses = (priors[:, None] * bins.masses).reshape(len(rows), -1)
        likelihoods = (ceilings[:, None] * bins.likelihoods).reshape(len(rows), -1)
        evidence = (masses * likelihoods).sum(1, keepdims=True)
        # Where nothing can explain the overridden cells, the blanks are predicted without them.
        weights = np.where(evidence > 0, masses * likelihoods, masses + 1e-300)
        support = self._variables[pivot].support if self._variables[pivot].labels is None else None
        with np.errstate(divide="ignore"):
            return InputPosterior(
                draws.reshape(len(rows), -1, rows.shape[1]),
                pivot,
                support or Support(),
                bins.lows.reshape(len(rows), -1),
                bins.highs.reshape(len(rows), -1),
                weights / weights.sum(1, keepdims=True),
                np.log(evidence[:, 0]),
            )

    def _draw(
        self, rows: Floats, event: Event, blanks: Sequence[int], n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A run of `n_draws` for each row, with these blanks drawn; and the prior weight of each."""
        draws, priors = rows.repeat(n_draws, axis=0), np.full(len(rows) * n_draws, 1 / n_draws)
        if roots := [j for j in blanks if j not in self._conditionals]:
            draws[:, roots], priors = self._draw_roots(rows, event, roots, n_draws, rng)
        for j, conditional in self._conditionals.items():
            if j in blanks:
                predicted = conditional.predict(draws.T)
                priors = priors * conditional.likelihood(predicted, draws[:, j], event.get(j))
                draws[:, j] = conditional.draw(predicted, rng, event.get(j))
        return draws, priors

    def _draw_roots(
        self, rows: Floats, event: Event, roots: Sequence[int], n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Draw the blanks that are not themselves overridden, with weights, by defensive importance sampling.

        The generator's models have learnt the overridden variables too. So half of the draws are given them, and land
        near where the override wants them. The other half bound the weights, however wrong those models are.
        """
        model, informed = self._model, rows if len(rows) == 1 else rows.repeat(n_draws, axis=0)
        uninformed = self.without_overridden(informed)
        uninformed_event = self.event_without_overridden(event)
        size = len(rows) * n_draws
        values, even = model.sample(size, rng, uninformed, uninformed_event, roots), np.full(size, 1 / n_draws)
        if not self._observed(rows[0], event):
            return values, even
        try:
            values[1::2] = model.sample(size, rng, informed, event, roots)[1::2]
        except Impossible:
            return values, even
        drawn = np.full((size, rows.shape[1]), np.nan)
        drawn[:, roots] = values
        with np.errstate(invalid="ignore", over="ignore"):
            if_informed = model.log_conditional(drawn, {}, informed, event)
            gains = if_informed - model.log_conditional(drawn, {}, uninformed, uninformed_event)
            weights = 1 / (1 + np.exp(np.nan_to_num(gains))).reshape(len(rows), n_draws) + 1e-300
        return values, (weights / weights.sum(1, keepdims=True)).ravel()

    def _pivot_bins(
        self, draws: Floats, event: Event, pivot: int, weighed: Sequence[Conditional]
    ) -> tuple[Bins, Floats]:
        """Each draw's bins of the pivot, and the unit of their likelihoods."""
        variable, region = self._variables[pivot], event.get(pivot)
        ceilings = {
            conditional.target: conditional.max_likelihood(draws[:, conditional.target]) for conditional in weighed
        }

        def likelihood(values: Floats) -> tuple[Floats, Ints]:
            product, sides = np.ones(values.size), np.zeros(values.size, np.intp)
            for conditional in weighed:
                target = conditional.target
                columns = {j: draws[:, j].repeat(values.shape[1]) for j in (target, *conditional.inputs)}
                asked = conditional.predict(columns | {pivot: values.ravel()}), columns[target], event.get(target)
                product *= conditional.likelihood(*asked) / ceilings[target].repeat(values.shape[1])
                sides = 31 * sides + conditional.side(*asked)
            return product.reshape(values.shape), sides.reshape(values.shape)

        if variable.labels is None:
            support = variable.support or Support()
            edges = np.tile(first_edges(self._landmarks[pivot], support, region), (len(draws), 1))
            n_halved = _HALVED_IF_FEW if len(draws) <= _FEW_INTEGRALS else _HALVED
            bins = integrate(self.prior_numbers(draws, pivot), likelihood, edges, support, region, n_halved)
        else:
            codes = np.tile(np.arange(len(variable.labels), dtype=np.float64), (len(draws), 1))
            masses = self.prior_labels(draws, pivot) * (1 if region is None else is_within(codes[0], region))
            bins = Bins(codes, codes, masses, likelihood(codes)[0])
        # The models have counted the chance of a condition on one of their own variables.
        if pivot not in self._conditionals:
            bins = bins._replace(masses=bins.masses / np.maximum(bins.masses.sum(1, keepdims=True), 1e-300))
        return bins, np.prod([np.ones(len(draws)), *ceilings.values()], axis=0)


def _distinct_rows(rows: Floats) -> tuple[Ints, Floats]:
    """For each row its number among the distinct ones, and those. Blanks are equal."""
    numbers = pd.factorize(np.array([row.tobytes() for row in rows], object))[0]
    return numbers, rows[np.unique(numbers, return_index=True)[1]]


def _group_equal_rows(flags: Bools) -> list[Ints]:
    """The places of each set of rows that have the same flags."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    kinds, numbers = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    return [np.flatnonzero(numbers == kind) for kind in range(len(kinds))]
