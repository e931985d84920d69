"""Any family's ensemble, with some variables drawn from overrides.

The joint is the models' own over the other variables, times each override given its inputs.
"""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.rows import without_asked_cells, without_variable
from bayesloom.engine.errors import Impossible
from bayesloom.engine.overrides.fitting import FittedOverrides
from bayesloom.engine.overrides.marginals import HistogramMarginals, JoinedMarginals, MixtureMarginals
from bayesloom.engine.overrides.posterior import InputPosterior, Integrator
from bayesloom.engine.pool import EnsembleWrapper
from bayesloom.engine.protocol import Ensemble, Event, Marginals, all_of
from bayesloom.engine.rules.ensemble import with_rules
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.variables.support import Support

# A prediction is averaged over completions of its row. The rows of one question share these, within the bounds.
_COMPLETIONS, _LEAST_COMPLETIONS, _MOST_COMPLETIONS = 8192, 32, 512


def with_overrides(ensemble: Ensemble, fitted: FittedOverrides | None, rules: Sequence[Rule] = ()) -> Ensemble:
    """Wrap an ensemble so that the overridden variables follow their overrides.

    The result does not yet keep the `rules`. They are needed here only to bound the inputs.
    """
    if fitted is None or not fitted.conditionals:
        return ensemble
    inputs = {j for conditional in fitted.conditionals.values() for j in conditional.inputs}
    # Inputs that meet a law but break one of these would be repaired later, and would then miss the law.
    bounds = [
        rule
        for rule in rules
        if rule.kind in ("equation", "order")
        and not inputs.isdisjoint(rule.members)
        and fitted.conditionals.keys().isdisjoint(rule.members)
    ]
    return OverriddenEnsemble(ensemble, fitted, bounds)


class OverriddenEnsemble(EnsembleWrapper):
    """An ensemble in which some variables follow overrides. `bounds` are the rules that limit their inputs."""

    def __init__(self, ensemble: Ensemble, fitted: FittedOverrides, bounds: Sequence[Rule]) -> None:
        super().__init__(ensemble)
        self._fitted, self._conditionals, self._bounds = fitted, fitted.conditionals, bounds
        self._integrator = Integrator(with_rules(ensemble, bounds, fitted.variables), fitted)

    def _wrap(self, model: Ensemble) -> Ensemble:
        return OverriddenEnsemble(model, self._fitted, self._bounds)

    @property
    def reads_blanks(self) -> bool:
        return self._wrapped.reads_blanks

    @property
    def costly_blanks(self) -> frozenset[int]:
        return frozenset(self._integrator.inputs)

    def independent_groups(self, n_variables: int) -> Ints:
        groups = self._wrapped.independent_groups(n_variables)
        for target, conditional in self._conditionals.items():
            groups = np.where(np.isin(groups, groups[list(conditional.inputs)]), groups[target], groups)
        return groups

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        integrator = self._integrator
        given = without_asked_cells(given, rows)
        own_rows, own_given = integrator.without_overridden(rows), integrator.without_overridden(given)
        own_event = integrator.event_without_overridden(event)
        own_condition = integrator.event_without_overridden(condition)
        logs = self._wrapped.log_conditional(own_rows, own_event, own_given, own_condition)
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
            surprisals[:, own] = self._wrapped.surprisals(
                integrator.without_overridden(rows), [targets[at] for at in own]
            )
        whole, lacks_input = integrator.log_evidence(rows, {}), np.isnan(rows[:, integrator.inputs]).any(1)
        for column, target in zip(surprisals.T, targets, strict=True):
            column[is_blank := np.isnan(rows[:, target])] = np.nan
            # Any other cell bears on an override only through a blank input.
            is_involved = target in self._conditionals or target in integrator.inputs
            if len(places := np.flatnonzero(~is_blank & (lacks_input | is_involved))):
                rest = without_variable(rows[places], target)
                with np.errstate(invalid="ignore"):
                    column[places] += integrator.log_evidence(rest, {}) - whole[places]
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
        for places, _, posterior, owners in self._integrator.by_blank_pattern(given, event, rng):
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
        """Draw by ancestral sampling, for rows in which every override that is observed has its inputs."""
        integrator, needed = self._integrator, set(targets)
        for target, conditional in reversed(list(self._conditionals.items())):
            needed |= set(conditional.inputs) if target in needed else set()
        columns = {j: np.broadcast_to(known[:, j], n_rows) for j in needed}
        if own := [j for j in sorted(needed) if j not in self._conditionals and np.isnan(known[:, j]).any()]:
            drawn = self._wrapped.sample(
                n_rows, rng, integrator.without_overridden(known), integrator.event_without_overridden(event), own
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
        integrator = self._integrator
        rows = without_variable(rows, target)
        labels = self._fitted.variables[target].labels
        chances = np.zeros((len(rows), 0 if labels is None else len(labels)))
        patterns = integrator.by_blank_pattern(rows, {}, np.random.default_rng(0), target)
        for places, unknown, posterior, owners in patterns:
            if posterior is None:
                chances[places] = integrator.prior_labels(rows[places], target)
            elif target in unknown:
                _, codes, weights = (part[owners] for part in posterior.histogram_of(target))
                np.add.at(chances, (places[:, None], np.nan_to_num(codes).astype(np.intp)), weights)
            else:
                filled, weights = self._completions(posterior, owners)
                each = integrator.prior_labels(filled, target).reshape(*weights.shape, -1)
                chances[places] = np.einsum("rc,rcl->rl", weights, each)
        return chances

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        integrator, rows, parts = self._integrator, without_variable(rows, target), list[tuple[Ints, Marginals]]()
        patterns = integrator.by_blank_pattern(rows, {}, np.random.default_rng(0), target)
        for places, unknown, posterior, owners in patterns:
            if posterior is None:
                parts.append((places, integrator.prior_numbers(rows[places], target)))
            elif target in unknown:
                lows, highs, weights = (part[owners] for part in posterior.histogram_of(target))
                support = self._fitted.variables[target].support or Support()
                parts.append((places, HistogramMarginals(lows, highs, weights, support)))
            else:
                filled, weights = self._completions(posterior, owners)
                parts.append((places, MixtureMarginals(integrator.prior_numbers(filled, target), weights)))
        return JoinedMarginals(parts)

    def _completions(self, posterior: InputPosterior, owners: Ints) -> tuple[Floats, Floats]:
        """A run of completed rows for each owner, and their weights, shaped (n_owners, n_completions)."""
        size = int(np.clip(_COMPLETIONS // len(owners), _LEAST_COMPLETIONS, _MOST_COMPLETIONS))
        if (n_bins := posterior.weights.shape[1]) <= size and (posterior.lows == posterior.highs).all():
            bins = np.tile(np.arange(n_bins), len(owners))
            return posterior.at(owners.repeat(n_bins), bins, np.zeros(len(bins))), posterior.weights[owners]
        filled = posterior.fill(owners.repeat(size), np.tile((np.arange(size) + 0.5) / size, len(owners)))
        return filled, np.full((len(owners), size), 1 / size)
