"""CREATE, ALTER and DROP TABLE."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.arguments import CommandArguments, name_and_offset, read_arguments
from bayesloom.engine.bql.commands.creation import Creation, build_replacement, guard_against_lost_work
from bayesloom.engine.bql.items import Brackets, Items, is_name, nest, tokens_of, word_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.frames import as_frame, is_frame
from bayesloom.engine.notes import Caution, with_cautions
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID, Scan


def read_table_name(cursor: Cursor, kind: str = "table") -> Token | None:
    """Read `[main.]t`. None for a name in a schema or database of the user's own, which is DuckDB's business."""
    name = cursor.name(kind)
    if unquote(name).lower() in ("main", "temp") and cursor.skip("."):
        name = cursor.name(kind)
    return None if cursor.sees(".") else name


def pass_to_duckdb(cursor: Cursor) -> Action:
    """Take the rest of a statement unread, to run it all as it was typed."""
    cursor.rest()
    return lambda statement: statement.run_query(cursor.items)


@command("CREATE [OR REPLACE] [TEMP/TEMPORARY] TABLE")
def create_table(cursor: Cursor) -> Action:
    if_not_exists = cursor.accept("IF NOT EXISTS")
    if (name := read_table_name(cursor, "name")) is None:
        return pass_to_duckdb(cursor)
    creation = Creation("table", *name_and_offset(name), "REPLACE" in cursor.opening, bool(if_not_exists))
    is_temporary, fill = "TEMP" in cursor.opening, _read_contents(cursor)

    def run(statement: Statement) -> None:
        tables = statement.workspace.tables
        if creation.keeps_existing(tables.find(creation.name)):
            return
        if is_temporary and tables.find(creation.name) and not tables.is_temporary(creation.name):
            raise Error(
                f"{creation.name!r} is a stored table, so a TEMP table cannot replace it. "
                "Choose another name, or drop it.",
                creation.offset,
            )
        refuse_our_column(cursor.items)
        fill(_NewTable(statement, creation, is_temporary))

    return run


def _read_contents(cursor: Cursor) -> Callable[["_NewTable"], None]:
    """Read `(definitions)`, `FROM source [[WITH] (options)]` or `[(columns)] AS query`."""
    columns = cursor.group() if cursor.sees_brackets() else None
    if columns and cursor.at_end:
        return lambda table: table.from_definitions(columns)
    if not columns and cursor.accept("FROM"):
        source = cursor.accept_name("DataFrame") or cursor.token("a 'file'", "STRING", "PARAMETER")
        if cursor.accept("WITH") and not cursor.sees_brackets():
            raise cursor.expected()
        options = read_arguments(cursor, "file option")
        return lambda table: table.from_data(source, options)
    cursor.expect("AS")
    if not (query := cursor.rest()):
        raise cursor.expected("a query")
    names = read_arguments(Cursor([columns])) if columns else CommandArguments()
    return lambda table: table.from_query(query, names)


class _NewTable:
    """The ways to fill a table that is being created."""

    def __init__(self, statement: Statement, creation: Creation, temporary: bool) -> None:
        self._statement, self._creation, self._temporary = statement, creation, temporary
        self._workspace, self._tables = statement.workspace, statement.workspace.tables

    @contextmanager
    def _draft(self) -> Iterator[str]:
        workspace, name = self._workspace, self._creation.name
        with guard_against_lost_work(workspace, self._creation):
            # Another thread may have taken the name since it was looked up.
            if not self._creation.or_replace:
                self._tables.require_free(name, self._creation.offset)
            with build_replacement(workspace.catalog, name) as draft:
                yield draft
        workspace.database.flush()
        if workspace.catalog.populations(name):
            workspace.notify(f"Table {name!r} is as it was, so its populations and models are kept.")

    def from_definitions(self, columns: Brackets) -> None:
        if not (tokens := tokens_of(columns.items)):
            raise Error("A table needs at least one column.", columns.close.start_pos)
        pieces: list[Token | str] = []
        for before, token in itertools.pairwise([columns.open, *(tokens[:-1] if tokens[-1] == "," else tokens)]):
            is_ours = word_of(before) == "REFERENCES" and self._tables.find(unquote(token))
            pieces.append(self._tables.stored(unquote(token)) if is_ours else token)
        with (
            self._statement.compile_sql(nest(pieces)) as sql,
            guard_against_lost_work(self._workspace, creation := self._creation),
        ):
            # No draft is needed, and DuckDB would know a foreign key by the draft's name for ever.
            if creation.or_replace and self._tables.find(creation.name):
                self._workspace.catalog.drop_table(creation.name)
            self._tables.create(creation.name, self._temporary, f"({sql.text}, {ROWID} BIGINT)")

    def from_query(self, query: Items, columns: CommandArguments) -> None:
        names = columns.values(self._statement)[0]
        aliases = f"({', '.join(quote(str(name)) for name in names)})" if names else ""
        with self._statement.compile_sql(query) as sql, self._draft() as draft:
            numbered = f"AS SELECT *, row_number() OVER () AS {ROWID} FROM ({sql.text}) AS bayesloom_query{aliases}"
            self._tables.create(draft, self._temporary, numbered, sql.parameters)

    def from_data(self, token: Token, options: CommandArguments) -> None:
        tables, name, source = self._tables, self._creation.name, _open_source(self._statement, token, options)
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


def _open_source(statement: Statement, token: Token, options: CommandArguments) -> pd.DataFrame | Imported | Scan:
    source = statement.frame(unquote(token)) if token.type in ("WORD", "QUOTED") else statement.value(token)
    if is_frame(source):
        if options.offset is not None:
            raise Error(f"Options are for reading a file, and {token} is a DataFrame.", options.offset)
        return as_frame(source)
    if source is None and token.type == "WORD":
        raise Error(f"There is no DataFrame named {unquote(token)!r}. A file's name goes in 'quotes'.", token.start_pos)
    path = unquote(token) if token.type == "QUOTED" else source
    if not isinstance(path, str | os.PathLike):
        raise Error(f"Expected a path or a DataFrame, but {token} is a {type(path).__name__}.", token.start_pos)
    # The readers are imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.options import FileOptions
    from bayesloom.engine.store.files.reading import read_file

    with located(options.offset or token.start_pos):
        chosen = FileOptions.read(*options.values(statement))
    with located(token.start_pos):
        return read_file(os.fspath(path), chosen)


@command("DROP TABLE")
def drop_table(cursor: Cursor) -> Action:
    if_exists = cursor.accept("IF EXISTS")
    if (token := read_table_name(cursor)) is None:
        return pass_to_duckdb(cursor)
    cascades = cursor.accept("CASCADE/RESTRICT") == "CASCADE"

    def run(statement: Statement) -> None:
        workspace = statement.workspace
        if if_exists and not workspace.tables.find(unquote(token)):
            return
        name = workspace.tables.require(*name_and_offset(token))
        with workspace.database.transaction():
            if (users := workspace.catalog.populations(name)) and not cascades:
                raise Error(
                    f"Population {users[0].name!r} uses table {name!r}. Drop that first, or add CASCADE.",
                    token.start_pos,
                )
            workspace.catalog.drop_table(name)
        workspace.jobs.stop_orphans()

    return run


@command("ALTER TABLE")
def alter_table(cursor: Cursor) -> Action:
    if_exists = cursor.accept("IF EXISTS")
    if (token := read_table_name(cursor)) is None:
        return pass_to_duckdb(cursor)
    if cursor.accept("RENAME TO"):
        alter = partial(_rename_table, cursor.name())
    elif cursor.accept("RENAME [COLUMN]"):
        column = cursor.name("column")
        cursor.expect("TO")
        alter = partial(_rename_column, column, cursor.name())
    else:
        alter = partial(_alter_stored_table, cursor.rest())

    def run(statement: Statement) -> None:
        tables = statement.workspace.tables
        if not if_exists or tables.find(unquote(token)):
            alter(statement, tables.require(*name_and_offset(token)))

    return run


def _rename_table(new_name: Token, statement: Statement, table: str) -> None:
    with located(new_name.start_pos):
        table_changes.rename_table(statement.workspace.catalog, table, unquote(new_name))


def _rename_column(old_name: Token, new_name: Token, statement: Statement, table: str) -> None:
    column = statement.workspace.tables.column(table, *name_and_offset(old_name))
    with located(new_name.start_pos):
        table_changes.rename_column(statement.workspace.catalog, table, column, unquote(new_name))


def _alter_stored_table(change: Items, statement: Statement, table: str) -> None:
    workspace = statement.workspace
    refuse_our_column(change)
    with statement.compile_sql([f"ALTER TABLE {workspace.tables.stored(table)}", *change]) as sql:
        # A new type may come with new values, as in ALTER a TYPE TEXT USING upper(a).
        changed = [unquote(item) for item in change[:3] if is_name(item)]
        notes = table_changes.alter_table(workspace.catalog, table, sql.text, changed)
    for note in notes:
        workspace.notify(Caution(note))


def refuse_our_column(items: Items) -> None:
    """Refuse any mention of the stored column that holds the rowids."""
    for token in tokens_of(items):
        if is_name(token) and unquote(token).lower() == ROWID:
            raise Error(f"The name {ROWID!r} is reserved.", token.start_pos)
