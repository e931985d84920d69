"""The rules that stand for a table: those that are found, less those that its user dropped, and those added."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.finding import find_rules
from bayesloom.engine.rules.finding.evidence import Sample
from bayesloom.engine.rules.kinds import Equation, Exclusion, Inapplicable, Lookup, Order, Rule
from bayesloom.engine.rules.reading import RuleReader

# A rule that more than this share of its rows break was likelier mistyped than meant.
_MOST_BROKEN = 0.5


class Choices(NamedTuple):
    """What a user has said about rules. Variables go by their keys, so that a new name changes nothing."""

    finds: bool = True
    # Each rule as it was written, and the key of each name in it.
    added: Sequence[tuple[str, dict[str, int]]] = ()
    # Each rule's kind, and its members' keys in order.
    dropped: Sequence[tuple[str, list[int]]] = ()
    # The models are of format 1, and keep their answers until they are next analyzed.
    waits: bool = False

    @property
    def is_searching(self) -> bool:
        return self.finds and not self.waits

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        return cls(**json.loads(text or "{}"))

    def to_json(self) -> str:
        return json.dumps(self._asdict())


class Findings:
    """One state of a table, searched at most once whatever is then chosen."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._variables = dataset, dataset.variables

    @cached_property
    def _found(self) -> list[Rule]:
        found, groups = find_rules(Sample(self._dataset)), self._dataset.groups
        if groups is None or not (doubted := [rule for rule in found if self._rests_on_repeats(rule, groups)]):
            return found
        once_each = self._dataset.take(np.sort(np.unique(groups, return_index=True)[1]))
        confirmed = [self._outline(rule) for rule in find_rules(Sample(once_each))]
        return [rule for rule in found if rule not in doubted or self._outline(rule) in confirmed]

    def _rests_on_repeats(self, rule: Rule, groups: Ints) -> bool:
        """Whether a group's rows mostly say the same about it. No equation holds by chance, even in a few groups."""
        cells = pd.DataFrame(np.column_stack([groups, *map(self._dataset.column, rule.members)]))
        return not isinstance(rule, Equation) and len(cells.drop_duplicates()) < 2 * len(np.unique(groups))

    def standing(self, choices: Choices) -> list[Rule]:
        added = list(self._added(choices).values())
        # Pairs that a user excludes come on top of those that were found.
        hidden = [*map(tuple, choices.dropped), *(self._outline(rule) for rule in added if rule.kind != Exclusion.kind)]
        found = self._found if choices.is_searching else []
        return [*added, *_without_shortcuts([rule for rule in found if self._outline(rule) not in hidden])]

    def with_added(self, choices: Choices, text: str) -> Choices:
        sample = Sample(self._dataset)
        reader = self._reader(text, sample)
        rule = _measured(reader.read(), sample)
        if rule.slip_rate > _MOST_BROKEN:
            raise Error(
                f"{rule.slip_rate:.0%} of the rows that it is about break {text!r}, so it is no rule of theirs."
            )
        words, keys = rule.words(self._variables), {name: self._variables[j].key for name, j in reader.used.items()}
        same = [place for place, each in self._added(choices).items() if each.words(self._variables) == words]
        return choices if same else choices._replace(added=[*choices.added, (text, keys)])

    def with_dropped(self, choices: Choices, text: str) -> Choices:
        """A rule is named as it is listed, or by any other of its kind about the same variables."""
        standing = {rule.words(self._variables): rule for rule in self.standing(choices)}
        outline = self._outline(standing.get(text) or self._reader(text, Sample(self._dataset)).read())
        if outline not in map(self._outline, standing.values()):
            raise Error(f"There is no rule {text!r}.{suggest(text, standing, are_all=False)}")
        gone = [place for place, rule in self._added(choices).items() if self._outline(rule) == outline]
        kept = [entry for place, entry in enumerate(choices.added) if place not in gone]
        return choices._replace(added=kept, dropped=[*choices.dropped, outline])

    def _reader(self, text: str, sample: Sample) -> RuleReader:
        if not isinstance(text, str):
            raise Error(f"A rule must be text, such as 'net = gross - tax'; this is a {type(text).__name__}.")
        return RuleReader(text, sample, {variable.name: j for j, variable in enumerate(self._variables)})

    def _added(self, choices: Choices) -> dict[int, Rule]:
        """By their places among the choices. One whose variable or label has gone rests until that is back."""
        rules, positions = {}, {variable.key: j for j, variable in enumerate(self._variables)}
        sample = Sample(self._dataset) if choices.added else None
        for place, (text, keys) in enumerate(choices.added):
            names = {name: positions[key] for name, key in keys.items() if key in positions}
            assert sample is not None
            with suppress(Error):
                rules[place] = _measured(RuleReader(text, sample, names).read(), sample)
        return rules

    def _outline(self, rule: Rule) -> tuple[str, list[int]]:
        """A lookup and a blank each run one way. Other rules are the same whichever member comes first."""
        keys = [self._variables[member].key for member in rule.members]
        return rule.kind, keys if isinstance(rule, Lookup | Inapplicable) else sorted(keys)


def _measured(rule: Rule, sample: Sample) -> Rule:
    """As a user's rule, with the rounding that suits it and its share of slips."""
    if (
        isinstance(rule, Equation)
        and sample.slip_rate(loose := replace(rule, is_loose=True)) < sample.slip_rate(rule) - 0.05
    ):
        rule = loose
    return replace(rule, slip_rate=sample.slip_rate(rule), is_added=True)


def _without_shortcuts(rules: list[Rule]) -> list[Rule]:
    """Leave out `a <= c` where `a <= b <= c`, and `a fixes c` where it does so through b."""
    shortcuts = set[Rule]()
    for kind in (Order, Lookup):
        chained = [rule for rule in rules if isinstance(rule, kind)]
        size = 1 + max((max(rule.members) for rule in chained), default=0)
        leads = np.zeros((size, size), bool)
        for rule in chained:
            leads[rule.members] = True
        for rule in chained:
            first, last = rule.members
            if (leads[first] & leads[:, last]).any():
                leads[first, last] = False
                shortcuts.add(rule)
    return [rule for rule in rules if rule not in shortcuts]
