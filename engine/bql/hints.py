"""Better messages for two common slips, which a parser notices only some way after them."""

import re

import duckdb

from bayesloom.engine.bql.execution import Execution
from bayesloom.engine.bql.reader import opening
from bayesloom.engine.bql.syntax import Cursor
from bayesloom.engine.bql.tokens import place_of
from bayesloom.engine.errors import Error
from bayesloom.engine.store.quoting import quote

# No expression's opening has more words.
_REACH = 3


def with_hint(error: Error, execution: Execution) -> Error:
    """The error that names the slip, if one is recognised; otherwise this one."""
    if error.offset is None or error.source is not None:
        return error
    is_syntax = isinstance(error.__cause__, duckdb.ParserException)
    misplaced = _expression_in_select(execution, error.offset) if is_syntax else None
    return misplaced or _unquoted_name(execution, error) or error


def _expression_in_select(execution: Execution, offset: int) -> Error | None:
    tokens = execution.all_tokens
    stumble = place_of(offset, tokens)
    for start in range(max(stumble - _REACH, 0), stumble):
        phrase = opening(cursor := Cursor(tokens[start : start + _REACH]))
        if phrase and start + len(phrase.split()) >= stumble:
            return Error(f"{phrase} is a model expression: use ESTIMATE or INFER, not SELECT.", cursor.offset)
    return None


def _unquoted_name(execution: Execution, error: Error) -> Error | None:
    """A column such as `Year.Built` or `body mass`, typed without quotes where the error is."""
    workspace, tokens, offset = execution.workspace, execution.all_tokens, error.offset or 0
    starts = {token.start_pos for token in tokens}
    tables = {*execution.tables_read, *(population.table for population in workspace.catalog.populations())}
    names = {name for table in tables if workspace.tables.find(table) for name in workspace.tables.columns(table)}
    for name in sorted((name for name in names if not re.fullmatch(r"\w+", name)), key=len, reverse=True):
        for start in range(max(offset - len(name) + 1, 0), offset + 1):
            if start in starts and execution.source[start : start + len(name)].lower() == name.lower():
                return Error(f"{error.message} Write the column's name in double quotes: {quote(name)}.", start)
    return None
