"""CREATE, ALTER and DROP TABLE."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from lark import Token

from bayesloom.engine.bql.commands.reading import command, named, read_arguments
from bayesloom.engine.bql.commands.replacing import Heading, draft_of, minding_losses
from bayesloom.engine.bql.parser import Node
from bayesloom.engine.bql.statement import Piece, Statement
from bayesloom.engine.bql.syntax import Cursor, Group, Items, is_name, nest, offset_of, spelling, tokens_of
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.frames import as_frame, is_frame
from bayesloom.engine.notes import Caution, with_cautions
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID, Scan


def read_table_name(cursor: Cursor) -> Token | None:
    """None for a table in a schema or database of the user's own, which is DuckDB's business."""
    name = cursor.name("a table")
    if cursor.sees(".") and unquote(name).lower() in ("main", "temp"):
        cursor.take()
        name = cursor.name("a table")
    return None if cursor.sees(".") else name


@command
def create_table(statement: Statement, creation: Any) -> object:
    or_replace, temporary, rest = creation.children
    workspace, cursor = statement.workspace, Cursor(nest(statement.tokens(rest)))
    if_not_exists = cursor.accept("IF NOT EXISTS")
    if (token := read_table_name(cursor)) is None:
        return statement.run_query(creation)
    heading = Heading("table", *named(token), bool(or_replace), bool(if_not_exists))
    if heading.gives_way_to(workspace.tables.find(heading.name)):
        return None
    if temporary and workspace.tables.find(heading.name) and not workspace.tables.is_temporary(heading.name):
        raise Error(
            f"{heading.name!r} is a stored table, so a TEMP table cannot replace it. Choose another name, or drop it.",
            heading.offset,
        )
    refuse_our_column(cursor.items)
    new = _NewTable(statement, heading, bool(temporary))
    columns = cursor.group() if cursor.sees("(") else None
    if columns and cursor.at_end:
        new.from_definitions(columns)
    elif cursor.expect(*["AS"] if columns else ["FROM", "AS"]) == "FROM":
        new.from_data(_read_source(statement, cursor))
    elif cursor.at_end:
        raise cursor.expected("a query")
    else:
        new.from_query(cursor.rest(), columns)
    return None


class _NewTable:
    """The ways to fill a table that is being created."""

    def __init__(self, statement: Statement, heading: Heading, temporary: bool) -> None:
        self._statement, self._heading, self._temporary = statement, heading, temporary
        self._workspace, self._tables = statement.workspace, statement.workspace.tables

    @contextmanager
    def _draft(self) -> Iterator[str]:
        workspace, name = self._workspace, self._heading.name
        with minding_losses(workspace, self._heading):
            # Another thread may have taken the name since it was looked up.
            if not self._heading.or_replace:
                self._tables.require_free(name, self._heading.offset)
            with draft_of(workspace.catalog, name) as draft:
                yield draft
        workspace.database.flush()
        if workspace.catalog.populations(name):
            workspace.notify(f"Table {name!r} is as it was, so its populations and models are kept.")

    def from_definitions(self, columns: Group) -> None:
        if not (tokens := tokens_of(columns.items)):
            raise Error("A table needs at least one column.", columns.close.start_pos)
        pieces: list[Piece] = []
        for before, token in itertools.pairwise([columns.open, *(tokens[:-1] if tokens[-1] == "," else tokens)]):
            is_ours = spelling(before) == "REFERENCES" and self._tables.find(unquote(token))
            pieces.append(self._tables.stored(unquote(token)) if is_ours else [token])
        with self._statement.compiled(*pieces) as sql, minding_losses(self._workspace, heading := self._heading):
            # No draft is needed, and DuckDB would know a foreign key by the draft's name for ever.
            if heading.or_replace and self._tables.find(heading.name):
                self._workspace.catalog.drop_table(heading.name)
            self._tables.create(heading.name, self._temporary, f"({sql.text}, {ROWID} BIGINT)")

    def from_query(self, query: Items, columns: Group | None) -> None:
        names = read_arguments(self._statement, columns.items)[0] if columns else []
        aliases = f"({', '.join(quote(str(name)) for name in names)})" if names else ""
        with self._statement.compiled(tokens_of(query)) as sql, self._draft() as draft:
            numbered = f"AS SELECT *, row_number() OVER () AS {ROWID} FROM ({sql.text}) AS bayesloom_query{aliases}"
            self._tables.create(draft, self._temporary, numbered, sql.parameters)

    def from_data(self, source: pd.DataFrame | Imported | Scan) -> None:
        tables, name = self._tables, self._heading.name
        with self._draft() as draft:
            tables.create_from(draft, source, self._temporary)
        if isinstance(source, pd.DataFrame):
            return
        if isinstance(source, Scan):
            n_blanks, notes = tables.count_blanks(name), []
        else:
            n_blanks, notes = sum(column.null_count for column in source.table.columns), list(source.notes)
        shape = f"{tables.count(name):,} rows of {len(tables.columns(name)):,} columns"
        self._workspace.notify(with_cautions(f"Read {shape}, with {n_blanks:,} missing cells.", notes))


def _read_source(statement: Statement, cursor: Cursor) -> pd.DataFrame | Imported | Scan:
    token = cursor.peek()
    if not isinstance(token, Token) or token.type in ("SYMBOL", "NUMBER"):
        raise cursor.expected("a 'file'", "the name of a DataFrame")
    cursor.take()
    source = statement.frame(unquote(token)) if is_name(token) else statement.value(token)
    if is_frame(source):
        cursor.finish()
        return as_frame(source)
    if source is None and token.type == "WORD":
        raise Error(f"There is no DataFrame named {unquote(token)!r}. A file's name goes in 'quotes'.", token.start_pos)
    path = unquote(token) if token.type == "QUOTED" else source
    if not isinstance(path, str | os.PathLike):
        raise Error(f"Expected a path or a DataFrame, but {token} is a {type(path).__name__}.", token.start_pos)
    options = cursor.group() if cursor.accept("WITH") or not cursor.at_end else None
    cursor.finish()
    # The readers are imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.options import FileOptions
    from bayesloom.engine.store.files.reading import read_file

    with located(offset_of(options or token)):
        chosen = FileOptions.read(*read_arguments(statement, options.items if options else []))
    with located(token.start_pos):
        return read_file(os.fspath(path), chosen)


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
            if (users := workspace.catalog.populations(name)) and not cascades:
                raise Error(
                    f"Population {users[0].name!r} uses table {name!r}. Drop that first, or add CASCADE.", offset
                )
            workspace.catalog.drop_table(name)
        workspace.jobs.stop_orphans()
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
            table_changes.rename_table(workspace.catalog, name, unquote(token))
    elif cursor.accept("RENAME COLUMN", "RENAME"):
        column = workspace.tables.column(name, *named(cursor.name("a column")))
        cursor.expect("TO")
        token = cursor.name()
        cursor.finish()
        with located(token.start_pos):
            table_changes.rename_column(workspace.catalog, name, column, unquote(token))
    else:
        refuse_our_column(cursor.items)
        action = cursor.rest()
        with statement.compiled(f"ALTER TABLE {workspace.tables.stored(name)}", tokens_of(action)) as sql:
            # A new type may come with new values, as in ALTER a TYPE TEXT USING upper(a).
            changed = [unquote(item) for item in action[:3] if is_name(item)]
            notes = table_changes.alter_table(workspace.catalog, name, sql.text, changed)
        for note in notes:
            workspace.notify(Caution(note))
    return None


def refuse_our_column(items: Items) -> None:
    for token in tokens_of(items):
        if is_name(token) and unquote(token).lower() == ROWID:
            raise Error(f"The name {ROWID!r} is reserved.", token.start_pos)
