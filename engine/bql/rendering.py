"""From items to the text that DuckDB reads, and from DuckDB's errors back to the user's text.

Each token gets a line to itself. The line that DuckDB names in an error then tells the token, even
when other SQL has been wrapped round the text.
"""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lark import Token

from bayesloom.engine.bql.parameters import Binding
from bayesloom.engine.bql.syntax import Data, Items, leaves, offset_of
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.tables import ROWID

_OPERATORS = "+-*/<>=~!@#%^&|`:"
_EXCERPT = re.compile(r"\s*\nLINE (\d+): .*", re.DOTALL)
_NO_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.*?)"(?: not found|$)', re.MULTILINE)
_OURS = re.compile(r"bayesloom_rows\.|^[\w ]+ Error: ")
_data_numbers = itertools.count()


@dataclass
class Sql:
    text: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    # What must be registered, by name, while the text runs.
    tables: dict[str, Any] = field(default_factory=dict)
    # For each line, the place in the user's text that it came from.
    origins: list[int | None] = field(default_factory=list)

    def explain(self, error: Exception) -> Error:
        """DuckDB's complaint about the text, as a complaint about what the user typed."""
        excerpt = _EXCERPT.search(str(error))
        line = min(int(excerpt[1]), len(self.origins)) if excerpt else 0
        return Error(plain_message(error), self.origins[line - 1] if line else None)


def plain_message(error: Exception) -> str:
    """What DuckDB said, without its excerpt of SQL that the user never wrote."""
    message = _OURS.sub("", _EXCERPT.sub("", str(error))).strip()
    if missing := _NO_COLUMN.search(message):
        candidates = re.findall(r'"([^"]+)"', message.partition("Candidate bindings")[2])
        known = [name.rpartition(".")[2] for name in candidates if not name.endswith(ROWID)]
        return f"There is no column named {missing[1]!r}.{suggest(missing[1], known, are_all=False)}"
    return message[:1].upper() + message[1:]


def render(items: Items, bindings: Mapping[int | None, Binding]) -> Sql:
    sql, pieces, origin = Sql(), list[str](), offset_of(*items)
    previous: Token | Data | str = ""
    for leaf in leaves(items):
        if isinstance(leaf, Data):
            sql.tables[text := f"bayesloom_data_{next(_data_numbers)}"] = leaf.table
        elif isinstance(leaf, Token):
            text, origin = str(leaf), leaf.start_pos
            if leaf.type == "PARAMETER":
                name, sql.parameters[name] = bindings[origin]
                text = f"${name}"
        else:
            text = leaf
        gap = _gap(previous, leaf) if pieces else ""
        sql.origins += [origin] * (gap.count("\n") + text.count("\n") + (not pieces))
        pieces += [gap, text]
        previous = leaf
    sql.text = "".join(pieces)
    return sql


def _gap(left: Token | Data | str, right: Token | Data | str) -> str:
    if not (isinstance(left, Token) and isinstance(right, Token)):
        return "\n"
    if left.end_pos == right.start_pos:
        is_operator = left[-1] in _OPERATORS and right[0] in _OPERATORS and right.type == "SYMBOL"
        is_literal = left.type in ("WORD", "NUMBER") and right.type in ("WORD", "STRING")
        if is_operator or is_literal:
            return ""
    # SQL joins strings that have only a new line between them, which would hide a missing comma.
    return " " if left.type == right.type == "STRING" else "\n"
