"""Sampling rows that keep the rules, from a model that knows nothing of them: draw, repair, and redraw if stuck."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Impossible
from bayesloom.engine.protocol import Density, Event, all_of, is_within
from bayesloom.engine.rules.repair import repair_rows
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.rules.truncation import truncate
from bayesloom.engine.variables.variable import BLANK

_CELLS_AT_ONCE = 1 << 21
# A row whose early cells leave no room for the later ones is drawn again, this many times at most.
_MOST_TRIES = 12
_PILOT_ROWS = 2000
# Where repair shifts a variable's cells by more than this share of its distribution, the model's own answers are off.
_MOST_REPAIR_SHIFT = 0.01
# Conditions that are likelier than this are met by throwing draws away.
_LEAST_ACCEPTED = 0.05


class RuleSampler:
    """Draws rows from one model under a rulebook."""

    def __init__(self, model: Density, book: Rulebook) -> None:
        self._model, self._book = model, book

    @cached_property
    def _shifted_by_repair(self) -> set[int]:
        """The variables in groups whose distribution repair changes so much that the model's own answers would be off.

        It is measured on a pilot sample.
        """
        book, rng, shifted = self._book, np.random.default_rng(0), set[int]()
        order = [j for j in book.drawing_order if j not in book.blank_rules]
        nothing = np.full((1, len(book.variables)), np.nan)
        proposed = self._model.sample(_PILOT_ROWS, rng, nothing, None, order)
        rows = self._repaired(nothing, dict(zip(order, proposed.T, strict=True)), {}, rng)
        for position, before in zip(order, proposed.T, strict=True):
            after = np.where(np.isfinite(rows[:, position]), rows[:, position], before)
            if book.variables[position].labels is None:
                shifts = np.abs(np.subtract(*np.searchsorted(np.sort(before), [after, before]))) / _PILOT_ROWS
            else:
                shifts = (after != before) / 2
            if shifts.mean() > _MOST_REPAIR_SHIFT:
                shifted |= book.group_of[position]
        return shifted

    def is_shifted_by_repair(self, positions: Collection[int]) -> bool:
        return any(j in self._book.rules_of and j in self._shifted_by_repair for j in positions)

    def where_applicable(self, positions: Collection[int]) -> dict[int, Floats]:
        """The event, on their causes, that these variables apply."""
        book = self._book
        rules = [rule for j in positions for rule in book.blank_rules.get(j, ())]
        return all_of({rule.cause: rule.applicable_region(book.variables[rule.cause])} for rule in rules)

    def implied_condition(self, given: Floats, condition: Event) -> dict[int, Floats]:
        """The condition, with what it implies: that its variables apply, as do those of a single given row."""
        shown = [j for j in self._book.blank_rules if len(given) == 1 and np.isfinite(given[0, j])]
        causes = {j: region for j, region in self.where_applicable(shown).items() if np.isnan(given[0, j])}
        return all_of([condition, causes, self.where_applicable(non_blank_variables(condition))])

    def contradicts(self, known: Floats, event: Event) -> Bools:
        """Whether the rules leave each row no way to meet the event."""
        found = np.zeros(len(known), bool)
        for position in event.keys() & self._book.rules_of.keys():
            cells = known[:, position]
            found |= ~np.isnan(cells) & ~is_within(cells, event[position])
            if position in non_blank_variables(event) and not self._is_new_label(position, event[position]):
                found |= np.isnan(cells) & truncate(self._model, self._book, position, known, event).is_empty
        return found

    def _is_new_label(self, position: int, region: Floats) -> bool:
        labels = self._book.variables[position].labels
        return labels is not None and bool((region[:, 0] >= len(labels)).all())

    def sample(
        self, n_rows: int, rng: np.random.Generator, given: Floats, event: Event, targets: Sequence[int]
    ) -> Floats:
        """Draw rows that keep the rules, as `Density.sample` does."""
        known = self._book.deduced(given)
        condition = self.implied_condition(known, event)
        if self.contradicts(known, condition).any():
            raise Impossible
        if len(given) == 1 and (drawn := self._sample_by_rejection(n_rows, rng, given, event, targets)) is not None:
            return drawn
        return self._sample_with_retries(n_rows, rng, known, condition, targets)

    def _sample_by_rejection(
        self, n_rows: int, rng: np.random.Generator, given: Floats, event: Event, targets: Sequence[int]
    ) -> Floats | None:
        """Rejection sampling, for conditions on variables that repair shifts. None if they are absent or rare."""
        book = self._book
        labelled = [j for j in book.rules_of if book.variables[j].labels is not None and given[0, j] >= 0]
        regions = all_of([event, {j: given[:, [j, j]] for j in labelled}])
        if not (tested := {j: region for j, region in regions.items() if self.is_shifted_by_repair([j])}):
            return None
        known = book.deduced(np.where(np.isin(range(given.shape[1]), list(tested)), np.nan, given))
        rest = self.implied_condition(known, {j: region for j, region in event.items() if j not in tested})
        columns, kept, n_tried, n_kept = list(dict.fromkeys([*targets, *tested])), [], 0, 0
        while not n_tried or n_kept < n_rows:
            size = min(int(1.1 * (n_rows - n_kept) * n_tried / n_kept), _CELLS_AT_ONCE // len(columns)) if n_kept else 0
            drawn = self._sample_with_retries(size + _PILOT_ROWS, rng, known, rest, columns)
            kept.append(drawn[meets_event(drawn, columns, tested)])
            n_tried, n_kept = n_tried + len(drawn), n_kept + len(kept[-1])
            if len(kept) == 1 and n_kept < _LEAST_ACCEPTED * n_tried:
                return None
        return np.concatenate(kept)[:n_rows, [columns.index(target) for target in targets]]

    def _sample_with_retries(
        self, n_rows: int, rng: np.random.Generator, known: Floats, event: Event, targets: Sequence[int]
    ) -> Floats:
        """Draw and repair in batches, drawing again each row that still breaks a rule."""
        if not (order := self._needed_members(targets, event)):
            return self._model.sample(n_rows, rng, known, event, targets)
        drawn, size = np.empty((len(targets), n_rows)).T, max(_CELLS_AT_ONCE // known.shape[1], 1)
        for start in range(0, n_rows, size):
            places = np.arange(start, min(start + size, n_rows))
            for attempt in range(_MOST_TRIES):
                own = known if len(known) == 1 else known[places]
                rows = self._sample_once(len(places), rng, own, event, targets, order)
                drawn[places] = rows[:, targets]
                is_stuck = self._is_stuck(rows, own, event, order)
                if not is_stuck.any() or (attempt > 2 and is_stuck.all() and len(places) > _MOST_TRIES):
                    break
                places = places[is_stuck]
        return drawn

    def _needed_members(self, targets: Sequence[int], event: Event) -> list[int]:
        """The variables that must be settled for the targets' sake, in order. Those with conditions are first."""
        book, costly = self._book, self._model.costly_blanks
        order = sorted(book.drawing_order, key=lambda j: (j not in event, costly.isdisjoint(book.group_of[j])))
        last = {book.group_of[j]: place for place, j in enumerate(order) if j in targets}
        return [j for place, j in enumerate(order) if place <= last.get(book.group_of[j], -1)]

    def _sample_once(
        self,
        n_rows: int,
        rng: np.random.Generator,
        known: Floats,
        event: Event,
        targets: Sequence[int],
        order: Sequence[int],
    ) -> Floats:
        """Draw whole rows from the model and repair them, stage by stage if the model needs that."""
        is_staged = self._book.is_staged_for(self._model)
        stages = {j: 0 if j in event or not is_staged else self._book.stage_of[j] for j in [*order, *targets, *event]}
        for stage in sorted(set(stages.values())):
            columns = [j for j in stages if stages[j] == stage]
            proposed = self._model.sample(n_rows, rng, known, {} if stage else event, columns)
            known = self._repaired(known, dict(zip(columns, proposed.T, strict=True)), event, rng)
        return known

    def _repaired(self, known: Floats, proposed: dict[int, Floats], event: Event, rng: np.random.Generator) -> Floats:
        """The known rows, completed with the proposed cells as far as the rules allow."""
        book, n_rows = self._book, len(next(iter(proposed.values())))
        rows = np.array(np.broadcast_to(known, (n_rows, known.shape[1])), order="F")
        for position, values in proposed.items():
            if position not in book.rules_of:
                rows[:, position] = values
            elif book.variables[position].informative_blanks:
                rows[values == BLANK, position] = BLANK
        ruled = [(position, values) for position, values in proposed.items() if position in book.rules_of]
        repair_rows(self._model, book, rows, ruled, event, lambda allowed: allowed.draw(rng))
        return rows

    def _is_stuck(self, rows: Floats, known: Floats, event: Event, order: Sequence[int]) -> Bools:
        """Whether each row misses the event, or breaks a rule that its known cells did not."""
        is_stuck = ~meets_event(rows, range(rows.shape[1]), {j: event[j] for j in order if j in event})
        for rule in self._book.rules:
            if not set(order).isdisjoint(rule.members):
                is_stuck |= rule.breaks(rows) & ~rule.breaks(known)
        return is_stuck


def non_blank_variables(event: Event) -> list[int]:
    """The variables that an event requires not to be blank."""
    return [position for position, region in event.items() if not (region[:, 1] == BLANK).any()]


def meets_event(drawn: Floats, columns: Sequence[int], event: Event) -> Bools:
    """Whether each row meets the event. `columns` names the variables of the rows' columns."""
    is_met = np.ones(len(drawn), bool)
    for position, region in event.items():
        is_met &= is_within(drawn[:, columns.index(position)], region)
    return is_met
