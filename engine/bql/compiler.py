"""Compiling the SQL side of a query: finding the BQL, DataFrames and rowids in it, and leaving the rest alone."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from bayesloom.engine.bql import rowids
from bayesloom.engine.bql.execution import Execution
from bayesloom.engine.bql.items import (
    Brackets,
    CompiledItems,
    Item,
    Items,
    SelectColumn,
    TableItem,
    is_keyword,
    is_name,
    join_items,
    leaves,
    names_in,
    offset_of,
    split,
    tokens_of,
    word_of,
    words_of,
)
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.registry import Registry
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID, TABLES

# BQL's query forms, by their opening words. Each reads its items and returns a plain SELECT.
FORMS = Registry[Callable[["Compiler", Cursor], Items]]()
form = FORMS.register

_BEFORE_TABLE = {"DESCRIBE", "FROM", "PIVOT", "SUMMARIZE", "TABLE", "UNPIVOT"}
QUERY_WORDS = {*_BEFORE_TABLE, "DESC", "PIVOT_LONGER", "PIVOT_WIDER", "SELECT", "SHOW", "VALUES", "WITH"}
TAIL_WORDS = {"WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT", "OFFSET", "FETCH"}
_SET_OPERATORS = {"UNION", "EXCEPT", "INTERSECT"}
_JOIN_WORDS = {"ANTI", "ASOF", "CROSS", "FULL", "INNER", "JOIN", "LEFT", "NATURAL", "POSITIONAL", "RIGHT", "SEMI"}
_NO_ALIASES = {*TAIL_WORDS, *_JOIN_WORDS, *QUERY_WORDS, "AT", "ON", "RETURNING", "TABLESAMPLE", "USING"}


@dataclass(frozen=True)
class _SelectRowids:
    """One SELECT, as its tables are looked up."""

    items: Items
    # The spellings of rowid that it mentions, after their qualifiers; and the columns brought out for them.
    mentioned: set[tuple[str | None, str]]
    hidden: dict[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Compiler:
    """Turns items into plain SQL, within one scope of a statement."""

    execution: Execution
    # The WITH clauses in scope, outermost first, and the names that they define.
    with_clauses: Sequence[Items] = ()
    defined: frozenset[str] = frozenset()
    # The query is inside another, whose columns it may refer to.
    is_nested: bool = False
    # Its ORDER BY and LIMIT are those of a whole UNION.
    shares_tail: bool = False
    # The outermost query's result becomes a DataFrame, and is not streamed to a table.
    is_fetched: bool = False

    def query(self, items: Items) -> list[Item]:
        """Compile a whole query: its WITH clause, and each side of a UNION or the like."""
        cursor, compiler = Cursor(items), self
        head = cursor.until({"WITH", "SELECT", "FROM", *FORMS})
        compiled: list[Item] = []
        if cursor.sees("WITH RECURSIVE") or (cursor.sees("WITH") and "AS" in cursor.words[cursor.position + 2 :][:2]):
            compiler, clause = self._with_clause(cursor)
            compiled += [*self.expression(head), *clause]
        else:
            cursor.position = 0
        while True:
            operand, start = cursor.until(_SET_OPERATORS), cursor.position
            if cursor.at_end:
                return [*compiled, *compiler._operand(operand, is_last=True)]
            compiled += replace(compiler, shares_tail=False)._operand(operand, is_last=False)
            cursor.take()
            cursor.skip("ALL/DISTINCT")
            cursor.skip("BY NAME")
            compiled += items[start : cursor.position]
            compiler = replace(compiler, shares_tail=True)

    def expression(self, items: Items) -> list[Item]:
        """Compile the subqueries among items that are no query themselves."""
        compiled: list[Item] = []
        for item in self.expand_columns(items):
            if isinstance(item, Brackets) and is_query(item.items):
                inner = replace(self, is_nested=True, shares_tail=False)
                item = CompiledItems([item.with_items(inner.query(item.items))])
            elif isinstance(item, Brackets):
                item = item.with_items(self.expression(item.items))
            compiled.append(item)
        return compiled

    def expand_columns(self, items: Items, is_qualified: bool = True) -> list[Item]:
        """Replace each `t.(query)` by the columns that the query names."""
        expanded: list[Item] = []
        for item in items:
            if isinstance(item, Brackets) and len(expanded) > 1 and word_of(expanded[-1]) == "." and item.open == "(":
                qualifier = expanded[-2:] if is_qualified else []
                comma = Token("SYMBOL", ",", offset_of(item))
                columns = [piece for name in self.column_names(item) for piece in (comma, *qualifier, name)]
                expanded[-2:] = columns[1:]
            else:
                expanded.append(item)
        return expanded

    def column_names(self, query: Brackets) -> list[Token]:
        """What a query's `name` column holds, or its only column."""
        table = self.fetch(["SELECT * FROM", *self.expression([query])])
        columns = [place for place, name in enumerate(table.column_names) if name.lower() == "name"]
        if not columns and table.num_columns > 1:
            raise Error("This query must have a column called name, which lists the columns.", offset_of(query))
        if not len(table):
            raise Error("This query names no columns.", offset_of(query))
        names = table[columns[0] if columns else 0].to_pylist()
        return [Token("QUOTED", quote(str(name)), offset_of(query)) for name in names]

    def fetch(self, query: Items) -> pa.Table:
        """Run compiled items now, to learn what the models must be asked."""
        with self.execution.prepare(self._in_scope(query)) as sql:
            return self.execution.arrow_table(sql)

    def _in_scope(self, query: Items) -> Items:
        """Put a query under the WITH clauses whose names it may use."""
        if self.defined and self.defined & names_in(query):
            for clause in reversed(self.with_clauses):
                query = [*clause, "SELECT * FROM (", *query, ")"]
        return query

    def frame_named(self, name: Token) -> pd.DataFrame | None:
        """The DataFrame that a name stands for, unless the database has a table or view of that name."""
        if (frame := self.execution.frame(unquote(name))) is None or unquote(name).lower() in self.defined:
            return None
        database, listed = self.execution.workspace.database, "SELECT lower(table_name) FROM information_schema.tables"
        relations = database.cached("relations", [TABLES], lambda: {known for (known,) in database.rows(listed)})
        return None if unquote(name).lower() in relations else frame

    def _with_clause(self, cursor: Cursor) -> tuple["Compiler", Items]:
        """Read a WITH clause. Returns the compiler for what follows it, and the clause compiled."""
        start, compiler = cursor.position, self
        is_recursive = cursor.expect("WITH [RECURSIVE]") != "WITH"
        clause: list[Item] = []
        while not clause or cursor.accept(","):
            defined = compiler.defined | {unquote(cursor.name()).lower()}
            cursor.until({"AS"})
            cursor.expect("AS [NOT] MATERIALIZED", "AS")
            body = cursor.group()
            inner = replace(compiler, defined=defined) if is_recursive else compiler
            clause += [*cursor.items[start : cursor.position - 1], *inner.expression([body])]
            compiler = replace(self, with_clauses=[*self.with_clauses, tuple(clause)], defined=defined)
            start = cursor.position
        return compiler, clause

    def _operand(self, items: Items, is_last: bool) -> Items:
        """Compile one SELECT, or one of BQL's forms."""
        cursor = Cursor(items)
        if (start := _find_form(cursor, is_statement=not self.is_nested)) is None:
            return self._select(items)
        if self.execution.plain_sql:
            raise Error(f"{items[start]} is BQL, and this is plain SQL. Run it with %bql.", offset_of(items[start]))
        cursor.position = start
        select = FORMS[cursor.begin(*FORMS)](self, cursor)
        return [*self.expression(items[:start]), CompiledItems(select if is_last else ["(", *select, ")"])]

    def _select(self, items: Items) -> Items:
        """Compile a plain SELECT: its tables, stars, subqueries and columns' names."""
        select = _SelectRowids(items, set(rowids.mentioned_rowids(items)))
        items, hidden = self._name_tables(items, select), select.hidden
        words = words_of(items)
        if len(hidden) > 1 and "NATURAL" in words:
            raise Error("A NATURAL JOIN would match the rowids too. Use JOIN ... USING.", offset_of(*items))
        if hidden and words[0] == "FROM" and "SELECT" not in words:
            items = ["SELECT", *rowids.hide_from_stars([Token("SYMBOL", "*", offset_of(*items))], hidden), *items]
        return self._name_columns(self.expression(rowids.hide_from_stars(items, hidden)))

    def _name_columns(self, items: Items) -> Items:
        """DuckDB names a column after its SQL. Where some of that is ours, name it after the user's text."""
        cursor = Cursor(items)
        cursor.until({"SELECT"})
        cursor.skip("SELECT DISTINCT ON (", "SELECT [DISTINCT]")
        head, columns = items[: cursor.position], split(cursor.until({"FROM", *TAIL_WORDS}), ",")
        for typed in columns:
            is_ours = any(not isinstance(leaf, Token) or leaf.type == "PARAMETER" for leaf in leaves(typed))
            if is_ours and tokens_of(typed) and not (column := SelectColumn.read(typed)).alias and not column.is_many:
                typed.append(f"AS {quote(self.execution.text(typed))}")
        return [*head, *join_items(",", columns), *cursor.rest()]

    def _name_tables(self, items: Items, select: _SelectRowids, is_join: bool = False) -> list[Item]:
        """Put DataFrames in place of their names, and bring out the rowids that are mentioned."""
        cursor, named = Cursor(items), list[Item]()
        is_in_from = is_table = is_join
        while not cursor.at_end:
            if is_table and cursor.sees("MAIN ."):
                named += self._table(cursor, select, n_items=3)
            elif is_table and is_name(cursor.peek()) and word_of(cursor.peek(1)) not in ("(", "."):
                named += self._table(cursor, select, n_items=1)
            elif is_table and isinstance(group := cursor.peek(), Brackets) and not is_query(group.items):
                named.append(group.with_items(self._name_tables(group.items, select, is_join=True)))
                cursor.take()
            else:
                named.append(cursor.take())
            word = cursor.words[cursor.position - 1]
            if word in ("FROM", "SELECT", *TAIL_WORDS) and is_keyword(cursor.words, cursor.position - 1):
                is_table = is_in_from = word == "FROM"
            else:
                is_table = (is_in_from and word in (",", "JOIN")) or (cursor.position == 1 and word in _BEFORE_TABLE)
        return named

    def _table(self, cursor: Cursor, select: _SelectRowids, n_items: int) -> Items:
        """Read a table's name, of `n_items`, and give what stands for it in plain SQL."""
        start, tables = cursor.position, self.execution.workspace.tables
        cursor.position += n_items - 1
        name = cursor.name("table")
        typed = cursor.items[start : cursor.position]
        # After DESCRIBE, PIVOT and the like, a table takes no alias.
        follows_from = cursor.words[start - 1] not in _BEFORE_TABLE - {"FROM"}
        alias = cursor.peek(1) if cursor.sees("AS") else cursor.peek()
        if not is_name(alias) or (word_of(alias) in _NO_ALIASES and not cursor.sees("AS")):
            alias = name
        key = unquote(alias).lower()
        wanted = {spelt for qualifier, spelt in select.mentioned if qualifier in (None, key) and follows_from}

        relation: Items
        columns: Collection[str]
        if table := unquote(name).lower() not in self.defined and tables.find(unquote(name)):
            self.execution.tables_read.append(table)
            relation, columns = typed, tables.columns(table)
        elif (frame := self.frame_named(name)) is not None:
            relation, columns = self._frame(frame, name)
        else:
            return typed
        if names := [spelt for spelt in rowids.free_rowid_names(columns) if spelt in wanted]:
            numbered = (
                [tables.stored(table)]
                if table
                else [f"(SELECT *, row_number() OVER () AS {ROWID} FROM", *relation, ")"]
            )
            is_value = self._is_value(alias, name, select.items, columns)
            relation = rowids.with_rowids(numbered, names, rowids.whole_row(key, columns) if is_value else "")
            select.hidden[key] = names + [key] * is_value
        elif table:
            return typed
        return [CompiledItems([*relation, "AS", name] if alias is name and follows_from else relation)]

    def _frame(self, frame: pd.DataFrame, name: Token) -> tuple[Items, list[str]]:
        """A DataFrame as a subquery, and its columns."""
        with located(name.start_pos):
            cells, _, sql_types, *_ = self.execution.read_frame(frame)
        casts = ", ".join(f"{quote(column)}::{sql_type} AS {quote(column)}" for column, sql_type in sql_types.items())
        return [f"(SELECT * {casts and f'REPLACE ({casts})'} FROM", TableItem(cells), ")"], cells.column_names

    def _is_value(self, alias: Token, name: Token, select: Items, columns: Collection[str]) -> bool:
        """Whether a SELECT uses a table's alias for its whole row: bare, and not as the name of any column."""
        key, tables = unquote(alias).lower(), self.execution.workspace.tables
        if not any(token is not alias and token is not name for token in rowids.bare_uses(select, key)):
            return False
        others = [column for known in map(tables.find, names_in(select)) if known for column in tables.columns(known)]
        return key not in map(str.lower, [*columns, *others])


def is_query(items: Items) -> bool:
    """Whether what a pair of brackets holds is a query."""
    cursor = Cursor(items)
    if not items or cursor.words[0] in QUERY_WORDS:
        return bool(items)
    is_compound = cursor.words[0] == "(" and not _SET_OPERATORS.isdisjoint(cursor.words)
    return is_compound or _find_form(cursor, is_statement=False) == 0


def _find_form(cursor: Cursor, is_statement: bool) -> int | None:
    """Where a BQL query starts, if one does. Anywhere else, words such as ESTIMATE are names."""
    for start, word in enumerate(cursor.words):
        cursor.position = start
        if word in ("SELECT", "FROM", "SET", "WHERE"):
            break
        if not word or not (phrase := cursor.skip(*FORMS)):
            continue
        if " " in phrase or (is_statement and not start):
            return start
        has_list = not cursor.sees("AS") and cursor.until({"SELECT", "FROM", "BY", "WITHIN"})
        if has_list and cursor.sees("FROM", "BY", "WITHIN"):
            return start
    return None
