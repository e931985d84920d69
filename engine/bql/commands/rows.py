"""INSERT, UPDATE, DELETE and their kin. DuckDB runs each on the stored table, in place of the view that was named."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.arguments import name_and_offset
from bayesloom.engine.bql.commands.copying import copy_to
from bayesloom.engine.bql.commands.tables import pass_to_duckdb, read_table_name, refuse_our_column
from bayesloom.engine.bql.compiler import is_query
from bayesloom.engine.bql.items import Brackets, Items, is_name, join_items, names_in, split, words_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.rowids import use_stored_rowid
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.notes import Caution
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

# Words that may follow the table's name, and so are no alias.
_CLAUSES = {"BY", "DEFAULT", "FROM", "RETURNING", "SET", "USING", "WHERE"}
# What may follow the INSERT or UPDATE of a MERGE that takes the source's columns in order.
_BY_POSITION = ("*", "SET *", "BY POSITION", "WHEN", "RETURNING")


class _RowChange(NamedTuple):
    """A statement, cut round the name of the table that it changes."""

    verb: str
    # It may start with a WITH clause.
    head: Items
    table: Token
    alias: Token | None
    rest: Items


@command("INSERT [OR REPLACE/IGNORE] INTO", "UPDATE", "DELETE FROM", "TRUNCATE [TABLE]", "MERGE INTO")
def change_rows(cursor: Cursor) -> Action:
    verb, head, table = cursor.opening.split()[0], cursor.taken, read_table_name(cursor)
    if table is None:
        return pass_to_duckdb(cursor)
    has_alias = cursor.skip("AS") or (verb in ("UPDATE", "DELETE", "MERGE") and _sees_alias(cursor))
    alias = cursor.name() if has_alias else None
    return partial(_change_rows, _RowChange(verb, head, table, alias, cursor.rest()))


@command("COPY")
def copy(cursor: Cursor) -> Action:
    head, table = cursor.taken, None if cursor.sees_brackets() else read_table_name(cursor)
    rest = cursor.rest()
    if table is None or "FROM" not in words_of(rest[:2]):
        return lambda statement: copy_to(statement, cursor.items)
    return partial(_change_rows, _RowChange("COPY", head, table, None, rest))


def _change_rows(change: _RowChange, statement: Statement) -> pd.DataFrame | None:
    workspace, (verb, head, token, typed_alias, rest) = statement.workspace, change
    if not workspace.tables.find(unquote(token)) and statement.frame(unquote(token)) is not None:
        raise Error(f"{token} is a DataFrame. Copy it first, with CREATE TABLE t FROM {token}.", token.start_pos)
    table = workspace.tables.require(*name_and_offset(token))
    refuse_our_column([*head, typed_alias or token, *rest])

    target, alias = workspace.tables.stored(table), unquote(typed_alias) if typed_alias else table
    if verb not in ("COPY", "TRUNCATE"):
        target += f" AS {quote(alias)}"
    columns = list(workspace.tables.columns(table))
    if verb not in ("INSERT", "COPY"):
        rest = use_stored_rowid(rest, alias, columns)
        _refuse_setting_rowid(rest)
    if verb == "MERGE":
        _refuse_merging_by_position(rest)

    with statement.compile_sql([*head, target, *_with_column_lists(verb, rest, columns)]) as sql:
        is_upsert = verb == "INSERT" and ("REPLACE" in words_of(head) or "CONFLICT" in words_of(rest))
        # An UPDATE changes only columns that it sets, and an INSERT no old row.
        changed = columns if is_upsert or verb == "MERGE" else _assigned(rest) if verb == "UPDATE" else []
        with workspace.database.transaction():
            last_rowid = workspace.tables.last_rowid(table)
            result = workspace.tables.edit(table, sql.text, sql.parameters, updates=bool(changed))
            # DuckDB gives the rows that it changed, or else how many they are.
            n_rows = len(result) if "RETURNING" in words_of(rest) else result.iat[0, 0]
            has_deleted = verb in ("DELETE", "TRUNCATE")
            notes = (
                table_changes.follow_table(workspace.catalog, table, changed, (), last_rowid, has_deleted)
                if n_rows
                else []
            )
    for note in notes:
        workspace.notify(Caution(note))
    if "RETURNING" not in words_of(rest):
        return None
    is_asked_for = ROWID in names_in(rest[words_of(rest).index("RETURNING") :])
    # A star brings our column too, and DuckDB numbers the repeat.
    result = result.drop(columns=f"{ROWID}_1" if is_asked_for else ROWID, errors="ignore")
    result = result.rename(columns={ROWID: "rowid"})
    return workspace.tables.restore(result, [table])


def _sees_alias(cursor: Cursor) -> bool:
    return is_name(cursor.peek()) and not cursor.sees(*_CLAUSES)


def _assigned(items: Items) -> set[str]:
    """The names on the left of an UPDATE's assignments, in small letters."""
    assignments = split(items[words_of(items).index("SET") + 1 :], ",") if "SET" in words_of(items) else []
    return names_in([item for assignment in assignments for item in Cursor(assignment).until({"="})])


def _refuse_setting_rowid(items: Items) -> None:
    """Refuse `SET rowid = 1`, `SET (rowid, a) = ...`, and MERGE's `INSERT (rowid)`."""
    words = words_of(items)
    for before, item, after in zip(words, items[1:], words[2:], strict=False):
        if (before in ("SET", ",") and after == "=") or before == "INSERT":
            for name in item.items if isinstance(item, Brackets) else [item]:
                if is_name(name) and name == ROWID:
                    raise Error("A rowid cannot be changed: models know their rows by it.", name.start_pos)


def _refuse_merging_by_position(items: Items) -> None:
    """Refuse a MERGE that lists no columns, since the stored table has one more than the user knows of."""
    for position, word in enumerate(words_of(items)):
        rest = Cursor(items[position + 1 :]) if word == "THEN" else Cursor([])
        if rest.accept("INSERT", "UPDATE") and (rest.at_end or rest.sees(*_BY_POSITION)):
            raise Error("MERGE cannot match columns by position here. Add BY NAME, or list the values.", rest.offset)


def _with_column_lists(verb: str, items: Items, columns: Sequence[str]) -> Items:
    """Name the user's columns wherever SQL would take them all, since the stored table has ours too."""
    listed, words = f"({', '.join(map(quote, columns))})", [*words_of(items), ""]
    if verb == "MERGE":
        places = [place + 1 for place, pair in enumerate(itertools.pairwise(words)) if pair == ("INSERT", "VALUES")]
    else:
        items = items[2:] if words[:2] == ["BY", "POSITION"] else items
        has_list = items and isinstance(items[0], Brackets) and not is_query(items[0].items)
        is_needless = verb not in ("INSERT", "COPY") or words[:2] in (["BY", "NAME"], ["DEFAULT", "VALUES"])
        places = [] if has_list or is_needless else [0]
    return join_items(listed, (items[start:end] for start, end in itertools.pairwise([0, *places, len(items)])))
