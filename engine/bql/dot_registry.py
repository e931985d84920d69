"""Dot commands: their registry, and how one is read."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pandas as pd

from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error

OPTION = re.compile(r"""(?<!\S)--([A-Za-z][\w-]*)(?:=((?:'[^'\n]*'|"[^"\n]*"|[^\s;'"])*))?""")


@dataclass(frozen=True)
class DotCall:
    """One use of a dot command."""

    statement: Statement
    # Where its dot is in the statement's source.
    offset: int
    # Each `--key=value`, with "" for a bare `--key`.
    options: dict[str, str]
    # All that follows the name, without quotes; empty for a command that takes a query.
    words: list[str]
    # The query's tokens; empty for a command that takes none.
    tokens: Sequence[Token]

    def query(self) -> pd.DataFrame:
        if not self.tokens or not isinstance(result := self.statement.run(self.tokens), pd.DataFrame):
            raise Error("This command needs a query after it.", self.offset)
        return result


class DotCommand(NamedTuple):
    run: Callable[[DotCall], object]
    # Its query may span lines. Any other command ends with its line.
    takes_query: bool
    # Their names, for completion.
    options: Collection[str] = ()


DOT_COMMANDS: dict[str, DotCommand] = {}
DotFunction = TypeVar("DotFunction", bound=Callable[[DotCall], object])


def dot_command(
    name: str, takes_query: bool = False, options: Collection[str] = ()
) -> Callable[[DotFunction], DotFunction]:
    """Register a function as `.name`. What it returns is the statement's result."""

    def register(function: DotFunction) -> DotFunction:
        DOT_COMMANDS[name] = DotCommand(function, takes_query, options)
        return function

    return register


def split_words(text: str, offset: int) -> list[str]:
    """Split at blanks outside quotes. A backslash is itself, as it is in a path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise Error("A quote in this command is never closed.", offset) from None


def read_options(matches: Sequence[re.Match[str]]) -> dict[str, str]:
    return {match[1]: "".join(split_words(match[2] or "", match.start())) for match in matches}
