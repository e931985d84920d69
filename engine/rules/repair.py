"""Repairing proposed cells so that rows keep the rules. Each in turn is derived, or else kept, or else replaced."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.protocol import Density, Event, is_within
from bayesloom.engine.rules.kinds import Equation
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.rules.truncation import EVERYWHERE, Truncated, truncate

# A part is moved by at most this many steps, to let an equation come out even.
_MOST_STEPS = 100
_CELLS_TRIED_AT_ONCE = 1 << 15

RowTest = Callable[[Floats], Bools]


def repair_rows(
    model: Density,
    book: Rulebook,
    rows: Floats,
    proposals: Iterable[tuple[int, Floats]],
    limits: Event,
    choose: Callable[[Truncated], Floats],
) -> None:
    """Fill the rows' blanks in place, from each variable's proposed cells. NaN proposes nothing.

    Where the rules bar a proposal, `choose` picks a value from the model's distribution over what they allow.
    """
    for position, proposed in proposals:
        is_open = np.isnan(rows[:, position]) & ~np.isnan(proposed)
        if position in book.blank_rules:
            is_inapplicable = is_open & book.is_inapplicable(position, rows)
            rows[is_inapplicable, position] = book.blank_of(position)
            is_open &= ~is_inapplicable
        if not is_open.any():
            continue
        values = proposed.copy()
        if len(places := np.flatnonzero(is_open & ~book.allows(position, values[:, None], rows, limits)[:, 0])):
            chosen = choose(truncate(model, book, position, rows[places], limits))
            values[places] = np.where(is_within(chosen, limits.get(position, EVERYWHERE)), chosen, values[places])
        rows[is_open, position] = values[is_open]
        if position in book.scales and book.scales[position].precision:
            for tested, is_solvable in _solvability_tests(model, book, position, rows, is_open, limits):
                _nudge(book, position, rows, tested[~is_solvable(rows[tested])], limits, is_solvable)
        book.deduce(rows, [position])


def _solvability_tests(
    model: Density, book: Rulebook, position: int, rows: Floats, is_new: Bools, limits: Event
) -> Iterator[tuple[Ints, RowTest]]:
    """The rows in which a new cell may leave equations with no solution on their grids, and a test of that for each.

    A quantity must divide its total, say, and a delay must end on a working day.
    """
    for rule in (rule for rule in book.rules_of[position] if isinstance(rule, Equation)):
        is_open = np.isnan(rows[:, rule.members])
        n_open = is_open.sum(1)
        is_tight = (n_open == 1) & (rule.scales[0].has_holes | ~is_open[:, 0])
        is_tight |= (n_open == 2) & rule.is_product & ~is_open[:, 0]
        if not (is_tight := is_tight & is_new).any():
            continue
        for pattern in np.unique(is_open[is_tight], axis=0):
            open_places = sorted(np.flatnonzero(pattern).tolist(), key=lambda place: rule.scales[place].n_steps)
            yield np.flatnonzero(is_tight & (is_open == pattern).all(1)), partial(_has_solution, rule, open_places)

    # A known result can pin a blank part so narrowly that another equation of that part's has no solution.
    chain = [rule for rule in book.rules if isinstance(rule, Equation) and rule.members[0] in book.group_of[position]]
    is_pinned = np.zeros(len(rows), bool)
    for first, second in itertools.permutations(chain, 2):
        if shared := [member for member in first.members[1:] if member in second.members]:
            is_pinned |= ~np.isnan(rows[:, first.members[0]]) & np.isnan(rows[:, shared]).any(1)
    if len(places := np.flatnonzero(is_pinned & is_new)):
        yield places, partial(_leaves_room, model, book, chain, limits)


def _nudge(book: Rulebook, position: int, rows: Floats, places: Ints, limits: Event, is_solvable: RowTest) -> None:
    """Move a variable's cell in some rows to the nearest allowed value that passes a test, if one is near enough."""
    scale = book.scales[position]
    shifts = np.outer(np.arange(1, int(min(_MOST_STEPS, scale.n_steps)) + 1), [-1, 1]).ravel() * scale.precision
    while len(places) and len(shifts):
        tried, shifts = np.split(shifts, [max(_CELLS_TRIED_AT_ONCE // (len(places) * rows.shape[1]), 1)])
        moved = np.add.outer(scale.numbers(rows[places, position]), tried)
        trial = rows[places].repeat(len(tried), axis=0)
        trial[:, position] = scale.cells(moved.ravel(), is_usual=True)
        if (passes := is_solvable(trial)).any():
            passes &= book.allows(position, trial[:, [position]], trial, limits)[:, 0]
            by_shift, cells = passes.reshape(moved.shape), trial[:, position].reshape(moved.shape)
            is_done = by_shift.any(1)
            rows[places[is_done], position] = cells[is_done, by_shift[is_done].argmax(1)]
            places = places[~is_done]


def _leaves_room(model: Density, book: Rulebook, chain: Sequence[Equation], limits: Event, rows: Floats) -> Bools:
    """Whether what follows from each row keeps these equations, and leaves each of their blank members some value."""
    deduced, has_room = book.deduced(rows), np.ones(len(rows), bool)
    for member in sorted({member for rule in chain for member in rule.members}):
        if len(places := np.flatnonzero(has_room & np.isnan(deduced[:, member]))):
            allowed = truncate(model, book, member, deduced[places], limits)
            has_room[places] = ~allowed.is_empty
            # Bounds cannot tell which way a result will round when it falls on a half, but trying the value can.
            deduced[places, member] = allowed.only_value()
            book.deduce(deduced, [member])
    for rule in chain:
        has_room &= ~rule.breaks(deduced) | rule.breaks(rows)
    return has_room


def _has_solution(rule: Equation, open_places: list[int], rows: Floats) -> Bools:
    return _is_solvable(rule, open_places, rule.numbers(rows))


def _is_solvable(rule: Equation, open_places: list[int], numbers: list[Floats]) -> Bools:
    """Whether some values of the blank members keep the equation. One with too many to try is taken to have one."""
    place, *later = open_places
    scale, n_rows = rule.scales[place], len(numbers[0])
    if not later:
        solved = rule.solve(place, numbers)
        numbers[place] = scale.numbers(scale.cells(np.nan_to_num(solved, nan=scale.least), is_usual=True))
        return np.asarray(~np.isnan(rule.solve(0, numbers)) & ~rule.misses(numbers))
    found = np.full(n_rows, scale.n_steps > _MOST_STEPS)
    for step in range(int(min(scale.n_steps, _MOST_STEPS)) + 1):
        if not len(rows := np.flatnonzero(~found)):
            break
        trial = [column[rows] for column in numbers]
        trial[place] = np.full(len(rows), scale.least + step * scale.precision)
        found[rows] = _is_solvable(rule, later, trial)
    return found


def linked_blanks(book: Rulebook, rows: Floats, target: int) -> dict[int, Ints]:
    """For each variable, the rows in which its blank bears on the target's, directly or through other blanks."""
    reached, waiting = {target: np.isnan(rows[:, target])}, [target]
    while waiting:
        position = waiting.pop()
        for other in book.neighbours(position):
            earlier = reached.get(other, np.zeros(len(rows), bool))
            if (is_new := reached[position] & np.isnan(rows[:, other]) & ~earlier).any():
                reached[other] = earlier | is_new
                waiting.append(other)
    return {position: np.flatnonzero(is_reached) for position, is_reached in reached.items()}
