"""Constraint propagation over a table's rules: what a row's known cells imply for its blanks, and their bounds."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.encoding.rows import by_code
from bayesloom.engine.protocol import Density, Event, is_within
from bayesloom.engine.rules.kinds import Equation, Inapplicable, Lookup, Order, Pairing, Rule
from bayesloom.engine.rules.scales import Scale
from bayesloom.engine.variables.variable import BLANK, Variable

# Bounds are followed through this many blank cells.
_MOST_DEPTH = 30
# A cause may itself not apply, and so on, this many times over.
_MOST_STAGES = 4
# Without stages, a cause's rate can be off by the share of rows that its rule covers. Less than this does no harm.
_LEAST_SHARE_TO_STAGE = 0.02
# A set of labels is checked against a pairing only up to this size.
_MOST_PAIRS_TRIED = 1 << 22
# What follows from two sums may carry their rounding over this many of its result's units.
_MOST_ROUNDING = 4


class Rulebook:
    """A table's rules, indexed by variable.

    Rows are encoded, with NaN for what is not known. `limits` are regions that such cells must lie in.
    """

    def __init__(self, rules: Sequence[Rule], variables: Sequence[Variable]) -> None:
        self.rules, self.variables = rules, variables
        self.rules_of: dict[int, list[Rule]] = {}
        self.scales: dict[int, Scale] = {}
        # For each variable that does not always apply, the rules that say where.
        self.blank_rules: dict[int, list[Inapplicable]] = {}
        for rule in [*rules, *_implied_equations(rules)]:
            for member in rule.members:
                self.rules_of.setdefault(member, []).append(rule)
            if isinstance(rule, Equation | Order):
                self.scales.update(zip(rule.members, rule.scales, strict=True))
            if isinstance(rule, Inapplicable):
                self.blank_rules.setdefault(rule.members[0], []).append(rule)

    @cached_property
    def _all_blank_rules(self) -> list[Inapplicable]:
        return [rule for rules in self.blank_rules.values() for rule in rules]

    @cached_property
    def causes(self) -> frozenset[int]:
        """The variables whose values decide whether others apply."""
        return frozenset(rule.cause for rule in self._all_blank_rules)

    def neighbours(self, position: int) -> set[int]:
        """The other variables that share a rule with this one."""
        return {member for rule in self.rules_of[position] for member in rule.members} - {position}

    @cached_property
    def group_of(self) -> dict[int, frozenset[int]]:
        """For each member of a rule, its connected component: all the variables that rules link it to."""
        groups: dict[int, frozenset[int]] = {}
        for rule in self.rules:
            group = frozenset(rule.members).union(*(groups.get(member, ()) for member in rule.members))
            groups.update(dict.fromkeys(group, group))
        return groups

    @cached_property
    def drawing_order(self) -> list[int]:
        """The order in which members are drawn. A city comes before its country, so that cities keep their shares."""
        return self._sorted_members(-1)

    @cached_property
    def filling_order(self) -> list[int]:
        """The order in which blanks are filled. A country comes before its city, since it is the surer guess."""
        return self._sorted_members(1)

    @cached_property
    def stage_of(self) -> dict[int, int]:
        """Each variable's stage: causes of blanks come first, then ordinary variables, then what may not apply.

        A model that `reads_blanks` has seen such a cell only where it applies, and would read the cause off it.
        """
        depths = dict.fromkeys(self.causes, 0)
        for _ in range(_MOST_STAGES):
            depths = {
                j: max((1 + depths[rule.cause] for rule in self.blank_rules.get(j, ())), default=0) for j in depths
            }
        ordinary = max(depths.values(), default=-1) + 1
        return {j: depths.get(j, ordinary + (j in self.blank_rules)) for j in range(len(self.variables))}

    def is_staged_for(self, model: Density) -> bool:
        """Whether to ask the model stage by stage, which takes it out of the order that it knows best."""
        return model.reads_blanks and any(rule.share >= _LEAST_SHARE_TO_STAGE for rule in self._all_blank_rules)

    def _sorted_members(self, label_sign: int) -> list[int]:
        """The members by stage. Within one, those that equations settle come last, and coarse numbers before fine ones.

        Variables with more labels come first if `label_sign` is -1, and last if it is 1.
        """
        settled = {rule.member_to_settle for rule in self.rules if isinstance(rule, Equation)}

        def rank(j: int) -> tuple[float, ...]:
            scale, labels = self.scales.get(j), self.variables[j].labels
            n_values = scale.n_steps if scale else np.inf
            return self.stage_of[j], j in settled, n_values if labels is None else label_sign * len(labels), j

        return sorted(self.rules_of, key=rank)

    def codes(self, position: int) -> Floats:
        """The codes of all of a variable's labels."""
        labels = self.variables[position].labels
        assert labels is not None
        return np.arange(len(labels), dtype=np.float64)

    def blank_of(self, position: int) -> float:
        """How a variable's blank is encoded."""
        return BLANK if self.variables[position].informative_blanks else np.nan

    def is_inapplicable(self, position: int, rows: Floats) -> Bools:
        """Whether a rule says that the variable does not apply, in each row."""
        found = np.zeros(len(rows), bool)
        for rule in self.blank_rules.get(position, ()):
            found |= rule.covers(rows)
        return found

    def deduced(self, rows: Floats) -> Floats:
        """A copy of the rows, with every blank filled that their other cells imply."""
        rows = np.array(rows, order="F")
        self.deduce(rows, [j for j in self.rules_of if not np.isnan(rows[:, j]).all()])
        return rows

    def deduce(self, rows: Floats, changed: Iterable[int]) -> None:
        """Fill in, in place, the blanks that follow from the cells of the `changed` variables."""
        waiting = deque(changed)
        while waiting:
            position = waiting.popleft()
            # Some cells have waited only to know whether they apply.
            waiting_to_apply = [blank_rule.members[0] for blank_rule in self._blank_rules_caused_by(position)]
            for rule in [rule for j in (position, *waiting_to_apply) for rule in self.rules_of[j]]:
                for member, places, values in _solutions(rule, rows):
                    is_kept = ~np.isnan(values)
                    for blank_rule in self.blank_rules.get(member, ()):
                        causes = rows[places, blank_rule.cause]
                        is_kept &= ~np.isnan(causes) & ~blank_rule.holds_at(causes)
                    if is_kept.any():
                        rows[places[is_kept], member] = values[is_kept]
                        waiting.append(member)

    def bounds(self, position: int, rows: Floats, limits: Event, follows_blanks: bool = True) -> tuple[Floats, Floats]:
        """The least and the greatest number that a variable can be in each row, whatever the row's own cell is.

        It is interval propagation. With `follows_blanks`, bounds pass through the row's other blanks too.
        """
        deepest = _MOST_DEPTH if follows_blanks else 1
        by_rule: dict[tuple[Rule, int, int], Floats] = {}

        @cache
        def start(j: int, side: int) -> tuple[Floats, Bools]:
            """A variable's bound before any rule is followed, and the rows in which a rule can tighten it."""
            known = np.full(len(rows), np.nan) if j == position else self.scales[j].numbers(rows[:, j])
            end = np.where(is_open := np.isnan(known), self._direct_bound(j, side, rows, limits), known)
            return end, is_open & (rows[:, j] != BLANK) & ~self.is_inapplicable(j, rows)

        def bound_by(rule: Equation | Order, j: int, side: int, depth: int) -> Floats:
            if (rule, j, side) not in by_rule:
                # It is no limit until it has been worked out, so that a circle of rules ends.
                by_rule[rule, j, side] = np.array([np.nan])
                by_rule[rule, j, side] = rule.bound(j, side, partial(bound, depth=depth + 1, asker=rule))
            return by_rule[rule, j, side]

        def bound(j: int, side: int, depth: int = 0, asker: Rule | None = None) -> Floats:
            (end, is_open), tighter = start(j, side), np.fmin if side > 0 else np.fmax
            # Going back the way we came tells nothing new, and would meet bounds that are only half worked out.
            if depth < deepest and (j != position or asker is None) and is_open.any():
                for rule in self.rules_of[j]:
                    if rule is not asker and isinstance(rule, Equation | Order):
                        end = np.where(is_open, tighter(end, bound_by(rule, j, side, depth)), end)
                # A blank in between will be filled on its own grid, and the equation must hold for that value.
                if isinstance(asker, Equation):
                    end = np.where(is_open, self.scales[j].round_bound(end, side), end)
            return end

        # A value past the support, with no rule against it, is for the models to judge.
        low, high = bound(position, -1), bound(position, 1)
        return (
            np.where(low == self._support_end(position, -1), -np.inf, low),
            np.where(high == self._support_end(position, 1), np.inf, high),
        )

    def _support_end(self, position: int, side: int) -> float:
        return self.scales[position].end(side) if position in self.scales else side * np.inf

    def _direct_bound(self, position: int, side: int, rows: Floats, limits: Event) -> Floats:
        """One bound of a variable from its support, its limits, and the filled cells that apply only for some of it."""
        scale, variable, tighter = self.scales.get(position), self.variables[position], np.fmin if side > 0 else np.fmax
        end = np.full(len(rows), self._support_end(position, side))

        def edge(region: Floats) -> float:
            if scale and scale.values is not None:
                return float(side * (side * scale.values[is_within(self.codes(position), region)]).max(initial=-np.inf))
            farthest = float(side * (side * region).max(initial=-np.inf))
            return scale.number(farthest) if scale else farthest

        if position in limits:
            end = tighter(end, edge(limits[position]))
        for blank_rule in self._blank_rules_caused_by(position):
            is_filled = np.isfinite(rows[:, blank_rule.members[0]])
            end = np.where(is_filled, tighter(end, edge(blank_rule.applicable_region(variable))), end)
        return end

    def _blank_rules_caused_by(self, position: int) -> list[Inapplicable]:
        return [rule for rule in self.rules_of[position] if isinstance(rule, Inapplicable) and rule.cause == position]

    def allows(self, position: int, cells: Floats, rows: Floats, limits: Event, seen: tuple[int, ...] = ()) -> Bools:
        """Whether the rules let each row have each of some cells, shaped (n_rows, k) or (1, k). A blank is allowed."""
        is_allowed = np.ones((len(rows), cells.shape[1]), bool)
        if position in limits:
            is_allowed &= is_within(cells.ravel(), limits[position]).reshape(cells.shape) | np.isnan(cells)
        if position in self.scales:
            (low, high), numbers = self.bounds(position, rows, limits), self.scales[position].numbers(cells)
            is_allowed &= ~((numbers < low[:, None]) | (numbers > high[:, None]))
        for blank_rule in self._blank_rules_caused_by(position):
            is_allowed &= ~(blank_rule.holds_at(cells) & np.isfinite(rows[:, blank_rule.members[:1]]))
        for rule in self.rules_of[position]:
            if isinstance(rule, Pairing) and not set(rule.members) & set(seen):
                is_allowed &= ~self._forbids(rule, position, cells, rows, limits, seen)
        return is_allowed

    def _forbids(
        self, rule: Pairing, position: int, cells: Floats, rows: Floats, limits: Event, seen: tuple[int, ...]
    ) -> Bools:
        """Whether one pairing bars each of some cells, by the other member's cell or by what that is limited to."""
        is_first = rule.members[0] == position
        other = rule.members[is_first]
        is_open = np.isnan(others := rows[:, [other]])

        def forbids(own: Floats, theirs: Floats) -> Bools:
            return rule.forbids(own, theirs) if is_first else rule.forbids(theirs, own)

        found = np.zeros((1, 1), bool) if is_open.all() else forbids(cells, others)
        if is_open.any() and isinstance(rule, Lookup) and is_first:
            fixed = by_code(rule.table, cells)
            return found | (is_open & ~self.allows(other, fixed, rows, limits, (*seen, position)))
        if is_open.any() and other in limits:
            own, theirs = self.codes(position), self.codes(other)
            theirs = theirs[is_within(theirs, limits[other])]
            if 0 < len(own) * len(theirs) <= _MOST_PAIRS_TRIED:
                is_barred = np.asarray(forbids(own[:, None], theirs[None]).all(1), np.float64)
                return found | (is_open & (by_code(is_barred, cells, 0) > 0))
        return found


def _solutions(rule: Rule, rows: Floats) -> Iterator[tuple[int, Ints, Floats]]:
    """Each member that the rule settles, in which rows, and as what; NaN where it turns out not to."""
    if isinstance(rule, Lookup):
        source, target = rule.members
        if len(places := np.flatnonzero(np.isnan(rows[:, target]) & (rows[:, source] >= 0))):
            yield target, places, by_code(rule.table, rows[places, source])
    elif isinstance(rule, Equation):
        is_open = np.isnan(rows[:, rule.members])
        is_open &= is_open.sum(1, keepdims=True) == 1
        for place in np.flatnonzero(is_open.any(0)).tolist():
            places = np.flatnonzero(is_open[:, place])
            numbers = [column[places] for column in rule.numbers(rows)]
            numbers[place] = rule.solve(place, numbers)
            solved = np.where(rule.determines(place, numbers), numbers[place], np.nan)
            yield rule.members[place], places, rule.scales[place].cells(solved)


def _implied_equations(rules: Sequence[Rule]) -> Iterator[Equation]:
    """The sums that follow by eliminating a member from two others: x + y and x - y give x, though neither does."""
    sums = [rule for rule in rules if isinstance(rule, Equation) and not rule.is_product]
    for first, second in itertools.combinations(sums, 2):
        if len(shared := set(first.members) & set(second.members)) < 2:
            continue
        scales = dict(zip(first.members + second.members, first.scales + second.scales, strict=True))
        ratios = {first.weight_of(member) / second.weight_of(member) for member in shared}
        for ratio in sorted(ratios):
            weights = {j: first.weight_of(j) - ratio * second.weight_of(j) for j in scales}
            members = [j for j in scales if abs(weights[j]) > 1e-9 * abs(first.weight_of(j))]
            if len(members) < 2:
                continue
            # The coarsest member is the one that takes up the rounding.
            result, *parts = sorted(members, key=lambda j: -abs(weights[j]) * scales[j].precision)
            # Between two sums that are nearly alike, little is left but their rounding.
            rounding = first.scales[0].precision + abs(ratio) * second.scales[0].precision
            if rounding <= _MOST_ROUNDING * abs(weights[result]) * scales[result].precision:
                yield Equation(
                    (result, *parts),
                    tuple(scales[j] for j in (result, *parts)),
                    tuple(-weights[j] / weights[result] for j in parts),
                    (ratio * second.constant - first.constant) / weights[result],
                    is_product=False,
                    is_loose=first.is_loose or second.is_loose,
                )
