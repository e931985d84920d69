"""Any family's ensemble, with some variables drawn from overrides.

The joint is the models' own over the other variables, times each override given its inputs.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Impossible
from bayesloom.engine.overrides.fitting import Fitted
from bayesloom.engine.overrides.marginals import Histogram, Joined, Mixture
from bayesloom.engine.overrides.posterior import Integrator, Posterior
from bayesloom.engine.protocol import Density, Ensemble, Event, Marginals, Partition, all_of
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.variables.support import Support

# A prediction is averaged over completions of its row. The rows of one question share these, within the bounds.
_COMPLETIONS, _LEAST_COMPLETIONS, _MOST_COMPLETIONS = 8192, 32, 512


def overriding(ensemble: Ensemble, fitted: Fitted | None, rules: Sequence[Rule] = ()) -> Ensemble:
    """The result is still to be made to keep the `rules`. They are needed here only to bound the inputs."""
    if fitted is None or not fitted.conditionals:
        return ensemble
    inputs = {j for conditional in fitted.conditionals.values() for j in conditional.inputs}
    # Inputs that meet a law but break one of these would be mended later, and would then miss the law.
    bounds = [
        rule
        for rule in rules
        if rule.kind in ("equation", "order")
        and not inputs.isdisjoint(rule.members)
        and fitted.conditionals.keys().isdisjoint(rule.members)
    ]
    return OverriddenEnsemble(ensemble, fitted, bounds)


class OverriddenEnsemble(Ensemble):
    def __init__(self, ensemble: Ensemble, fitted: Fitted, bounds: Sequence[Rule]) -> None:
        self._ensemble, self._fitted, self._bounds = ensemble, fitted, bounds
        self._conditionals = fitted.conditionals
        self._integrator = Integrator(keeping(ensemble, bounds, fitted.variables), fitted)

    @cached_property
    def models(self) -> Sequence[Density]:
        return [
            OverriddenEnsemble(cast(Ensemble, model), self._fitted, self._bounds) for model in self._ensemble.models
        ]

    @property
    def weights(self) -> Floats:
        return self._ensemble.weights

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        """As under rules, information is measured by the models alone."""
        return self._ensemble.distinct

    @property
    def partition(self) -> Partition | None:
        return self._ensemble.partition

    @property
    def reads_blanks(self) -> bool:
        return self._ensemble.reads_blanks

    @property
    def costly_blanks(self) -> frozenset[int]:
        return frozenset(self._integrator.inputs)

    def independent_groups(self, n_variables: int) -> Ints:
        groups = self._ensemble.independent_groups(n_variables)
        for target, conditional in self._conditionals.items():
            groups = np.where(np.isin(groups, groups[list(conditional.inputs)]), groups[target], groups)
        return groups

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return self.log_conditional(rows, event or {}, np.full((1, rows.shape[1]), np.nan), {})

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        integrator = self._integrator
        if (is_shadowed := ~np.isnan(rows).all(0) & ~np.isnan(given).all(0)).any():
            given = np.where(is_shadowed & ~np.isnan(rows), np.nan, given)
        own_rows, own_given = integrator.unoverridden(rows), integrator.unoverridden(given)
        own_event, own_condition = integrator.unoverridden_event(event), integrator.unoverridden_event(condition)
        logs = self._ensemble.log_conditional(own_rows, own_event, own_given, own_condition)
        # Nothing can be drawn for a row that the models find impossible.
        joint, places = np.where(np.isnan(rows), given, rows), np.flatnonzero(np.isfinite(logs))
        if not len(places):
            return logs
        before = integrator.log_evidence(given if len(given) == 1 else given[places], condition)
        after = integrator.log_evidence(joint[places], all_of([event, condition]))
        logs = logs.copy()
        logs[places] += after - np.where(before == -np.inf, np.nan, before)
        return logs

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        integrator, surprisals = self._integrator, np.zeros((len(rows), len(targets)))
        if own := [place for place, target in enumerate(targets) if target not in self._conditionals]:
            surprisals[:, own] = self._ensemble.surprisals(integrator.unoverridden(rows), [targets[at] for at in own])
        whole, lacks_input = integrator.log_evidence(rows, {}), np.isnan(rows[:, integrator.inputs]).any(1)
        for column, target in zip(surprisals.T, targets, strict=True):
            column[is_blank := np.isnan(rows[:, target])] = np.nan
            # Any other cell bears on an override only through a blank input.
            is_involved = target in self._conditionals or target in integrator.inputs
            if len(places := np.flatnonzero(~is_blank & (lacks_input | is_involved))):
                with np.errstate(invalid="ignore"):
                    column[places] += integrator.log_evidence(_without(rows[places], target), {}) - whole[places]
        return surprisals

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        n_variables, event = len(self._fitted.variables), event or {}
        given = np.full((1, n_variables), np.nan) if given is None else given
        targets, is_shared = list(range(n_variables) if targets is None else targets), len(given) == 1
        drawn = np.empty((n_rows, len(targets)))
        for places, _, posterior, owners in self._integrator.parts(given, event, rng):
            at = np.arange(n_rows) if is_shared else places
            if posterior is None:
                drawn[at] = self._draw_forward(len(at), rng, given[places], event, targets)
            elif (posterior.log_evidence == -np.inf).any():
                raise Impossible
            else:
                filled = posterior.fill(owners.repeat(n_rows) if is_shared else owners, rng.random(len(at)))
                # The conditions on the models' own variables have been met.
                rest = {j: region for j, region in event.items() if j in self._conditionals}
                drawn[at] = self._draw_forward(len(at), rng, filled, rest, targets)
        return np.where(np.isnan(given[:, targets]), drawn, given[:, targets])

    def _draw_forward(
        self, n_rows: int, rng: np.random.Generator, known: Floats, event: Event, targets: Sequence[int]
    ) -> Floats:
        """For rows in which every override that is observed has its inputs."""
        integrator, needed = self._integrator, set(targets)
        for target, conditional in reversed(list(self._conditionals.items())):
            needed |= set(conditional.inputs) if target in needed else set()
        columns = {j: np.broadcast_to(known[:, j], n_rows) for j in needed}
        if own := [j for j in sorted(needed) if j not in self._conditionals and np.isnan(known[:, j]).any()]:
            drawn = self._ensemble.sample(
                n_rows, rng, integrator.unoverridden(known), integrator.unoverridden_event(event), own
            )
            columns |= dict(zip(own, drawn.T, strict=True))
        for target, conditional in self._conditionals.items():
            if target in needed and np.isnan(known[0, target]):
                predicted, region = conditional.predict(columns), event.get(target)
                if region is not None and not (conditional.mass(predicted, region) > 0).all():
                    raise Impossible
                columns[target] = conditional.draw(predicted, rng, region)
        return np.column_stack([columns[j] for j in targets])

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        integrator, rows, labels = self._integrator, _without(rows, target), self._fitted.variables[target].labels
        chances = np.zeros((len(rows), 0 if labels is None else len(labels)))
        for places, unknown, posterior, owners in integrator.parts(rows, {}, np.random.default_rng(0), target):
            if posterior is None:
                chances[places] = integrator.labels(rows[places], target)
            elif target in unknown:
                _, codes, weights = (part[owners] for part in posterior.cells_of(target))
                np.add.at(chances, (places[:, None], np.nan_to_num(codes).astype(np.intp)), weights)
            else:
                filled, weights = self._completions(posterior, owners)
                each = integrator.labels(filled, target).reshape(*weights.shape, -1)
                chances[places] = np.einsum("rc,rcl->rl", weights, each)
        return chances

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        integrator, rows, parts = self._integrator, _without(rows, target), list[tuple[Ints, Marginals]]()
        for places, unknown, posterior, owners in integrator.parts(rows, {}, np.random.default_rng(0), target):
            if posterior is None:
                parts.append((places, integrator.numbers(rows[places], target)))
            elif target in unknown:
                lows, highs, weights = (part[owners] for part in posterior.cells_of(target))
                parts.append(
                    (places, Histogram(lows, highs, weights, self._fitted.variables[target].support or Support()))
                )
            else:
                filled, weights = self._completions(posterior, owners)
                parts.append((places, Mixture(integrator.numbers(filled, target), weights)))
        return Joined(parts)

    def _completions(self, posterior: Posterior, owners: Ints) -> tuple[Floats, Floats]:
        """A run of completed rows for each owner, and their weights, shaped (n_owners, n_completions)."""
        size = int(np.clip(_COMPLETIONS // len(owners), _LEAST_COMPLETIONS, _MOST_COMPLETIONS))
        if (n_cells := posterior.weights.shape[1]) <= size and (posterior.lows == posterior.highs).all():
            cells = np.tile(np.arange(n_cells), len(owners))
            return posterior.at(owners.repeat(n_cells), cells, np.zeros(len(cells))), posterior.weights[owners]
        filled = posterior.fill(owners.repeat(size), np.tile((np.arange(size) + 0.5) / size, len(owners)))
        return filled, np.full((len(owners), size), 1 / size)


def _without(rows: Floats, target: int) -> Floats:
    return np.where(np.arange(rows.shape[1]) == target, np.nan, rows)
