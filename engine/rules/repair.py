"""Repairing proposed cells so that rows keep the rules. Each in turn is derived, or else kept, or else replaced."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.protocol import Density, Event, is_within
from bayesloom.engine.rules.kinds import Equation
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.rules.truncation import EVERYWHERE, Truncated, truncate

# A part is moved by at most this many steps, to let an equation come out even.
_MOST_STEPS = 100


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
        for rule in book.rules_of[position]:
            if isinstance(rule, Equation):
                _nudge_until_solvable(book, rule, position, rows, is_open, limits)
        book.deduce(rows, [position])


def _nudge_until_solvable(
    book: Rulebook, rule: Equation, position: int, rows: Floats, is_new: Bools, limits: Event
) -> None:
    """Move each new cell to the nearest value that leaves the equation a solution which its blank members can hold.

    That makes a quantity divide its total, or a delay end on a working day.
    """
    is_open, scale = np.isnan(rows[:, rule.members]), book.scales[position]
    n_open = is_open.sum(1)
    is_tight = (n_open == 1) & (rule.scales[0].has_holes | ~is_open[:, 0])
    is_tight |= (n_open == 2) & rule.is_product & ~is_open[:, 0]
    if not scale.precision or not (is_tight := is_tight & is_new).any():
        return
    for pattern in np.unique(is_open[is_tight], axis=0):
        open_places = sorted(np.flatnonzero(pattern).tolist(), key=lambda place: rule.scales[place].n_steps)
        places = np.flatnonzero(is_tight & (is_open == pattern).all(1))
        places = places[~_is_solvable(rule, open_places, rule.numbers(rows[places]))]
        trial = rows[places]
        for size, sign in itertools.product(range(1, int(min(_MOST_STEPS, scale.n_steps)) + 1), (-1, 1)):
            if not len(places):
                break
            moved = scale.numbers(rows[places, position]) + sign * size * scale.precision
            trial[:, position] = scale.cells(moved, is_usual=True)
            if (is_solvable := _is_solvable(rule, open_places, rule.numbers(trial))).any():
                is_solvable &= book.allows(position, trial[:, [position]], trial, limits)[:, 0]
                rows[places[is_solvable], position] = trial[is_solvable, position]
                places, trial = places[~is_solvable], trial[~is_solvable]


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
