"""Making proposed cells keep the rules. Each in turn is derived if it can be, kept if it may be, or else replaced."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.protocol import Density, Event, is_within
from bayesloom.engine.rules.book import Rulebook
from bayesloom.engine.rules.kinds import Equation
from bayesloom.engine.rules.restricted import Restricted, restricted
from bayesloom.engine.rules.scales import Scale

# A part is moved by at most this many steps, to let an equation come out even.
_FARTHEST = 100


def mend(
    model: Density,
    book: Rulebook,
    rows: Floats,
    proposals: Iterable[tuple[int, Floats]],
    limits: Event,
    choose: Callable[[Restricted], Floats],
) -> None:
    """Fill the rows in place, from each variable's proposed cells. NaN proposes nothing."""
    for position, proposed in proposals:
        is_open = np.isnan(rows[:, position]) & ~np.isnan(proposed)
        if position in book.gaps:
            is_void = is_open & book.is_inapplicable(position, rows)
            rows[is_void, position] = book.blank_of(position)
            is_open &= ~is_void
        if not is_open.any():
            continue
        values = proposed.copy()
        if len(places := np.flatnonzero(is_open & ~book.allows(position, values[:, None], rows, limits)[:, 0])):
            allowed = restricted(model, book, position, rows[places], limits)
            chosen = choose(allowed)
            is_better = ~allowed.is_empty & (is_within(chosen, limits[position]) if position in limits else True)
            values[places[is_better]] = chosen[is_better]
        rows[is_open, position] = values[is_open]
        for rule in book.rules_of[position]:
            if isinstance(rule, Equation):
                _even_out(book, rule, position, rows, is_open, limits)
        book.deduce(rows, [position])


def _even_out(book: Rulebook, rule: Equation, position: int, rows: Floats, is_new: Bools, limits: Event) -> None:
    """Move a new cell to the nearest value that leaves the last part one that it can hold: a total's divisor, say."""
    is_open = np.isnan(rows[:, rule.members])
    is_last = is_open & (is_new & (is_open.sum(1) == 1))[:, None]
    scale = book.scales[position]
    is_last[:, 0] &= rule.scales[0].has_holes
    for last in np.flatnonzero(is_last.any(0)).tolist():
        places = np.flatnonzero(is_last[:, last])
        places = places[~_comes_out(rule, last, rows[places])]
        trial = rows[places]
        for shift in _shifts(scale) if len(places) else ():
            trial[:, position] = _moved(scale, rows[places, position], shift)
            if (is_even := _comes_out(rule, last, trial)).any():
                is_even &= book.allows(position, trial[:, [position]], trial, limits)[:, 0]
                rows[places[is_even], position] = trial[is_even, position]
                places, trial = places[~is_even], trial[~is_even]
            if not len(places):
                break


def _comes_out(rule: Equation, last: int, rows: Floats) -> Bools:
    numbers, scale = rule.numbers(rows), rule.scales[last]
    numbers[last] = scale.numbers(scale.cells(rule.solve(last, numbers), is_usual=True))
    return np.asarray(~np.isnan(numbers[last]) & ~rule.misses(numbers))


def _shifts(scale: Scale) -> Iterator[int]:
    reach = min(_FARTHEST, round((scale.most - scale.least) / scale.precision)) if scale.precision else 0
    return (sign * size for size in range(1, reach + 1) for sign in (-1, 1))


def _moved(scale: Scale, cells: Floats, shift: int) -> Floats:
    return scale.cells(scale.numbers(cells) + shift * scale.precision, is_usual=True)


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
