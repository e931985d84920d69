"""Telling commands from queries, and reading a command into the action that runs it."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from bayesloom.engine.bql.items import nest
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.registry import Registry
from bayesloom.engine.bql.tokens import Token

# Each function reads only syntax, and looks nothing up, so that a script is checked before any of it runs. It returns
# a `statement.Action`.
COMMANDS = Registry[Callable[[Cursor], Callable[..., object]]]()
command = COMMANDS.register

# These also open statements of DuckDB's own, such as CREATE MACRO, so the kind of thing that they act on decides.
_SHARED_VERBS = ("CREATE", "ALTER", "DROP")
_MODIFIERS = {"OR", "REPLACE", "TEMP", "TEMPORARY", "UNIQUE"}
_FIRST_WORDS = 5
# Straight after the brackets that end a WITH clause.
_ROW_CHANGE = re.compile(r"\( (INSERT (INTO|OR)|DELETE FROM|MERGE INTO|UPDATE .*\bSET) ")


@cache
def command_verbs() -> set[str]:
    """The first words of the commands."""
    return {opening.split()[0] for opening in COMMANDS}


def starts_command(tokens: Sequence[Token]) -> bool:
    """Whether a statement's first words are a command's, even if they are not in a command's order."""
    words = [token.upper() for token in tokens[:_FIRST_WORDS]] or [""]
    if words[0] in _SHARED_VERBS:
        return (kind := _kind_acted_on(words)) is None or kind in _our_kinds()
    # DuckDB would take ANALYSE for a statement of its own, and do nothing to the models.
    return words[0] in command_verbs() or words[0] == "ANALYSE"


@cache
def _our_kinds() -> set[str | None]:
    """What the commands create, alter or drop, such as TABLE."""
    return {_kind_acted_on(opening.split()) for opening in COMMANDS if opening.startswith(_SHARED_VERBS)}


def _kind_acted_on(words: Sequence[str]) -> str | None:
    return next((word for word in words[1:] if word not in _MODIFIERS), None)


def parse_command(tokens: Sequence[Token]) -> Callable[..., object] | None:
    """The action that runs a statement. None if it is a query, or one of DuckDB's own."""
    if starts_command(tokens):
        return read_command(Cursor(nest(tokens)))
    if tokens and tokens[0].upper() == "WITH":
        cursor = Cursor(nest(tokens))
        if _ROW_CHANGE.search(" ".join(word or "_" for word in cursor.words)):
            cursor.until({"INSERT", "DELETE", "MERGE", "UPDATE"})
            return read_command(cursor)
    return None


def read_command(cursor: Cursor) -> Callable[..., object]:
    """Read a command, from its opening words to the end of the statement."""
    action = COMMANDS[cursor.begin(*COMMANDS)](cursor)
    cursor.finish("the end of the statement")
    return action
