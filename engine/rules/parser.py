"""Parsing a rule that a user has written, in the words that rules are listed in."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error, either, suggest, unknown
from bayesloom.engine.protocol import as_region
from bayesloom.engine.rules.discovery.evidence import Sample
from bayesloom.engine.rules.discovery.labels import fit_lookup
from bayesloom.engine.rules.kinds import PAIR_BASE, SECONDS_IN, Equation, Exclusion, Inapplicable, Order, Rule
from bayesloom.engine.rules.scales import Scale

_TOKENS = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|\w+|[<>]=|\S""")
_EXAMPLES = (
    "net = gross - tax",
    "leave >= admit",
    "city fixes country",
    "sex = 'M' excludes ward = 'maternity'",
    "spouse_age is blank where married = 'no'",
)


class RuleParser:
    """A recursive-descent parser of one rule. `names` gives each variable's position; `used` gets those in the text."""

    def __init__(self, text: str, sample: Sample, names: Mapping[str, int]) -> None:
        self._text, self._sample, self._names = text, sample, names
        self._tokens: list[str] = _TOKENS.findall(text)[::-1]
        self.used: dict[str, int] = {}

    def parse(self) -> Rule:
        """The rule that the text states; an error that gives examples if it states none."""
        words = [token.lower() for token in self._tokens]
        rule = self._exclusion() if "excludes" in words else self._rule_about(self._variable())
        if self._tokens:
            raise self._unreadable()
        if len(set(rule.members)) < max(len(rule.members), 2):
            raise Error(f"A rule is about two or more variables, and names each once; {self._text!r} does not.")
        return rule

    def _rule_about(self, first: int) -> Rule:
        """Parse the rest of a rule that opens with a variable."""
        match self._expect("=", "<=", ">=", "<", ">", "fixes", "is"):
            case "=":
                return self._equation(first)
            case "fixes":
                members = first, self._variable()
                for member in members:
                    self._labels(member)
                return fit_lookup(self._sample, *members)[0]
            case "is":
                self._expect("blank")
                self._expect("where")
                return self._inapplicable(first)
            case relation:
                members = (first, self._variable()) if "<" in relation else (self._variable(), first)
                low, high = map(self._scale, members)
                if low.kind != high.kind:
                    raise Error(f"{self._text!r} compares a {low.kind} with a {high.kind}.")
                return Order(members, (low, high), is_strict="=" not in relation)

    def _equation(self, result: int) -> Equation:
        """Parse an equation's right side: a sum of terms with one variable at most, or one term that has several."""
        terms = [self._term(-1.0 if self._accept("-") else 1.0)]
        while sign := self._accept("+", "-"):
            terms.append(self._term(float(f"{sign}1")))
        if is_product := any([power for _, power in powers] not in ([], [1]) for _, powers in terms):
            if len(terms) > 1:
                raise Error(f"A rule is a sum or a product, and {self._text!r} mixes the two.")
            [(constant, parts)] = terms
        else:
            constant = sum(factor for factor, powers in terms if not powers)
            parts = [(powers[0][0], factor) for factor, powers in terms if powers]
        members, weights = (result, *(member for member, _ in parts)), tuple(weight for _, weight in parts)
        if not (all(weights) and np.isfinite([constant, *weights]).all() and (constant or not is_product)):
            raise Error(f"{self._text!r} has a factor or a power that is zero or infinite.")
        return Equation(members, tuple(map(self._scale, members)), weights, constant, is_product)

    def _term(self, factor: float) -> tuple[float, list[tuple[int, float]]]:
        """Parse a product, giving its constant factor, and each variable with its power."""
        powers, operator = [], "*"
        while operator:
            power = 1.0 if operator == "*" else -1.0
            if self._tokens and self._tokens[-1][0] in ".0123456789":
                with np.errstate(divide="ignore"):
                    factor *= float(np.float64(self._number()) ** power)
            else:
                powers.append((self._variable(), power * (self._number() if self._accept("^") else 1)))
            operator = self._accept("*", "/")
        unit = self._accept(*SECONDS_IN, *(unit[:-1] for unit in SECONDS_IN))
        return factor * SECONDS_IN.get(f"{unit.removesuffix('s')}s", 1), powers

    def _exclusion(self) -> Exclusion:
        members, pairs = set[tuple[int, int]](), list[Ints]()
        while not pairs or self._accept("and"):
            first, own = self._label_condition(self._variable())
            self._expect("excludes")
            second, others = self._label_condition(self._variable())
            members.add((first, second))
            pairs.append(np.add.outer(own * PAIR_BASE, others).ravel().astype(np.int64))
        if len(members) > 1:
            raise Error(f"Each part of {self._text!r} must be about the same two variables. Add them one by one.")
        return Exclusion(members.pop(), np.unique(np.concatenate(pairs)))

    def _inapplicable(self, position: int) -> Inapplicable:
        cause = self._variable()
        if (variable := self._sample.variables[cause]).labels is not None:
            return Inapplicable((position, cause), as_region(self._label_condition(cause)[1]))
        relation, value, scale = self._expect("<=", ">=", "<", ">", "="), self._value(), self._scale(cause)
        try:
            reader: Any = {"moment": pd.Timestamp, "duration": pd.Timedelta, "number": float}[scale.kind]
            [end] = variable.encode(pd.Series([reader(value)]))
        except ValueError:
            raise Error(f"{variable.name!r} is a {scale.kind}, and {value!r} is not.") from None
        if relation == "=" and scale.least < end < scale.most:
            raise Error(f"A number's blanks lie to one side of a value. Write {variable.name} <= or >= {value}.")
        is_low = "<" in relation or (relation == "=" and end <= scale.least)
        end = end if "=" in relation else np.nextafter(end, -np.inf if is_low else np.inf)
        return Inapplicable((position, cause), np.array([[-np.inf, end] if is_low else [end, np.inf]]))

    def _label_condition(self, position: int) -> tuple[int, Floats]:
        """Parse `= label` or `in (label, ...)`."""
        known = {str(label): code for code, label in enumerate(self._labels(position))}
        if self._expect("=", "in") == "=":
            labels = [self._value()]
        else:
            self._expect("(")
            labels = [self._value()]
            while self._expect(",", ")") == ",":
                labels.append(self._value())
        codes = []
        for label in labels:
            if (spelt := next((each for each in (label, label.title(), f"{label}.0") if each in known), None)) is None:
                name = self._sample.variables[position].name
                raise Error(f"{name!r} has no label {label!r}.{suggest(label, known)}")
            codes.append(known[spelt])
        return position, np.unique(codes).astype(np.float64)

    def _labels(self, position: int) -> "pd.Index[Any]":
        if (variable := self._sample.variables[position]).labels is None:
            raise Error(f"{self._text!r} is a rule about labels, and {variable.name!r} is {variable.stattype}.")
        return variable.labels

    def _scale(self, position: int) -> Scale:
        if position not in self._sample.scales:
            name = self._sample.variables[position].name
            raise Error(f"{self._text!r} is a rule about numbers, and {name!r} holds none.")
        return self._sample.scales[position]

    def _variable(self) -> int:
        name = _unquoted(self._take(), '"')
        alike = [known for known in self._names if known.lower() == name.lower()]
        if not alike:
            raise unknown("variable", name, self._names)
        self.used[name] = self._names[name if name in alike else alike[0]]
        return self.used[name]

    def _value(self) -> str:
        return self._accept("-") + _unquoted(self._take(), "'")

    def _number(self) -> float:
        try:
            return float(self._value())
        except ValueError:
            raise self._unreadable() from None

    def _take(self) -> str:
        if not self._tokens:
            raise self._unreadable()
        return self._tokens.pop()

    def _accept(self, *words: str) -> str:
        return self._take().lower() if self._tokens and self._tokens[-1].lower() in words else ""

    def _expect(self, *words: str) -> str:
        if not (word := self._accept(*words)):
            raise self._unreadable()
        return word

    def _unreadable(self) -> Error:
        return Error(
            f"Cannot read the rule {self._text!r}. Write it like {either([f'`{each}`' for each in _EXAMPLES])}."
        )


def _unquoted(token: str, mark: str) -> str:
    return token[1:-1].replace(mark * 2, mark) if len(token) > 1 and token[0] == mark else token
