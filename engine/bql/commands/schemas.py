"""A population's schema: the stattypes that it gives columns, and the columns that it leaves to be guessed."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from bayesloom.engine.bql.commands.arguments import (
    CommandArguments,
    accept_star,
    name_and_offset,
    read_arguments,
    read_names,
)
from bayesloom.engine.bql.commands.guessing import guess_stored
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.store.columns import series_reader
from bayesloom.engine.store.designs import DesignColumns
from bayesloom.engine.variables.guess import IGNORE
from bayesloom.engine.variables.schema import describe_columns
from bayesloom.engine.variables.stattypes import Stattype, canonical
from bayesloom.engine.variables.variable import Variable

_MOST_LISTED = 8


def list_briefly(items: Sequence[object], separator: str) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return separator.join(map(str, items[:_MOST_LISTED])) + more


class StattypeClause(NamedTuple):
    """A stattype as it was typed, such as `ORDINAL('low', 'high')`."""

    name: Token
    arguments: CommandArguments

    def resolve(self, statement: Statement) -> Stattype:
        labels, keywords = self.arguments.values(statement)
        # One list, such as a parameter, stands for its items.
        labels = labels[0] if len(labels) == 1 and isinstance(labels[0], list) else labels
        if keywords or not all(isinstance(label, str | int | float) for label in labels):
            raise Error("A stattype takes only numbers or 'labels' in its brackets.", self.arguments.offset)
        return Stattype(
            IGNORE if unquote(self.name).lower() == IGNORE else canonical(*name_and_offset(self.name)), tuple(labels)
        )


def read_stattype(cursor: Cursor) -> StattypeClause:
    """Read `stattype [(arguments)]`."""
    return StattypeClause(cursor.name("stattype"), read_arguments(cursor))


def read_stattype_change(cursor: Cursor) -> tuple[list[Token], StattypeClause] | None:
    """Read `SET STATTYPES OF a, b TO stattype`, if it comes next."""
    if not cursor.accept("SET STATTYPE/STATTYPES OF/FOR"):
        return None
    columns = cursor.names("column")
    cursor.expect("TO")
    return columns, read_stattype(cursor)


class _SchemaClause(NamedTuple):
    # Empty for GUESS (*), which is about all that no other clause names.
    columns: Sequence[Token]
    says: StattypeClause | Literal["ignore", "guess", "informative blanks"]


class SchemaClauses(NamedTuple):
    clauses: Sequence[_SchemaClause]
    offset: int | None

    def describe(
        self, statement: Statement, table: str, design: DesignColumns
    ) -> tuple[list[Variable], dict[str, str]]:
        """A table's variables, and why guessing set other columns aside."""
        tables = statement.workspace.tables
        names, origin = list(tables.columns(table)), tables.origin(table)
        declared, informative, offsets = self._by_column(statement, table)
        unmodelled = [*origin.index, *design.columns]
        declared |= {name: Stattype(IGNORE) for name in unmodelled if name not in offsets}
        rest = [repr(name) for name in names if name not in offsets and name not in unmodelled]
        if rest and all(clause.columns for clause in self.clauses):
            advice = "Give each a stattype, IGNORE it, or add GUESS (*)."
            raise Error(f"The schema leaves out {list_briefly(rest, ', ')}. {advice}", self.offset)
        for name, offset in informative.items():
            if declared.get(name) == Stattype(IGNORE):
                raise Error(f"Column {name!r} is ignored, so its blanks cannot be informative.", offset)

        # An error is about the column that was read last, and points at its clause.
        read, latest = series_reader(tables, table), ""

        def column_of(position: int) -> "pd.Series[Any]":
            nonlocal latest
            latest = names[position]
            return read(position)

        stattypes = {names.index(name): stattype for name, stattype in declared.items()}
        try:
            variables, set_aside = describe_columns(
                names, column_of, stattypes, list(map(names.index, informative)), partial(guess_stored, origin)
            )
        except Error as error:
            raise Error(error.message, offsets.get(latest)) from None
        return variables, {names[position]: reason for position, reason in set_aside.items()}

    def _by_column(
        self, statement: Statement, table: str
    ) -> tuple[dict[str, Stattype], dict[str, int | None], dict[str, int | None]]:
        """Each column's stattype; where its blanks are said to be informative; and where it is typed or guessed."""
        declared, informative, offsets = {}, {}, {}
        for columns, says in self.clauses:
            for token in columns:
                name = statement.workspace.tables.column(table, *name_and_offset(token))
                if says == "informative blanks":
                    informative[name] = token.start_pos
                    continue
                if name in offsets:
                    raise Error(f"Column {name!r} is named twice in the schema.", token.start_pos)
                offsets[name] = token.start_pos
                if says != "guess":
                    declared[name] = says.resolve(statement) if isinstance(says, StattypeClause) else Stattype(IGNORE)
        return declared, informative, offsets


def read_schema(cursor: Cursor) -> SchemaClauses:
    """Read `[[WITH SCHEMA] (clause; ...)]`, in round brackets or in braces. With none, every column is guessed."""
    offset, is_announced = cursor.offset, cursor.accept("WITH SCHEMA")
    if not (is_announced or cursor.sees_brackets() or cursor.sees("{")):
        return SchemaClauses([_SchemaClause([], "guess")], offset)
    with cursor.brackets(cursor.sees("{") or "("):
        # A column may be named like a keyword, as in `model, year NOMINAL`.
        clauses = [cursor.attempt(_read_keyword_clause) or _read_plain_clause(cursor) for _ in cursor.clauses(";")]
    return SchemaClauses(clauses, offset)


def _read_plain_clause(cursor: Cursor) -> _SchemaClause:
    return _SchemaClause(cursor.names("column"), read_stattype(cursor))


def _read_keyword_clause(cursor: Cursor) -> _SchemaClause:
    if change := read_stattype_change(cursor):
        clause = _SchemaClause(*change)
    elif cursor.accept("IGNORE"):
        clause = _SchemaClause(cursor.names("column"), "ignore")
    elif cursor.accept("GUESS [STATTYPE/STATTYPES OF/FOR]"):
        clause = _SchemaClause([] if accept_star(cursor) else read_names(cursor, "column"), "guess")
    elif cursor.accept("INFORMATIVE BLANKS IN"):
        clause = _SchemaClause(cursor.names("column"), "informative blanks")
    else:
        cursor.expect("MODEL")
        columns = cursor.names("column")
        cursor.expect("AS")
        clause = _SchemaClause(columns, read_stattype(cursor))
    if not cursor.sees(";"):
        cursor.finish(";")
    return clause
