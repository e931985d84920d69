"""Mutual information and entropy, in nats: the mean of each model's own estimate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, as_rows
from bayesloom.engine.inference.densities import log_density, simulate
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Density, Ensemble, Event
from bayesloom.engine.running.progress import steps
from bayesloom.engine.variables.variable import BLANK, Variable

DEFAULT_DRAWS = 1000
# Labels with this many combinations or fewer are summed over exactly.
_MOST_COMBINATIONS = 4096
# A model's whole matrix of pairs costs about as much for this many entries as one pair does alone.
_ENTRIES_A_PAIR = 60

Sides = tuple[Sequence[int], Sequence[int]]


@dataclass(frozen=True)
class Information:
    """Estimates mutual information under one set of conditions, which do not reweight the models."""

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
        """The mutual information of two disjoint sets of variables; or the entropy of a set, given as both."""
        if set(left) != set(right) and set(left) & set(right):
            raise Error("The two sides of a mutual information must have no variable in common, or be the same.")
        models = steps(self.ensemble.distinct)
        return float(
            sum(weight * self._between(model, *self._relevant_sides(model, left, right)) for weight, model in models)
        )

    def pairwise(self, left: Ints, right: Ints) -> Floats:
        """The mutual information of many pairs of variables, from shared draws. It is exactly symmetric."""
        n_variables = len(self.variables)
        pairs, repeats = np.unique(np.minimum(left, right) * n_variables + np.maximum(left, right), return_inverse=True)
        first, second = np.divmod(pairs, n_variables)
        models = steps(self.ensemble.distinct)
        return np.asarray(sum(weight * self._pairwise(model, first, second) for weight, model in models))[repeats]

    def _relevant_sides(self, model: Density, left: Sequence[int], right: Sequence[int]) -> Sides:
        """The two sides, without variables that are given, and those whose view has none from the other side."""
        fixed = {*self.averaged, *(j for j, value in self.given.items() if not np.isnan(value[0]))}
        left, right = ([j for j in side if j not in fixed] for side in (left, right))
        views = model.independent_groups(len(self.variables))
        shared = set(views[left]) & set(views[right])
        return [j for j in left if views[j] in shared], [j for j in right if views[j] in shared]

    def _between(self, model: Density, left: Sequence[int], right: Sequence[int]) -> float:
        """One model's estimate: an exact sum over few labels, and otherwise by Monte Carlo."""
        if not (targets := list(dict.fromkeys([*left, *right]))):
            return 0.0
        codes = [_codes(self.variables[j]) for j in targets]
        if not self.averaged and 0 < math.prod(map(len, codes)) <= _MOST_COMBINATIONS:
            return self._by_enumeration(model, dict(zip(targets, codes, strict=True)), len(left))
        if len(left) == len(right) == 1 and self._is_unconditional:
            return float(self._matrix(model, targets)[0, -1])
        return self._by_monte_carlo(model, [(left, right)])[0]

    def _by_enumeration(self, model: Density, codes: Mapping[int, Floats], n_left: int) -> float:
        """The exact information between the first `n_left` labels and the rest; their entropy if there is no rest."""
        grid = dict(zip(codes, map(np.ravel, np.meshgrid(*codes.values(), indexing="ij")), strict=True))
        joint = special.softmax(log_density(model, len(self.variables), grid, self.given, self.event))
        joint = joint.reshape(math.prod(map(len, list(codes.values())[:n_left])), -1)
        first, second, together = (special.entr(shares).sum() for shares in (joint.sum(1), joint.sum(0), joint))
        return float(together if len(codes) == n_left else max(first + second - together, 0))

    @property
    def _is_unconditional(self) -> bool:
        return not (self.given or self.event or self.averaged)

    def _matrix(self, model: Density, members: Sequence[int]) -> Floats:
        """The mutual information of every pair of some variables, from one set of draws."""
        return model.pairwise_information(as_rows(self._draw(model, members), len(self.variables)), members)

    def _draw(self, model: Density, targets: Sequence[int]) -> dict[int, Floats]:
        drawn = simulate(model, len(self.variables), self.n_draws, targets, self.given, self.event, self.rng)
        return dict(zip(targets, drawn, strict=True))

    def _by_monte_carlo(self, model: Density, pairs: Sequence[Sides]) -> list[float]:
        """The mutual information of each pair of sides, as a mean log-ratio over one set of draws."""
        if not (targets := {j for left, right in pairs for j in (*left, *right)}):
            return [0.0] * len(pairs)
        drawn = self._draw(model, sorted({*targets, *self.averaged}))
        views = model.independent_groups(len(self.variables))
        # Conditions in other views would only add the same number to every term.
        given = {j: value for j, value in self.given.items() if views[j] in views[list(targets)]}
        given |= {j: drawn[j] for j in self.averaged}

        @cache
        def mean_log_density(*variables: int) -> float:
            cells = {j: drawn[j] for j in variables}
            return float(log_density(model, len(self.variables), cells, given, self.event).mean())

        def estimate(left: Sequence[int], right: Sequence[int]) -> float:
            entropy = -mean_log_density(*left)
            if set(left) == set(right):
                return entropy
            return entropy - (mean_log_density(*right) - mean_log_density(*left, *right))

        return [estimate(left, right) if left else 0.0 for left, right in steps(pairs)]

    def _pairwise(self, model: Density, first: Ints, second: Ints) -> Floats:
        """One model's estimate for each pair. A pair in different views gets 0."""
        values, views = np.zeros(len(first)), model.independent_groups(len(self.variables))
        is_linked = views[first] == views[second]
        first, second = first[is_linked], second[is_linked]
        members = np.union1d(first, second)
        n_entries = (np.bincount(views[members]) ** 2).sum()
        if self._is_unconditional and 0 < n_entries <= _ENTRIES_A_PAIR * len(first):
            matrix = self._matrix(model, members.tolist())
            values[is_linked] = matrix[np.searchsorted(members, first), np.searchsorted(members, second)]
        else:
            pairs = [
                self._relevant_sides(model, [a], [b]) for a, b in zip(first.tolist(), second.tolist(), strict=True)
            ]
            values[is_linked] = self._by_monte_carlo(model, pairs)
        return values


def _codes(variable: Variable) -> Floats:
    """Every value that a variable with labels can be drawn as; none for a number."""
    if variable.labels is None:
        return np.empty(0)
    return np.append(np.arange(len(variable.labels), dtype=np.float64), [BLANK] * variable.informative_blanks)
