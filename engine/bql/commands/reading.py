"""The registry of commands, and the parts that several of them read."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from lark import Token

from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.syntax import Cursor, Group, Items, is_name, offset_of, spelling, split
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.variables.dtypes import plain
from bayesloom.engine.variables.variable import Variable

COMMANDS: dict[str, Callable[..., object]] = {}
Function = TypeVar("Function", bound=Callable[..., object])

_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}


def command(function: Function) -> Function:
    COMMANDS[function.__name__] = function
    return function


def named(token: Token) -> tuple[str, int | None]:
    """A name and its place, as look-ups take them."""
    return unquote(token), token.start_pos


class Heading(NamedTuple):
    """What is to be created."""

    name: str
    offset: int | None
    # It was given no name, and takes its parent's.
    implicit: bool
    if_not_exists: bool

    @classmethod
    def read(cls, heading: Any, or_replace: Any, parent: str, parent_token: Token) -> "Heading":
        given = [node.children[0] for node in heading.find_data("name")]
        name, offset = named(given[0]) if given else (parent, parent_token.start_pos)
        if not name:
            raise Error("A name cannot be empty.", offset)
        if_not_exists = any(heading.find_data("if_not_exists"))
        if if_not_exists and or_replace:
            raise Error("Say OR REPLACE or IF NOT EXISTS, not both.", or_replace.meta.start_pos)
        return cls(name, offset, not given, if_not_exists)

    def require_room(self, kind: str, parent: str, siblings: Sequence[Any]) -> None:
        """An object that goes by its parent's name is an only child."""
        if siblings and (self.implicit or siblings[0].implicit):
            raise Error(
                f"{parent!r} has the {kind} {siblings[0].name!r} already, and one that was given no name must be "
                f"the only one. Name each {kind} as you create it.",
                self.offset,
            )


def position_of(variables: Sequence[Variable], token: Token) -> int:
    name = unquote(token).lower()
    for position, variable in enumerate(variables):
        if variable.name.lower() == name:
            return position
    raise unknown("variable", unquote(token), (variable.name for variable in variables), token.start_pos)


def whole(statement: Statement, token: Token, least: int = 0, most: int = 2**62) -> int:
    value = statement.value(token)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        bounds = f"from {least} to {most:,}" if most < 2**62 else f"of at least {least}"
        raise Error(f"Expected a whole number {bounds}, but found {value!r}.", token.start_pos)
    return int(value)


def amount(statement: Statement, token: Token) -> float:
    value = plain(statement.value(token))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise Error(f"Expected a number of at least 0, but found {value!r}.", token.start_pos)
    return float(value)


def read_arguments(statement: Statement, items: Items) -> tuple[list[Any], dict[str, Any]]:
    """Read `1, name, key = ['a', 2]`. A name stands for its text, and keys are in small letters."""
    arguments, keywords = [], {}
    for part in _parts(items):
        if len(part) > 1 and is_name(key := part[0]) and spelling(part[1]) == "=":
            if unquote(key).lower() in keywords:
                raise Error(f"{key} is given twice.", key.start_pos)
            keywords[unquote(key).lower()] = _read_value(statement, part[2:], key.end_pos)
        elif keywords:
            raise Error("After one key = value, every argument needs its key.", offset_of(*part))
        else:
            arguments.append(_read_value(statement, part, offset_of(*items)))
    return arguments, keywords


def _parts(items: Items) -> Sequence[Items]:
    parts = split(items, ",")
    return parts if parts[-1] else parts[:-1]


def _read_value(statement: Statement, items: Items, end: int | None) -> Any:
    cursor = Cursor(items, end)
    sign, item = cursor.accept("-", "+"), cursor.peek()
    value: Any
    if isinstance(item, Token) and item.type == "NUMBER":
        value = statement.value(item) * (-1 if sign == "-" else 1)
    elif sign or not (isinstance(item, Group | Token) and (isinstance(item, Group) or item.type != "SYMBOL")):
        raise cursor.expected("a number", "'text'", "a name", "a list in brackets")
    elif isinstance(item, Group):
        value = [_read_value(statement, part, item.close.start_pos) for part in _parts(item.items)]
    else:
        value = _CONSTANTS[word] if (word := spelling(item)) in _CONSTANTS else plain(statement.value(item))
    cursor.take()
    cursor.finish("a comma")
    return value
