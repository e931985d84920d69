"""The registry of commands, and the parts that several of them read."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from lark import Token

from bayesloom.engine.bql.dots import DotCall
from bayesloom.engine.bql.parser import Node
from bayesloom.engine.bql.statement import COMMANDS, Statement
from bayesloom.engine.bql.syntax import Cursor, Group, Items, is_name, nest, offset_of, spelling, split
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.variables.dtypes import plain
from bayesloom.engine.variables.variable import Variable

Function = TypeVar("Function", bound=Callable[..., object])

_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}


def command(function: Function) -> Function:
    COMMANDS[function.__name__] = function
    return function


def named(token: Token) -> tuple[str, int | None]:
    """A name and its place, as look-ups take them."""
    return unquote(token), token.start_pos


class Words(argparse.ArgumentParser):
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


def bracketed_arguments(statement: Statement, arguments: Node | None) -> tuple[list[Any], dict[str, Any]]:
    """Read what the grammar's `arguments` hold."""
    return read_arguments(statement, nest(statement.tokens(arguments)[1:-1]) if arguments else [])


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
