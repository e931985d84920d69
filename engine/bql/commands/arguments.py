"""The names, numbers and bracketed arguments that several commands take."""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from bayesloom.engine.bql.dot_registry import DotCall
from bayesloom.engine.bql.items import BRACKETS, Brackets, words_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.variables.dtypes import plain
from bayesloom.engine.variables.variable import Variable

T = TypeVar("T")

_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}

# An argument as it was read. It may be a parameter, which has a value only once a statement runs.
_Value = Callable[[Statement], Any]


def name_and_offset(token: Token) -> tuple[str, int | None]:
    """A name and its place, as look-ups take them."""
    return unquote(token), token.start_pos


class DotArgumentParser(argparse.ArgumentParser):
    """Reads a dot command's words, and complains with an `Error`."""

    def __init__(self, call: DotCall, usage: str, *positional: str) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self._call, self._usage = call, usage
        for name in positional:
            self.add_argument(name)

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message[:1].upper()}{message[1:]}. The form is: {self._usage}", self._call.offset)

    def read(self) -> argparse.Namespace:
        return self.parse_args(self._call.words)


def position_of(variables: Sequence[Variable], token: Token) -> int:
    """The position of the variable that a token names; an error if there is none."""
    name = unquote(token).lower()
    for position, variable in enumerate(variables):
        if variable.name.lower() == name:
            return position
    raise unknown("variable", unquote(token), (variable.name for variable in variables), token.start_pos)


def whole_number(statement: Statement, token: Token, least: int = 0, most: int = 2**62) -> int:
    """The value of a number or a parameter, which must be whole and within limits."""
    value = statement.value(token)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        bounds = f"from {least} to {most:,}" if most < 2**62 else f"of at least {least}"
        raise Error(f"Expected a whole number {bounds}, but found {value!r}.", token.start_pos)
    return int(value)


def nonnegative_number(statement: Statement, token: Token) -> float:
    """The value of a number or a parameter, which must be finite and at least 0."""
    value = plain(statement.value(token))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise Error(f"Expected a number of at least 0, but found {value!r}.", token.start_pos)
    return float(value)


class CommandArguments(NamedTuple):
    """What a pair of brackets holds, as in `(1, name, key = ['a', 2])`."""

    positional: Sequence[_Value] = ()
    # Keys are in small letters.
    keyed: Sequence[tuple[str, _Value]] = ()
    offset: int | None = None

    def values(self, statement: Statement) -> tuple[list[Any], dict[str, Any]]:
        """Those that are positional, and those that have keys. A name stands for its text."""
        return [value(statement) for value in self.positional], {key: value(statement) for key, value in self.keyed}


def read_arguments(cursor: Cursor, key_kind: str = "name") -> CommandArguments:
    """Read `[(value, ..., key = value, ...)]`. Completion offers the keys of `key_kind`."""
    if not cursor.sees_brackets():
        return CommandArguments()
    offset, positional, keyed = cursor.offset, [], dict[str, _Value]()
    with cursor.brackets():
        for _ in _entries(cursor):
            if key := cursor.attempt(lambda cursor: _read_key(cursor, key_kind)):
                if unquote(key).lower() in keyed:
                    raise Error(f"{key} is given twice.", key.start_pos)
                keyed[unquote(key).lower()] = _read_value(cursor)
            else:
                start = cursor.offset
                positional.append(_read_value(cursor))
                if keyed:
                    raise Error("After one key = value, every argument needs its key.", start)
    return CommandArguments(positional, list(keyed.items()), offset)


def _entries(cursor: Cursor) -> Iterator[None]:
    """Loop over a list in brackets, which may be empty, or end in a comma."""
    return itertools.takewhile(lambda _: not cursor.at_end, cursor.separated())


def _read_key(cursor: Cursor, kind: str) -> Token:
    key = cursor.name(kind)
    cursor.expect("=")
    return key


def _read_value(cursor: Cursor) -> _Value:
    if bracket := cursor.sees(*BRACKETS):
        with cursor.brackets(bracket):
            listed = [_read_value(cursor) for _ in _entries(cursor)]
        return lambda statement: [value(statement) for value in listed]
    if constant := cursor.skip(*_CONSTANTS):
        return lambda _: _CONSTANTS[constant]
    if sign := cursor.skip("-", "+"):
        number = cursor.token("a number", "NUMBER")
        return lambda statement: statement.value(number) * (-1 if sign == "-" else 1)
    token = cursor.token("a value", "NUMBER", "STRING", "PARAMETER", "WORD", "QUOTED")
    return lambda statement: plain(statement.value(token))


def read_one_or_list(cursor: Cursor, read: Callable[[Cursor], T]) -> list[T]:
    """Read `x` or `(x, y, ...)`."""
    if not cursor.sees_brackets():
        return [read(cursor)]
    with cursor.brackets():
        return [read(cursor) for _ in cursor.separated()]


def read_names(cursor: Cursor, kind: str) -> list[Token]:
    """Read `a, b, ...`, in brackets or not."""
    with cursor.brackets() if cursor.sees_brackets() else nullcontext():
        return cursor.names(kind)


def accept_star(cursor: Cursor) -> bool:
    """Take `*` or `(*)`, if one comes next."""
    if isinstance(group := cursor.peek(), Brackets) and words_of(group.items) == ["*"]:
        return bool(cursor.skip("("))
    return bool(cursor.accept("*"))
