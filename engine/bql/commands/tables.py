"""CREATE, ALTER and DROP TABLE."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from lark import Token

from bayesloom.engine.bql.commands.reading import COMMANDS, command, named, read_arguments
from bayesloom.engine.bql.parser import Node, parse
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.syntax import Cursor, Group, Items, is_name, nest, offset_of, spelling, tokens_of
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.store import upkeep
from bayesloom.engine.store.database import quote
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.tables import ROWID, Scan
from bayesloom.engine.workspace import Workspace

# A replacement is built under this name, since its query may read the table that it replaces.
_DRAFT = "bayesloom:draft"


def read_table_name(cursor: Cursor) -> Token | None:
    """None for a table in a schema or database of the user's own, which is DuckDB's business."""
    name = cursor.name("a table")
    if cursor.sees(".") and unquote(name).lower() in ("main", "temp"):
        cursor.take()
        name = cursor.name("a table")
    return None if cursor.sees(".") else name


@contextmanager
def replacing(workspace: Workspace, name: str, or_replace: bool) -> Iterator[str]:
    """Give the name to build a table under; it then takes the place of `name`, and of what was built on that."""
    tables, dropped = workspace.tables, []
    with workspace.database.transaction():
        is_replacement = or_replace and tables.find(name)
        yield _DRAFT if is_replacement else name
        if is_replacement:
            for population in (dropped := workspace.catalog.populations(name)):
                workspace.catalog.drop_population(population)
            tables.drop(name)
            tables.rename(_DRAFT, name)
    for population in dropped:
        workspace.on_note(f"Population {population.name!r} and its models were dropped with the old {name!r}.")


@command
def create_table(statement: Statement, creation: Any) -> object:
    or_replace, temporary, rest = creation.children
    workspace, cursor = statement.workspace, Cursor(nest(statement.tokens(rest)))
    if (if_not_exists := cursor.accept("IF NOT EXISTS")) and or_replace:
        raise Error("Say OR REPLACE or IF NOT EXISTS, not both.", or_replace.meta.start_pos)
    if (token := read_table_name(cursor)) is None:
        return statement.run_query(creation)
    name, flags = unquote(token), (bool(or_replace), bool(temporary))
    if if_not_exists and workspace.tables.find(name):
        return None
    refuse_our_column(cursor.items)
    if not or_replace:
        workspace.tables.require_free(name, token.start_pos)
    columns = cursor.group() if cursor.sees("(") else None
    if columns and cursor.at_end:
        _create_empty(statement, name, columns, *flags)
    elif cursor.expect(*["AS"] if columns else ["FROM", "AS"]) == "FROM":
        _create_from_data(workspace, name, _read_source(statement, cursor), *flags)
    elif cursor.at_end:
        raise cursor.expected("a query")
    elif cursor.sees("GUESS SCHEMA") and not columns:
        guessed: Any = COMMANDS["guess_schema"](statement, *parse(tokens_of(cursor.rest())).children)
        _create_from_data(workspace, name, guessed, *flags)
    else:
        aliases = (
            f"({', '.join(quote(str(alias)) for alias in read_arguments(statement, columns.items)[0])})"
            if columns
            else ""
        )
        with statement.compiled(tokens_of(cursor.rest())) as sql, replacing(workspace, name, flags[0]) as draft:
            query = f"SELECT *, row_number() OVER () AS {ROWID} FROM ({sql.text}) AS bayesloom_query{aliases}"
            workspace.tables.create(
                draft, flags[1], f"{workspace.tables.creation(draft, flags[1])} AS {query}", sql.parameters
            )
    workspace.stop_orphans()
    return None


def _create_empty(statement: Statement, name: str, columns: Group, or_replace: bool, temporary: bool) -> None:
    tables, tokens = statement.workspace.tables, tokens_of(columns.items)
    if not tokens:
        raise Error("A table needs at least one column.", columns.close.start_pos)
    pieces: list[Any] = [
        tables.stored(unquote(token)) if spelling(before) == "REFERENCES" and tables.find(unquote(token)) else [token]
        for before, token in zip([None, *tokens], tokens[:-1] if tokens[-1] == "," else tokens, strict=False)
    ]
    with statement.compiled(*pieces) as sql, replacing(statement.workspace, name, or_replace) as draft:
        tables.create(draft, temporary, f"{tables.creation(draft, temporary)} ({sql.text}, {ROWID} BIGINT)")


def _read_source(statement: Statement, cursor: Cursor) -> pd.DataFrame | Imported | Scan:
    token = cursor.peek()
    if not isinstance(token, Token) or token.type in ("SYMBOL", "NUMBER"):
        raise cursor.expected("a 'file'", "the name of a DataFrame")
    cursor.take()
    source = statement.frame(unquote(token)) if is_name(token) else statement.value(token)
    if isinstance(source, pd.DataFrame):
        cursor.finish()
        return source
    if source is None and token.type == "WORD":
        raise Error(f"There is no DataFrame named {unquote(token)!r}. A file's name goes in 'quotes'.", token.start_pos)
    path = unquote(token) if token.type == "QUOTED" else source
    if not isinstance(path, str | os.PathLike):
        raise Error(f"Expected a path or a DataFrame, but {token} is a {type(path).__name__}.", token.start_pos)
    options = cursor.group() if cursor.accept("WITH") or not cursor.at_end else None
    cursor.finish()
    # The readers are imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files import read_file
    from bayesloom.engine.store.options import FileOptions

    with located(offset_of(options or token)):
        chosen = FileOptions.read(*read_arguments(statement, options.items if options else []))
    with located(token.start_pos):
        return read_file(os.fspath(path), chosen)


def _create_from_data(
    workspace: Workspace, name: str, source: pd.DataFrame | Imported | Scan, or_replace: bool, temporary: bool
) -> None:
    with replacing(workspace, name, or_replace) as draft:
        workspace.tables.create_from(draft, source, temporary)
    if not isinstance(source, pd.DataFrame):
        tables = workspace.tables
        shape = f"{tables.count(name):,} rows of {len(tables.columns(name)):,} columns"
        summary = f"Read {shape}, with {tables.count_blanks(name):,} missing cells."
        workspace.on_note(" ".join([summary, *(source.notes if isinstance(source, Imported) else ())]))


def _existing_table(statement: Statement, cursor: Cursor) -> tuple[str | None, int | None, bool]:
    """The table's name if it is one of ours, its place, and whether it is in another schema."""
    tables, if_exists = statement.workspace.tables, cursor.accept("IF EXISTS")
    if (token := read_table_name(cursor)) is None:
        return None, None, True
    return tables.find(unquote(token)) if if_exists else tables.require(*named(token)), token.start_pos, False


@command
def drop_table(statement: Statement, removal: Any) -> object:
    workspace, cursor = statement.workspace, Cursor(nest(statement.tokens(removal.children[0])))
    name, offset, is_foreign = _existing_table(statement, cursor)
    if is_foreign:
        return statement.run_query(removal)
    cascades = cursor.accept("CASCADE", "RESTRICT") == "CASCADE"
    cursor.finish()
    if name is not None:
        with workspace.database.transaction():
            for population in workspace.catalog.populations(name):
                if not cascades:
                    raise Error(
                        f"Population {population.name!r} uses table {name!r}. Drop that first, or add CASCADE.", offset
                    )
                workspace.catalog.drop_population(population)
            workspace.tables.drop(name)
        workspace.stop_orphans()
    return None


@command
def alter_table(statement: Statement, change: Node) -> object:
    workspace, cursor = statement.workspace, Cursor(nest(statement.tokens(change)))
    cursor.expect("ALTER TABLE")
    name, _, is_foreign = _existing_table(statement, cursor)
    if is_foreign:
        return statement.run_query(change)
    if name is None:
        return None
    if cursor.accept("RENAME TO"):
        token = cursor.name()
        cursor.finish()
        with located(token.start_pos):
            upkeep.rename_table(workspace.catalog, name, unquote(token))
    elif cursor.accept("RENAME COLUMN", "RENAME"):
        column = workspace.tables.column(name, *named(cursor.name("a column")))
        cursor.expect("TO")
        token = cursor.name()
        cursor.finish()
        with located(token.start_pos):
            upkeep.rename_column(workspace.catalog, name, column, unquote(token))
    else:
        refuse_our_column(cursor.items)
        action = cursor.rest()
        with statement.compiled(f"ALTER TABLE {workspace.tables.stored(name)}", tokens_of(action)) as sql:
            # A new type may come with new values, as in ALTER a TYPE TEXT USING upper(a).
            changed = [unquote(item) for item in action[:3] if is_name(item)]
            notes = upkeep.alter_table(workspace.catalog, name, sql.text, changed)
        for note in notes:
            workspace.on_note(note)
    return None


def refuse_our_column(items: Items) -> None:
    for token in tokens_of(items):
        if is_name(token) and unquote(token).lower() == ROWID:
            raise Error(f"The name {ROWID!r} is reserved.", token.start_pos)
