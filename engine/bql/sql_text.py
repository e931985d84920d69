"""From items to the text that DuckDB reads, and from DuckDB's errors back to the user's text.

Each token gets a line to itself. The line that DuckDB names in an error then tells the token, even
when other SQL has been wrapped round the text.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import duckdb

from bayesloom.engine.bql.items import FunctionItem, Items, Leaf, TableItem, is_name, leaves, offset_of
from bayesloom.engine.bql.parameters import Binding
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.tables import ROWID

_OPERATORS = "+-*/<>=~!@#%^&|`:"
_EXCERPT = re.compile(r"\s*\nLINE (\d+): .*", re.DOTALL)
_NO_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.*?)"(?: not found|$)', re.MULTILINE)
_MENTION = re.compile(r'"(.*?)"|with name (\w+)')
_OURS = re.compile(r"bayesloom_rows[.:]|\nDid you mean \"bayesloom_catalog.*|^[\w ]+ Error: ")
_OUR_NAMES = re.compile(r"_?bayesloom_(rowid|place|data|function)(?:_\d+)?")
_numbers = itertools.count()


@dataclass
class SqlText:
    """Plain SQL, with all that it needs to run, and the way back to the user's text."""

    text: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    # What must be registered, by name, while the text runs.
    tables: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, FunctionItem] = field(default_factory=dict)
    # For each line, the place in the user's text that it came from.
    origins: list[int | None] = field(default_factory=list)

    @property
    def verb(self) -> str:
        """The first word or bracket, in capitals."""
        return self.text.split(None, 1)[0].upper()

    def explain(self, error: Exception, columns: Iterable[str]) -> Exception:
        """DuckDB's complaint about the text, as one about what the user typed; a slip may be for one of `columns`."""
        for function in self.functions.values():
            if function.error is not None:
                return function.error
        return Error(plain_message(error, columns), self.origins[min(self._line_of(str(error)), len(self.origins) - 1)])

    def _line_of(self, message: str) -> int:
        """The line that a message gives, or else the first that holds a name which it mentions; from 0."""
        if excerpt := _EXCERPT.search(message):
            return int(excerpt[1]) - 1
        lines = [line.strip('"').lower() for line in self.text.split("\n")]
        mentioned = (name.lower() for pair in _MENTION.findall(message) for name in pair if name)
        return next((lines.index(name) for name in mentioned if name in lines), 0)


def plain_message(error: Exception, columns: Iterable[str] = ()) -> str:
    """What DuckDB said, without its excerpt of SQL that the user never wrote."""
    message = _OURS.sub("", _EXCERPT.sub("", str(error))).strip()
    if missing := _NO_COLUMN.search(message):
        candidates = re.findall(r'"([^"]+)"', message.partition("Candidate bindings")[2])
        names = [*(name.rpartition(".")[2] for name in candidates), *columns]
        known = [name for name in names if name.lower() not in (ROWID, missing[1].lower())]
        return f"There is no column named {missing[1]!r}.{suggest(missing[1], known, are_all=False)}"
    message = _OUR_NAMES.sub(r"\1", message)
    return message[:1].upper() + message[1:]


def is_unbound(error: Error) -> bool:
    """Whether DuckDB could not tell what a name means."""
    return isinstance(error.__cause__, duckdb.BinderException)


def render(items: Items, bindings: Mapping[int | None, Binding], macro_prefixes: Mapping[str, str]) -> SqlText:
    """Write items as SQL.

    A name in `macro_prefixes` is a macro's where the user calls it, and a built-in's where we do.
    """
    sql, pieces, origin = SqlText(), list[str](), offset_of(*items)
    previous: Leaf = ""
    for leaf, following in itertools.pairwise([*leaves(items), ""]):
        if isinstance(leaf, TableItem):
            sql.tables[text := f"bayesloom_data_{next(_numbers)}"] = leaf.table
        elif isinstance(leaf, FunctionItem):
            sql.functions[text := f"bayesloom_function_{next(_numbers)}"] = leaf
        elif isinstance(leaf, Token):
            text, origin = str(leaf), leaf.start_pos
            if leaf.type == "PARAMETER":
                name, sql.parameters[name] = bindings[origin]
                text = f"${name}"
            elif macro_prefixes and is_name(leaf) and following == "(" and previous != ".":
                text = macro_prefixes.get(unquote(leaf).lower(), "") + text
        else:
            text = leaf
        gap = _gap(previous, leaf) if pieces else ""
        sql.origins += [origin] * (gap.count("\n") + text.count("\n") + (not pieces))
        pieces += [gap, text]
        previous = leaf
    sql.text = "".join(pieces)
    return sql


def _gap(left: Leaf, right: Leaf) -> str:
    """What goes between two leaves: a new line, unless that would change their meaning."""
    if not (isinstance(left, Token) and isinstance(right, Token)):
        return "\n"
    if left.end_pos == right.start_pos:
        is_operator = left[-1] in _OPERATORS and right[0] in _OPERATORS and right.type == "SYMBOL"
        is_literal = left.type in ("WORD", "NUMBER") and right.type in ("WORD", "STRING")
        if is_operator or is_literal:
            return ""
    # SQL joins strings that have only a new line between them, which would hide a missing comma.
    return " " if left.type == right.type == "STRING" else "\n"
