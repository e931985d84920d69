"""Densities and probabilities under rules.

They follow the chain rule in the order of drawing, with each cell's density renormalised over what the rules allow.
"""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.encoding.rows import without_asked_cells
from bayesloom.engine.protocol import Density, Event, all_of, intersect
from bayesloom.engine.rules.kinds import Equation
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.rules.sampling import RuleSampler, meets_event, non_blank_variables
from bayesloom.engine.rules.truncation import truncate
from bayesloom.engine.variables.variable import BLANK

# The chance of a slip against a rule that no row has broken.
_RAREST_SLIP = 1e-6
# A derived number that is not rounded is taken as known to this share of its column's range.
_SHARPEST = 1e-6
# A share of this many draws has a standard error of 0.003 at most. With fewer than the least hits it is too rough.
_DRAWS, _LEAST_HITS = 1 << 15, 100
_TINY = 1e-30


class RuleScorer:
    """Gives one model's log-densities under a rulebook."""

    def __init__(self, model: Density, book: Rulebook, sampler: RuleSampler) -> None:
        self._model, self._book, self._sampler = model, book, sampler

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        """As `Density.log_conditional`, under the rules."""
        given = without_asked_cells(given, rows)
        known = self._book.deduced(given)
        implied = self._sampler.implied_condition(known, condition)
        is_impossible = self._sampler.contradicts(known, implied)
        logs = np.zeros(max(len(rows), len(given)))
        if is_impossible.all():
            return logs + np.nan
        if not event or not np.isnan(rows).all():
            logs += self._log_cells(rows, known, implied)
            given = np.where(np.isnan(rows), given, rows)
        if event:
            logs = np.where(logs > -np.inf, logs + self._log_event(event, given, condition), logs)
        return np.where(is_impossible, np.nan, logs)

    def _log_unruled_probability(self, event: Event, known: Floats, condition: Event) -> Floats:
        """The log-probability of an event by the model alone."""
        if any(not len(region) for region in all_of([event, condition]).values()):
            return np.full(len(known), -np.inf)
        return self._model.log_conditional(np.full((1, known.shape[1]), np.nan), event, known, condition)

    def _log_cells(self, rows: Floats, known: Floats, condition: Event) -> Floats:
        """The log-density of the rows' cells: the model's for the free ones, adjusted for each member of a rule."""
        book = self._book
        if not (asked := [j for j in book.drawing_order if not np.isnan(rows[:, j]).all()]):
            return self._model.log_conditional(rows, {}, known, condition)
        shape = max(len(rows), len(known)), rows.shape[1]
        free, settled = (np.array(np.broadcast_to(cells, shape), order="F") for cells in (rows, known))
        logs, condition = self._log_applicable(free, settled, condition)
        # The model is given the true cell in place of one that was deduced, and is not asked about it.
        given = settled.copy() if any(not np.isnan(known[:, j]).all() for j in asked) else known
        looked_up = np.zeros(shape, bool)
        for position in asked:
            values = free[:, position].copy()
            is_derived, adjustments = self.rule_adjustment(position, values, settled, condition)
            logs += adjustments
            if book.variables[position].labels is not None:
                looked_up[:, position] = is_derived & np.isnan(known[:, position])
            free[is_derived & ~looked_up[:, position], position] = np.nan
            if given is not known:
                is_replaced = ~np.isnan(values) & ~np.isnan(given[:, position])
                given[is_replaced, position] = np.where(is_derived, values, np.nan)[is_replaced]
            settled[:, position] = np.where(np.isnan(values), settled[:, position], values)
            book.deduce(settled, [position])
        logs += self._log_by_stage(free, given, condition)
        if looked_up.any():
            # Dividing sums these labels out, as leaving them out would; but networks score whole rows far better.
            rest = np.where(looked_up | np.isnan(free), given, free)
            shares = self._model.log_conditional(np.where(looked_up, free, np.nan), {}, rest, condition)
            logs -= np.where(np.isfinite(shares), shares, 0)
        return logs

    def _log_by_stage(self, rows: Floats, given: Floats, condition: Event) -> Floats:
        """The model's log-density of the rows' cells, stage by stage if the model needs that."""
        stages = np.array(list(self._book.stage_of.values())) * self._book.is_staged_for(self._model)
        first, *later = np.unique(stages[~np.isnan(rows).all(0)]).tolist() or [0]
        logs = self._model.log_conditional(
            np.where(stages == first, rows, np.nan) if later else rows, {}, given, condition
        )
        for stage in later:
            earlier = np.where((stages < stage) & ~np.isnan(rows), rows, given)
            more = self._model.log_conditional(np.where(stages == stage, rows, np.nan), {}, earlier, condition)
            logs = np.where(logs > -np.inf, logs + more, logs)
        return logs

    def _log_applicable(self, rows: Floats, known: Floats, condition: Event) -> tuple[Floats, Event]:
        """The log-probability that the cells apply, where their causes are unknown; and the condition that follows."""
        logs, cells = np.zeros(len(rows)), np.where(np.isnan(rows), known, rows)
        for position in self._book.blank_rules:
            for cause, region in self._sampler.where_applicable([position]).items():
                if (is_open := np.isfinite(rows[:, position]) & np.isnan(cells[:, cause])).any():
                    logs[is_open] += self._log_unruled_probability({cause: region}, known[is_open], condition)
                    narrowed = all_of([condition, {cause: region}])
                    condition = narrowed if is_open.all() and np.isfinite(logs).all() else condition
        return logs, condition

    def rule_adjustment(self, position: int, values: Floats, settled: Floats, condition: Event) -> tuple[Bools, Floats]:
        """Whether the `settled` cells imply each value; its log-density if so, or else what to add to the model's."""
        book, rules = self._book, self._book.rules_of[position]
        has_value, is_deduced = np.isfinite(values), np.isfinite(settled[:, position])
        looseness = [rule.is_loose for rule in rules if isinstance(rule, Equation)]
        if looseness and all(looseness):
            # These leave several values, and the model knows best which of them are likely.
            settled, is_deduced = settled.copy(order="F"), np.zeros(len(values), bool)
            settled[:, position] = np.nan
        completed = settled.copy(order="F")
        completed[:, position] = values
        is_broken = has_value & np.any([rule.breaks(completed) for rule in rules], axis=0)
        is_derived = has_value & is_deduced & ~is_broken
        logs = np.zeros(len(values))
        if is_derived.any():
            logs[is_derived] = -np.log(self._widths(position, completed[is_derived]))
        # Where a variable does not apply, it is blank for certain.
        is_inapplicable = book.is_inapplicable(position, settled)
        is_derived |= is_inapplicable & (values == BLANK)
        kept = np.where(is_inapplicable, 0.0, 1.0)
        if len(places := np.flatnonzero(has_value & ~is_derived & ~is_inapplicable)):
            rows = settled[places]
            is_broken[places] |= ~book.allows(position, values[places, None], rows, condition)[:, 0]
            if len(places := places[~truncate(self._model, book, position, rows, condition).is_unconstrained]):
                kept[places] = truncate(self._model, book, position, settled[places], condition).mass(condition)
        slip_rate = max(_RAREST_SLIP, *(rule.slip_rate for rule in rules))
        # All that breaks a rule shares the chance of a slip, unless the model gives it less.
        penalties = np.minimum(np.log(slip_rate / np.maximum(1 - kept, _TINY)), 0)
        gains = -np.log(np.where(kept > _RAREST_SLIP, kept, 1))
        return is_derived, logs + np.where(is_broken, penalties, gains)

    def _widths(self, position: int, rows: Floats) -> Floats:
        """The length of the stretch of values that each row's equations leave; 1 for a label."""
        variable, widths = self._book.variables[position], np.full(len(rows), np.inf)
        if variable.labels is not None or variable.support is None:
            return np.ones(len(rows))
        for rule in self._book.rules_of[position]:
            if isinstance(rule, Equation):
                numbers = rule.numbers(rows)
                slopes = np.maximum(rule.slope(rule.members.index(position), numbers), _TINY)
                widths = np.fmin(widths, 2 * rule.tolerance(numbers) / slopes)
        scale = self._book.scales[position]
        span = (scale.most - scale.least) or 1.0
        return np.asarray(np.maximum(np.minimum(widths, span), variable.support.step or _SHARPEST * span))

    def _log_event(self, event: Event, given: Floats, condition: Event) -> Floats:
        """An event's log-probability under the rules: from the model, or by Monte Carlo where that would be off."""
        sampler, known = self._sampler, self._book.deduced(given)
        logs = self._log_modelled_event(event, known, sampler.implied_condition(known, condition))
        # Where repair changes much, or rules tie the event's own variables, only the draws' share agrees with them.
        unknown = [j for j in event if np.isnan(known[0, j])]
        groups = [self._book.group_of[j] for j in unknown if j in self._book.group_of]
        is_single = len(given) == 1 and unknown and logs[0] > -np.inf
        if is_single and (len(set(groups)) < len(groups) or sampler.is_shifted_by_repair([*event, *condition])):
            drawn = sampler.sample(_DRAWS, np.random.default_rng(0), given, condition, list(event))
            if (n_hits := meets_event(drawn, list(event), event).sum()) >= _LEAST_HITS:
                return np.log([n_hits / _DRAWS])
            return np.asarray(np.minimum(logs, np.log((n_hits + 3) / _DRAWS)))
        return logs

    def _log_modelled_event(self, event: Event, known: Floats, condition: Event) -> Floats:
        """The model's log-probability of an event, corrected for each variable's truncation."""
        book, logs = self._book, np.zeros(len(known))
        applying = self._sampler.where_applicable(non_blank_variables(event))
        is_barred = self._sampler.contradicts(known, all_of([event, condition, applying]))
        if is_barred.all():
            return logs - np.inf
        if applying:
            logs, condition = self._log_unruled_probability(applying, known, condition), all_of([condition, applying])
        logs = logs + self._log_unruled_probability(event, known, condition)
        for position in non_blank_variables(event):
            if position in book.rules_of:
                logs += self._log_truncation_gain(position, event[position], known, condition)
        return np.where(is_barred, -np.inf, np.minimum(logs, 0))

    def _log_truncation_gain(self, position: int, region: Floats, known: Floats, condition: Event) -> Floats:
        """What is added to the log-probability of one variable's region, by cutting away what is not allowed."""
        gains = np.zeros(len(known))
        is_unconstrained = truncate(self._model, self._book, position, known, condition).is_unconstrained
        if len(places := np.flatnonzero(np.isnan(known[:, position]) & ~is_unconstrained)):
            allowed = truncate(self._model, self._book, position, known[places], condition)
            region = intersect(region, condition.get(position, region))
            part, kept = allowed.mass(condition, region), allowed.mass(condition)
            whole = allowed.mass(condition, region, is_cut=False)
            gains[places] = np.log(part + _TINY) - np.log(kept + _TINY) - np.log(whole + _TINY)
        return gains
