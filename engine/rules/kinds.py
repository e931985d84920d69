"""The kinds of rule. Each is about encoded rows, and says nothing of a row in which one of its members is blank."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.encoding.rows import by_code
from bayesloom.engine.protocol import as_region, is_within
from bayesloom.engine.rules.scales import Scale
from bayesloom.engine.variables.variable import Variable

# For each row, the least value that a variable can have, for side -1, or the greatest, for 1.
Bound = Callable[[int, int], Floats]

SECONDS_IN = {"weeks": 604_800, "days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
# A pair of labels is the first's code times this, plus the second's.
PAIR_BASE = 1 << 26
_MOST_SPELT = 6
# An equation is solved for its result unless a part spreads over this many times the result's range.
_MOST_CANCELLATION = 2


@dataclass(frozen=True, eq=False)
class Rule:
    """The base of all kinds of rule."""

    kind: ClassVar[str]
    # Variables, by position.
    members: tuple[int, ...]
    # The share of the table's rows that break it.
    slip_rate: float = field(default=0.0, kw_only=True)
    is_added: bool = field(default=False, kw_only=True)

    def covers(self, rows: Floats) -> Bools:
        """Whether the rule says anything of each row."""
        return np.asarray(np.isfinite(rows[:, self.members]).all(1))

    def breaks(self, rows: Floats) -> Bools:
        """Whether each row is an exception to the rule."""
        raise NotImplementedError

    def words(self, variables: Sequence[Variable]) -> str:
        """The rule as a user would write it."""
        raise NotImplementedError

    def names(self, variables: Sequence[Variable]) -> list[str]:
        """The members' names, quoted where they need it."""
        names = (variables[member].name for member in self.members)
        return [name if re.fullmatch(r"[^\W\d]\w*", name) else _quoted(name, '"') for name in names]


@dataclass(frozen=True, eq=False)
class Equation(Rule):
    """The first member is the constant plus the others times their weights, or times the others to those powers."""

    kind = "equation"
    scales: tuple[Scale, ...]
    weights: tuple[float, ...]
    constant: float
    is_product: bool
    # The parts were rounded too, after the result had been worked out.
    is_loose: bool = False

    @property
    def signed_weights(self) -> tuple[float, ...]:
        """A weight for each member, with all of them on one side of the equation."""
        return (-1.0, *self.weights)

    @property
    def is_monotone(self) -> bool:
        """Whether the result moves one way with each part."""
        return not self.is_product or (self.constant > 0 and all(scale.end(-1) >= 0 for scale in self.scales))

    @property
    def member_to_settle(self) -> int:
        """The member to work out from the others: the result, unless a part varies much more.

        A small difference between two large numbers would take on all of their errors.
        """
        if self.is_product and any(scale.least <= 0 for scale in self.scales):
            return self.members[0]
        ends = np.array([(scale.least, scale.most) for scale in self.scales])
        spreads = np.abs(self.signed_weights) * np.ptp(np.log(ends) if self.is_product else ends, axis=1)
        return self.members[int(spreads.argmax()) if spreads.max() > _MOST_CANCELLATION * spreads[0] else 0]

    def weight_of(self, member: int) -> float:
        return self.signed_weights[self.members.index(member)] if member in self.members else 0.0

    def numbers(self, rows: Floats) -> list[Floats]:
        """The members' columns, as numbers."""
        return [scale.numbers(rows[:, member]) for member, scale in zip(self.members, self.scales, strict=True)]

    @np.errstate(all="ignore")
    def solve(self, place: int, numbers: Sequence[Floats]) -> Floats:
        """Solve for the member at `place`, from the others' numbers; NaN where they leave it open."""
        own = self.signed_weights[place]
        others = [(numbers[at], weight) for at, weight in enumerate(self.signed_weights) if at != place]
        if self.is_product:
            solved = (self.constant * np.prod([x**weight for x, weight in others], axis=0)) ** (-1 / own)
        else:
            solved = (self.constant + sum(x * weight for x, weight in others)) / -own
        return np.where(np.isfinite(solved), solved, np.nan)

    @np.errstate(all="ignore")
    def slope(self, place: int, numbers: Sequence[Floats]) -> Floats:
        """The absolute derivative of the gap between the two sides, with respect to one member."""
        weight = abs(self.signed_weights[place])
        if self.is_product and place:
            return np.nan_to_num(np.abs(weight * numbers[0] / numbers[place]), posinf=0.0)
        return np.full(len(numbers[place]), weight)

    def tolerance(self, numbers: Sequence[Floats]) -> Floats:
        """The largest gap between the two sides that rounding can explain."""
        noise = 4 * max(scale.noise for scale in self.scales)
        total = np.full(len(numbers[0]), self.scales[0].precision * (0.5 + 1e-6))
        for place, scale in enumerate(self.scales):
            error = noise * np.abs(numbers[place]) + (scale.rounding if self.is_loose and place else 0)
            total += self.slope(place, numbers) * error
        return total

    def determines(self, place: int, numbers: Sequence[Floats]) -> Bools:
        """Whether the others leave one member a single value. A result that was rounded may leave a part several."""
        scale = self.scales[place]
        # Where `bound` can say nothing, the middle value must do.
        is_only_way = not place or not self.is_monotone
        finest = scale.precision or 1e-6 * (scale.most - scale.least)
        blur = 2 * self.tolerance(numbers) if self.is_loose and self.is_product else self.scales[0].precision
        return np.asarray(blur <= 1.5 * finest * self.slope(place, numbers)) | is_only_way

    def misses(self, numbers: Sequence[Floats]) -> Bools:
        """Whether the two sides differ by more than the tolerance, in each row of the members' numbers."""
        return np.abs(numbers[0] - self.solve(0, numbers)) > self.tolerance(numbers)

    def breaks(self, rows: Floats) -> Bools:
        return self.misses(self.numbers(rows))

    def bound(self, member: int, side: int, bound: Bound) -> Floats:
        """How far one member can go to one side, while the others keep within their bounds; NaN for no limit."""
        place, weights = self.members.index(member), self.signed_weights
        if not self.is_monotone:
            return np.array([np.nan])
        ends = [
            np.empty(0)
            if other == member
            else self._member_bound(at, side * int(np.sign(-weights[at] * weights[place])), bound)
            for at, other in enumerate(self.members)
        ]
        ends[place] = self.solve(place, ends)
        # The result was rounded, so the true one may lie a little beyond either end.
        with np.errstate(invalid="ignore"):
            slack = np.nan_to_num(self.tolerance(ends), posinf=0) * (1 - 1e-7)
        if not place:
            return ends[0] + side * slack
        ends[0] = np.maximum(ends[0] + side * np.sign(weights[place]) * slack, 0 if self.is_product else -np.inf)
        return self.solve(place, ends)

    def _member_bound(self, place: int, side: int, bound: Bound) -> Floats:
        """One member's bound. A remainder, such as the minute in 100 * hour + minute, keeps to its seen range."""
        scale, end = self.scales[place], bound(self.members[place], side)
        units = [abs(weight) * other.precision for weight, other in zip(self.signed_weights, self.scales, strict=True)]
        is_remainder = not self.is_product and abs(self.signed_weights[place]) * (scale.most - scale.least) < max(units)
        return np.clip(end, scale.least, scale.most) if is_remainder else end

    def words(self, variables: Sequence[Variable]) -> str:
        result, *names = self.names(variables)
        parts = sorted(zip(self.weights, names, self.scales[1:], strict=True), key=lambda part: part[0] < 0)
        if self.is_product:
            text = "" if self.constant == 1 and parts[0][0] > 0 else f" * {self.constant:.12g}"
            for power, name, _ in parts:
                text += f" {'*' if power > 0 else '/'} {name}" + (f" ^ {abs(power):g}" if abs(power) != 1 else "")
            return f"{result} = {text[3:]}"
        terms = [(weight, self._format_term(abs(weight), name, scale.kind)) for weight, name, scale in parts]
        if self.constant:
            constant = self.constant, self._format_term(abs(self.constant), "", "number")
            terms.insert(len(terms) * (parts[0][0] > 0), constant)
        text = " ".join(f"{'+' if sign > 0 else '-'} {term}" for sign, term in terms)
        return f"{result} = {text.removeprefix('+ ')}"

    def _format_term(self, size: float, name: str, kind: str) -> str:
        """One term of a sum, as text. A plain number that is added to a time is given its unit."""
        unit = ""
        if kind == "number" and self.scales[0].kind != "number":
            unit = next((unit for unit, seconds in SECONDS_IN.items() if size % seconds == 0), "seconds")
            size /= SECONDS_IN[unit]
        return f"{name if size == 1 and name else f'{size:.12g} * {name}'.removesuffix(' * ')} {unit}".rstrip()


@dataclass(frozen=True, eq=False)
class Order(Rule):
    """The first member is at most the second."""

    kind = "order"
    scales: tuple[Scale, ...]
    is_strict: bool = False

    def breaks(self, rows: Floats) -> Bools:
        low, high = (scale.numbers(rows[:, member]) for member, scale in zip(self.members, self.scales, strict=True))
        return low >= high if self.is_strict else low > high

    def bound(self, member: int, side: int, bound: Bound) -> Floats:
        """How far one member can go to one side, while the other keeps within its bounds; NaN for no limit."""
        if member == (other := self.members[side > 0]):
            return np.array([np.nan])
        return np.nextafter(bound(other, side), -side * np.inf) if self.is_strict else bound(other, side)

    def words(self, variables: Sequence[Variable]) -> str:
        low, high = self.names(variables)
        return f"{high} {'>' if self.is_strict else '>='} {low}"


@dataclass(frozen=True, eq=False)
class Pairing(Rule):
    """The base of the rules that say which labels of two variables go together."""

    def forbids(self, first: Floats, second: Floats) -> Bools:
        """Whether the rule bars each pair of labels, given as codes that broadcast against each other."""
        raise NotImplementedError

    def breaks(self, rows: Floats) -> Bools:
        return self.forbids(rows[:, self.members[0]], rows[:, self.members[1]])


@dataclass(frozen=True, eq=False)
class Lookup(Pairing):
    """A functional dependency: the first member's label fixes the second's."""

    kind = "lookup"
    # For each of the first's labels, the second's; NaN where the table does not settle it.
    table: Floats

    def forbids(self, first: Floats, second: Floats) -> Bools:
        fixed = by_code(self.table, first)
        return np.asarray((fixed != second) & (fixed >= 0) & (second >= 0))

    def words(self, variables: Sequence[Variable]) -> str:
        return " fixes ".join(self.names(variables))


@dataclass(frozen=True, eq=False)
class Exclusion(Pairing):
    """Some pairs of the two members' labels never occur."""

    kind = "exclusion"
    # See `PAIR_BASE`.
    pairs: Ints

    @cached_property
    def _table(self) -> tuple[list[Floats], Bools]:
        """Each member's place in the table for each code, and the table. Place 0 is for labels that exclude none."""
        places, sides = [], np.divmod(self.pairs, PAIR_BASE)
        for codes in map(np.unique, sides):
            places.append(np.zeros(codes[-1] + 1))
            places[-1][codes] = np.arange(1, len(codes) + 1)
        table = np.zeros([int(own.max()) + 1 for own in places], bool)
        table[places[0][sides[0]].astype(np.intp), places[1][sides[1]].astype(np.intp)] = True
        return places, table

    def forbids(self, first: Floats, second: Floats) -> Bools:
        (rows, columns), table = self._table
        return np.asarray(table[by_code(rows, first, 0).astype(np.intp), by_code(columns, second, 0).astype(np.intp)])

    def words(self, variables: Sequence[Variable]) -> str:
        sides, names = np.divmod(self.pairs, PAIR_BASE), self.names(variables)
        # The labels that exclude the same others share a clause.
        clauses: dict[tuple[int, ...], list[int]] = {}
        for code in np.unique(sides[0]).tolist():
            clauses.setdefault(tuple(sides[1][sides[0] == code].tolist()), []).append(code)
        first, second = (variables[member] for member in self.members)
        texts = [
            f"{_format_labels(names[0], first, own)} excludes {_format_labels(names[1], second, others)}"
            for others, own in clauses.items()
        ]
        return " and ".join(texts[:2]) + (f" and {len(texts) - 2:,} more" if len(texts) > 2 else "")


@dataclass(frozen=True, eq=False)
class Inapplicable(Rule):
    """The first member is blank wherever the second, its cause, lies in a region."""

    kind = "blank"
    # Single labels, or one interval that is open at one end.
    region: Floats
    # The share of the table's rows that it covers, where that was measured.
    share: float = 1.0

    @property
    def cause(self) -> int:
        return self.members[1]

    def holds_at(self, causes: Floats) -> Bools:
        """Whether each value of the cause makes the first member blank."""
        return is_within(causes.ravel(), self.region).reshape(causes.shape)

    def covers(self, rows: Floats) -> Bools:
        return self.holds_at(rows[:, self.cause])

    def breaks(self, rows: Floats) -> Bools:
        return np.asarray(self.covers(rows) & np.isfinite(rows[:, self.members[0]]))

    def applicable_region(self, cause: Variable) -> Floats:
        """The region of the cause in which the first member does apply."""
        if cause.labels is not None:
            return as_region(np.setdiff1d(np.arange(len(cause.labels) + 1), self.region))
        [[low, high]] = self.region
        return np.array(
            [[np.nextafter(high, np.inf), np.inf] if low == -np.inf else [-np.inf, np.nextafter(low, -np.inf)]]
        )

    def words(self, variables: Sequence[Variable]) -> str:
        (name, cause_name), cause = self.names(variables), variables[self.cause]
        if cause.labels is not None:
            return f"{name} is blank where {_format_labels(cause_name, cause, self.region[:, 0].astype(int).tolist())}"
        [[low, high]] = self.region
        relation, end = ("<=", high) if low == -np.inf else (">=", low)
        return f"{name} is blank where {cause_name} {relation} {_format_value(cause.decode(np.array([end])).iloc[0])}"


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


def _format_value(value: Any) -> str:
    return (
        str(value) if isinstance(value, int | float | np.bool_ | np.integer | np.floating) else _quoted(str(value), "'")
    )


def _format_labels(name: str, variable: Variable, codes: Sequence[int]) -> str:
    """The condition that a variable has one of some labels, as text."""
    assert variable.labels is not None
    labels = [_format_value(variable.labels[code]) for code in codes[:_MOST_SPELT]]
    more = f" and {len(codes) - len(labels):,} more" if len(codes) > len(labels) else ""
    return f"{name} = {labels[0]}" if len(codes) == 1 else f"{name} in ({', '.join(labels)}{more})"
