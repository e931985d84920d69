"""Mutual information and entropy, in nats: the mean of each model's own estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, as_rows
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.inference.progress import slices, steps
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Density, Ensemble, Event
from bayesloom.engine.variables.variable import BLANK, Variable

Partitioned = Any
DEFAULT_DRAWS = 1000
# Between variables with this many labels or fewer, the sum is exact.
_MOST_ENUMERATED = 64
_PRODUCTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Information:
    """Measures information under one set of conditions. They do not reweight the models."""

    ensemble: Ensemble
    variables: Sequence[Variable]
    rng: np.random.Generator
    n_draws: int = DEFAULT_DRAWS
    given: Cells = field(default_factory=dict)
    event: Event = field(default_factory=dict)
    # Conditions whose values are averaged over.
    averaged: Sequence[int] = ()

    def __post_init__(self) -> None:
        what = f"Drawing {self.n_draws:,} samples"
        require_memory(100 * self.n_draws * len(self.variables), what, "Ask for fewer.")

    def between(self, left: Sequence[int], right: Sequence[int]) -> float:
        """For two sets of variables that are disjoint, or identical, which gives their entropy."""
        if set(left) != set(right) and set(left) & set(right):
            raise Error("The two sides of a mutual information must have no variable in common, or be the same.")
        if len(left) == len(right) == 1:
            return float(self.pairwise(np.array(left), np.array(right))[0])
        estimates = [self._sampled(model, left, right) for model in steps(self.ensemble.models)]
        return float(self.ensemble.weights @ estimates)

    def pairwise(self, left: Ints, right: Ints) -> Floats:
        """For many pairs of single variables. A pair and its mirror image get the same value."""
        n_variables = len(self.variables)
        pairs, repeats = np.unique(np.minimum(left, right) * n_variables + np.maximum(left, right), return_inverse=True)
        first, second = np.divmod(pairs, n_variables)
        estimates = [self._pairwise(model, first, second) for model in steps(self.ensemble.models)]
        return np.asarray(self.ensemble.weights @ estimates)[repeats]

    def _free(self, variables: Sequence[int]) -> list[int]:
        """Nothing can be learnt about a variable that is given."""
        return [j for j in variables if j not in self.averaged and (j not in self.given or np.isnan(self.given[j][0]))]

    def _draw(self, model: Density, targets: Sequence[int]) -> dict[int, Floats]:
        drawn = simulate(model, len(self.variables), self.n_draws, targets, self.given, self.event, self.rng)
        return dict(zip(targets, drawn, strict=True))

    def _sampled(self, model: Density, left: Sequence[int], right: Sequence[int]) -> float:
        left, right = self._free(left), self._free(right)
        if (view_of := getattr(model, "view_of", None)) is not None:
            shared = set(view_of[left]) & set(view_of[right])
            left, right = ([j for j in side if view_of[j] in shared] for side in (left, right))
        if not left or not right:
            return 0.0
        drawn = self._draw(model, sorted({*left, *right, *self.averaged}))

        def mean_log_density(targets: Sequence[int]) -> float:
            cells = {**self.given, **{j: drawn[j] for j in (*targets, *self.averaged)}}
            return float(model.log_probability(as_rows(cells, len(self.variables)), self.event).mean())

        if set(left) == set(right):
            return mean_log_density([]) - mean_log_density(left)
        together = mean_log_density([*left, *right]) + mean_log_density([])
        return together - mean_log_density(left) - mean_log_density(right)

    def _pairwise(self, model: Density, first: Ints, second: Ints) -> Floats:
        if not hasattr(model, "log_likelihoods") or self.event or self.averaged:
            return np.array([self._sampled(model, [a], [b]) for a, b in steps(list(zip(first, second, strict=True)))])
        mixture, values = cast(Partitioned, model), np.zeros(len(first))
        is_free = np.isin(np.arange(len(self.variables)), self._free(range(len(self.variables))))
        views = mixture.view_of[first]
        is_linked = (views == mixture.view_of[second]) & is_free[first] & is_free[second]
        is_exact = np.array([v.labels is not None and 0 < len(v.labels) <= _MOST_ENUMERATED for v in self.variables])
        is_exact = is_exact[first] & is_exact[second]
        sampled = is_linked & ~is_exact
        drawn = self._draw(model, np.union1d(first[sampled], second[sampled]).tolist())
        for view in steps(np.unique(views[is_linked]).tolist()):
            log_weights = self._log_weights(mixture, view)
            if (chosen := (views == view) & sampled).any():
                values[chosen] = _from_draws(mixture, log_weights, drawn, first[chosen], second[chosen])
            if (chosen := (views == view) & is_linked & is_exact).any():
                values[chosen] = self._enumerated(mixture, np.exp(log_weights), first[chosen], second[chosen])
        return values

    def _log_weights(self, model: Partitioned, view: int) -> Floats:
        """Of the view's components, given the conditions."""
        log_weights = model.log_weights(view)
        for variable, value in self.given.items():
            if model.view_of[variable] == view:
                log_weights = log_weights + model.log_likelihoods(variable, value)[0]
        return np.asarray(log_weights - np.logaddexp.reduce(log_weights))

    def _enumerated(self, model: Partitioned, weights: Floats, first: Ints, second: Ints) -> Floats:
        members, tables = np.union1d(first, second), []
        for j in members.tolist():
            variable = self.variables[j]
            assert variable.labels is not None
            codes = np.append(np.arange(len(variable.labels), dtype=np.float64), [BLANK] * variable.informative_blanks)
            table = np.exp(model.log_likelihoods(j, codes), dtype=np.float64) + 1e-300
            tables.append(table / table.sum(0))
        stacked, starts = np.concatenate(tables), np.cumsum([0, *map(len, tables[:-1])])
        entropies = np.add.reduceat(special.entr(stacked @ weights), starts)
        rows, columns = np.searchsorted(members, first), np.searchsorted(members, second)
        joint = np.zeros((len(members), len(members)))
        for row in np.unique(rows):
            joint[row] = np.add.reduceat(special.entr((tables[row] * weights) @ stacked.T).sum(0), starts)
        np.fill_diagonal(joint, entropies)
        return np.asarray(np.maximum(entropies[rows] + entropies[columns] - joint[rows, columns], 0))


def _from_draws(model: Partitioned, log_weights: Floats, drawn: Cells, first: Ints, second: Ints) -> Floats:
    """Within a view, p(a, b) / (p(a) p(b)) is the sum over components k of p(k | a) p(k | b) / p(k).

    So each variable is scored once, and all its pairs are dot products.
    """
    members, is_used = np.union1d(first, second), log_weights > -60
    rows, columns = np.searchsorted(members, first), np.searchsorted(members, second)
    n_draws, kept = len(drawn[members[0]]), log_weights[is_used].astype(np.float32)[:, None]
    factors: Singles = np.empty((len(members), len(kept), n_draws), np.float32)
    entropies = np.empty(len(members))
    for place, (j, factor) in enumerate(zip(members.tolist(), factors, strict=True)):
        np.add(model.log_likelihoods(j, drawn[j]).T[is_used], kept, out=factor)
        factor -= (best := factor.max(0))
        # Without a floor, products of tiny shares are subnormal, and many times slower.
        np.exp(np.maximum(factor, -40, out=factor), out=factor)
        factor /= (total := factor.sum(0))
        entropies[place] = -(best + np.log(total)).mean(dtype=np.float64)
    factors *= np.exp(-kept / 2)

    values = entropies[rows]
    # Pairs arrive sorted, so each variable's partners lie together.
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    for start, stop in steps(list(zip(starts, [*starts[1:], len(rows)], strict=True))):
        partners = start + np.flatnonzero(columns[start:stop] != rows[start])
        for part in slices(len(partners), max(_PRODUCTS_AT_ONCE // factors[0].size, 1)):
            ratios = np.einsum("kn,vkn->vn", factors[rows[start]], factors[columns[partners[part]]])
            values[partners[part]] = np.log(ratios).mean(1, dtype=np.float64)
    return values
