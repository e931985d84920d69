"""The rules in force for a table: those that are found, less those that its user dropped, plus those added."""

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
from bayesloom.engine.rules.discovery import find_rules
from bayesloom.engine.rules.discovery.evidence import Sample
from bayesloom.engine.rules.kinds import Equation, Exclusion, Inapplicable, Lookup, Order, Rule
from bayesloom.engine.rules.parser import RuleParser

# A rule that more than this share of its rows break was likelier mistyped than meant.
_MOST_BROKEN = 0.5


class RuleChoices(NamedTuple):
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


class RuleSearch:
    """Finds the rules of one state of a table, at most once, and applies a user's choices to them."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._variables = dataset, dataset.variables

    @cached_property
    def _found(self) -> list[Rule]:
        """The rules that the rows bear out. One that rests on repeated rows must also hold in one row of each group."""
        found, groups = find_rules(Sample(self._dataset)), self._dataset.groups
        if groups is None or not (doubted := [rule for rule in found if self._rests_on_repeats(rule, groups)]):
            return found
        once_each = self._dataset.take(np.sort(np.unique(groups, return_index=True)[1]))
        confirmed = [self._signature(rule) for rule in find_rules(Sample(once_each))]
        return [rule for rule in found if rule not in doubted or self._signature(rule) in confirmed]

    def _rests_on_repeats(self, rule: Rule, groups: Ints) -> bool:
        """Whether a group's rows mostly say the same about it. No equation holds by chance, even in a few groups."""
        cells = pd.DataFrame(np.column_stack([groups, *map(self._dataset.column, rule.members)]))
        return not isinstance(rule, Equation) and len(cells.drop_duplicates()) < 2 * len(np.unique(groups))

    def rules_in_force(self, choices: RuleChoices) -> list[Rule]:
        """The rules in force under these choices, the added ones first."""
        added = list(self._added(choices).values())
        # Pairs that a user excludes come on top of those that were found.
        hidden = [
            *map(tuple, choices.dropped),
            *(self._signature(rule) for rule in added if rule.kind != Exclusion.kind),
        ]
        found = self._found if choices.is_searching else []
        return [*added, *_transitive_reduction([rule for rule in found if self._signature(rule) not in hidden])]

    def with_added(self, choices: RuleChoices, text: str) -> RuleChoices:
        """The choices with one more rule; an error if it cannot be parsed, or if most rows break it."""
        sample = Sample(self._dataset)
        parser = self._parser(text, sample)
        rule = _as_added_rule(parser.parse(), sample)
        if rule.slip_rate > _MOST_BROKEN:
            raise Error(
                f"{rule.slip_rate:.0%} of the rows that it is about break {text!r}, so it is no rule of theirs."
            )
        words, keys = rule.words(self._variables), {name: self._variables[j].key for name, j in parser.used.items()}
        same = [place for place, each in self._added(choices).items() if each.words(self._variables) == words]
        return choices if same else choices._replace(added=[*choices.added, (text, keys)])

    def with_dropped(self, choices: RuleChoices, text: str) -> RuleChoices:
        """The choices with a rule dropped. It is named as listed, or by any of its kind about the same variables."""
        standing = {rule.words(self._variables): rule for rule in self.rules_in_force(choices)}
        signature = self._signature(standing.get(text) or self._parser(text, Sample(self._dataset)).parse())
        if signature not in map(self._signature, standing.values()):
            raise Error(f"There is no rule {text!r}.{suggest(text, standing, are_all=False)}")
        gone = [place for place, rule in self._added(choices).items() if self._signature(rule) == signature]
        kept = [entry for place, entry in enumerate(choices.added) if place not in gone]
        return choices._replace(added=kept, dropped=[*choices.dropped, signature])

    def _parser(self, text: str, sample: Sample) -> RuleParser:
        if not isinstance(text, str):
            raise Error(f"A rule must be text, such as 'net = gross - tax'; this is a {type(text).__name__}.")
        return RuleParser(text, sample, {variable.name: j for j, variable in enumerate(self._variables)})

    def _added(self, choices: RuleChoices) -> dict[int, Rule]:
        """The added rules, by their places among the choices. One whose variable or label has gone is skipped."""
        rules, positions = {}, {variable.key: j for j, variable in enumerate(self._variables)}
        sample = Sample(self._dataset) if choices.added else None
        for place, (text, keys) in enumerate(choices.added):
            names = {name: positions[key] for name, key in keys.items() if key in positions}
            assert sample is not None
            with suppress(Error):
                rules[place] = _as_added_rule(RuleParser(text, sample, names).parse(), sample)
        return rules

    def _signature(self, rule: Rule) -> tuple[str, list[int]]:
        """A rule's kind and its members' keys, which are in order only for the kinds that run one way."""
        keys = [self._variables[member].key for member in rule.members]
        return rule.kind, keys if isinstance(rule, Lookup | Inapplicable) else sorted(keys)


def _as_added_rule(rule: Rule, sample: Sample) -> Rule:
    """A rule marked as the user's, with the rounding that suits it and its share of exceptions."""
    if (
        isinstance(rule, Equation)
        and sample.slip_rate(loose := replace(rule, is_loose=True)) < sample.slip_rate(rule) - 0.05
    ):
        rule = loose
    return replace(rule, slip_rate=sample.slip_rate(rule), is_added=True)


def _transitive_reduction(rules: list[Rule]) -> list[Rule]:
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
