"""From a query's columns and its tail to a plain SELECT over a source and the models' answers.

The models are asked only about the entries that the model-free part of WHERE keeps, and only about
the first few where a LIMIT allows it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.compiler import TAIL_WORDS, is_query
from bayesloom.engine.bql.duckdb_words import function_kinds
from bayesloom.engine.bql.execution import STREAM_IT
from bayesloom.engine.bql.items import (
    Brackets,
    CompiledItems,
    Item,
    Items,
    SelectColumn,
    TableItem,
    is_name,
    join_items,
    names_in,
    offset_of,
    split,
    word_of,
    words_of,
)
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import extract_expressions
from bayesloom.engine.bql.rowids import bare_uses, hide_from_stars, whole_row
from bayesloom.engine.bql.scope import EntryBatch, QueryScope, has_answers
from bayesloom.engine.bql.sources.base import Answers
from bayesloom.engine.bql.sources.rows import RowSource, table_rows
from bayesloom.engine.bql.sql_text import is_unbound
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.densities import rows_at_once
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

_ALWAYS_FITS = 10_000
_BYTES_A_CELL = 32


@dataclass
class Selection:
    """A query's columns and the clauses that follow its source, on their way to a plain SELECT."""

    scope: QueryScope
    # With their model expressions extracted.
    columns: Sequence[SelectColumn]
    tail: Items = ()
    # DISTINCT, DISTINCT ON (...) or nothing.
    distinct: Items = ()
    # SQL that takes the place of some of the source's columns, once WHERE has seen them.
    replacements: Mapping[str, Items] = field(default_factory=dict)
    # By default the whole ensemble answers.
    answer: Callable[[EntryBatch], EntryBatch] | None = None

    def compile(self) -> Items:
        """Ask the models, and return SQL that reads their answers beside the source's columns."""
        scope, source = self.scope, self.scope.source
        scope.aliases = {unquote(column.alias).lower(): column.items for column in self.columns if column.alias}
        cursor = Cursor(self.tail)
        if not cursor.at_end and not cursor.sees(*TAIL_WORDS, "USING SAMPLE"):
            raise cursor.expected("MODELED BY", "USING MODELS", "WHERE", "GROUP BY", "ORDER BY", "LIMIT")
        conjuncts = self._conjuncts(cursor)
        distinct, rest = extract_expressions(scope, self.distinct), extract_expressions(scope, cursor.rest())
        if scope.outer:
            return self._select(distinct, scope.correlated_answers(), conjuncts, rest)
        if not scope.columns and (whole := source.all_entries()) is not None:
            return self._select(distinct, whole, conjuncts, rest)

        keys, conjuncts = self._narrow(conjuncts, rest)
        if not (distinct or rest or conjuncts):
            self._require_room(len(keys))
            if 0 < len(keys) <= rows_at_once(len(scope.population.variables)) and (shown := self._without_sql()):
                # DuckDB would take longer to pass a few rows through than the models take to answer them.
                known = {ROWID: pa.array(keys), **self._ask(keys)}
                return [
                    "FROM",
                    TableItem(pd.DataFrame({name: as_series(known[column]) for name, column in shown.items()})),
                ]
        readers = [distinct, rest, *conjuncts, *self.replacements.values(), *(column.items for column in self.columns)]
        return self._select(distinct, source.answer_entries(keys, self._ask, join_items(",", readers)), conjuncts, rest)

    def _ask(self, keys: Ints) -> Answers:
        return (self.answer or self.scope.answer)(EntryBatch(self.scope.source, keys)).answers

    def _select(self, distinct: Items, relation: Items, conjuncts: Sequence[Items], rest: Items) -> Items:
        source, compiler = self.scope.source, self.scope.population.compiler
        key, alias = source.alias.lower(), f"AS {quote(source.alias)}"
        hidden = [*source.hidden, *self.scope.columns]
        body: list[Item] = ["FROM", *relation, alias, *_where(conjuncts)]
        if self.replacements:
            replaced = join_items(",", ([*sql, f"AS {quote(name)}"] for name, sql in self.replacements.items()))
            body = ["FROM (SELECT * REPLACE (", *replaced, ")", *body, ")", alias]
        is_value = any(any(bare_uses(column.items, key)) for column in self.columns) and not self.scope.has_column(key)
        if is_value and (visible := [name for name in source.columns if name not in hidden]):
            body, hidden = [f"FROM (SELECT *{whole_row(key, visible)}", *body, ")", alias], [*hidden, key]
        listed = [[name] for name in self._leading(rest)]
        listed += [hide_from_stars(column.aliased, {key: hidden}) for column in self.columns]
        return [
            "SELECT",
            *compiler.expression([*distinct, *join_items(",", listed)]),
            *body,
            *compiler.expression(rest),
        ]

    def _without_sql(self) -> dict[str, str]:
        """If a statement's whole result is answers and rowids as they stand: the one that each name shows."""
        compiler, source, shown = self.scope.population.compiler, self.scope.source, {}
        if not compiler.is_fetched or compiler.is_nested or compiler.shares_tail or source.leading:
            return {}
        replacements = {name.lower(): sql for name, sql in self.replacements.items()}
        for column in self.columns:
            name = unquote(word).lower() if len(column.items) == 1 and is_name(word := column.items[0]) else ""
            match replacements.get(name, column.items):
                case [Token(type="ANSWER") as answer] if column.alias:
                    shown[unquote(column.alias)] = unquote(Token("QUOTED", answer))
                case _ if name in source.key_names:
                    shown[unquote(column.alias) if column.alias else name] = ROWID
        return shown if len({*map(str.lower, shown)}) == len(self.columns) else {}

    def _require_room(self, n_rows: int) -> None:
        population, compiler = self.scope.population, self.scope.population.compiler
        if (
            compiler.is_fetched
            and not compiler.is_nested
            and n_rows > _ALWAYS_FITS
            and not self._kinds_of_functions() - {"scalar"}
        ):
            width = sum(len(self.scope.source.columns) if column.is_many else 1 for column in self.columns)
            require_memory(n_rows * width * _BYTES_A_CELL, f"A result of {n_rows:,} rows", STREAM_IT, population.offset)

    def _conjuncts(self, cursor: Cursor) -> list[Items]:
        """The compiled parts of WHERE, all of which must hold."""
        if not cursor.accept("WHERE"):
            return []
        items = extract_expressions(self.scope, cursor.until(TAIL_WORDS - {"WHERE"}))
        parts = split(items, "AND") if len(split(items, "OR")) == 1 else [items]
        if not all(parts):
            raise cursor.expected("a condition")
        return [self.scope.population.compiler.expression(self._without_aliases(part)) for part in parts]

    def _without_aliases(self, items: Items) -> list[Item]:
        """Put in place of each of the query's aliases what it stands for."""
        replaced, words = list(items), ["", *words_of(items), ""]
        for position, item in enumerate(items):
            if isinstance(item, Brackets) and not is_query(item.items):
                replaced[position] = item.with_items(self._without_aliases(item.items))
            elif is_name(item) and words[position] not in (".", "::", "AS") and words[position + 2] not in ("(", "."):
                meaning = self.scope.aliases.get(unquote(item).lower())
                if meaning and not self.scope.has_column(unquote(item)):
                    brackets = (Token("SYMBOL", bracket, item.start_pos) for bracket in "()")
                    replaced[position] = Brackets(next(brackets), meaning, next(brackets))
        return replaced

    def _narrow(self, conjuncts: Sequence[Items], rest: Items) -> tuple[Ints, list[Items]]:
        """The keys to ask the models about, and the parts of WHERE that are still to be applied."""
        later = [conjunct for conjunct in conjuncts if has_answers(conjunct)]
        first = [conjunct for conjunct in conjuncts if not has_answers(conjunct)]
        try:
            order, limit = self._first_few([] if later else rest)
            if order:
                ranked = ["QUALIFY row_number() OVER (", *order, f", {ROWID}) <= {limit}"]
                return self.scope.source.keys([*_where(first), *ranked], None), later
            return self.scope.source.keys(_where(first), limit), later
        except Error as error:
            # The condition may name a column of an outer query, or an alias, which only the whole query can bind.
            could_bind = self.scope.population.compiler.is_nested or self.scope.aliases
            if not (could_bind and is_unbound(error)):
                raise
        return self.scope.source.keys([], None), list(conjuncts)

    def _first_few(self, rest: Items) -> tuple[Items, int | None]:
        """If the result depends only on the first entries, in an order that no model has a say in: it, and how many."""
        compiler, cursor = self.scope.population.compiler, Cursor(rest)
        order = cursor.until({"LIMIT"})
        limits = cursor.rest()
        if (
            self.distinct
            or compiler.shares_tail
            or words_of(limits) not in (["LIMIT", ""], ["LIMIT", "", "OFFSET", ""])
        ):
            return [], None
        counts: list[Any] = [
            compiler.execution.value(item) if isinstance(item, Token) else None for item in limits[1::2]
        ]
        is_counted = all(isinstance(count, int) and 0 <= count < 2**60 for count in counts)
        if not is_counted or self._kinds_of_functions() - {"scalar"} or (order and not self._is_stored_order(order)):
            return [], None
        return order, sum(counts)

    def _is_stored_order(self, order: Items) -> bool:
        """Whether it is an ORDER BY of a table's own columns, as they are stored."""
        keys = [item for item in order[2:] if word_of(item) not in (",", "ASC", "DESC", "NULLS", "FIRST", "LAST")]
        stored = {name.lower() for name in self.scope.source.columns if name not in self.replacements}
        is_plain = word_of(order[0]) == "ORDER" and all(map(is_name, keys)) and isinstance(self.scope.source, RowSource)
        return is_plain and names_in(keys) <= stored - self.scope.aliases.keys()

    def _kinds_of_functions(self) -> set[str]:
        return {kind for column in self.columns for kind in _kinds_of_calls(column.items)}

    def _leading(self, rest: Items) -> list[Item]:
        """The source's leading columns. In a grouped query, one that varies within a group is NULL."""
        leading, cursor = self.scope.source.leading, Cursor(rest)
        grouped = [word_of(item) for item in cursor.until(TAIL_WORDS - {"GROUP"})]
        if not leading or "ALL" in grouped or not (grouped or "aggregate" in self._kinds_of_functions()):
            return list(leading)
        return [
            name
            if name.upper() in grouped or any(item == str(place) for item in rest[: len(grouped)])
            else f"CASE WHEN min({name}) = max({name}) THEN min({name}) END AS {name}"
            for place, name in enumerate(leading, 1)
        ]


def _where(conjuncts: Sequence[Items]) -> list[Item]:
    return (
        [CompiledItems(["WHERE", *join_items("AND", (["(", *part, ")"] for part in conjuncts))])] if conjuncts else []
    )


def _kinds_of_calls(items: Items) -> set[str]:
    """DuckDB's kinds of the functions called, outside subqueries. One that it does not list counts as a macro."""
    kinds, words = set[str](), ["", *words_of(items), ""]
    for position, item in enumerate(items):
        if isinstance(item, Brackets) and not is_query(item.items):
            kinds |= _kinds_of_calls(item.items)
            if "OVER" in (words[position], words[position + 2]):
                kinds.add("window")
            elif item.open == "(" and words[position].isidentifier():
                kinds.add(function_kinds().get(words[position], "macro"))
    return kinds | ({"window"} if "OVER" in words else set())


def read_columns(scope: QueryScope, items: Items, end: int | None) -> tuple[Items, list[Items]]:
    """Split a list of columns into its DISTINCT, if it has one, and the columns. `end` is where the list ends."""
    cursor = Cursor(scope.population.compiler.expand_columns(items, is_qualified=False))
    cursor.skip("ALL", "DISTINCT ON (", "DISTINCT")
    distinct = cursor.items[: cursor.position] if cursor.words[:1] != ["ALL"] else []
    columns: list[Items] = list(split(cursor.rest(), ","))
    if len(columns) > 1 and not columns[-1]:
        columns.pop()
    if not all(columns):
        raise Error("Expected a column or an expression here.", end if len(columns) == 1 else offset_of(*items))
    return distinct, columns


def name_column(scope: QueryScope, items: Items, default: str | None = None, keeps_case: bool = False) -> SelectColumn:
    """A column, named by its alias, or else `default`, or else its own text. A bare one has its table's name."""
    column = SelectColumn.read(extract_expressions(scope, items))
    if column.alias or column.is_many or (column.is_bare and not keeps_case and not default):
        return column
    text = (
        unquote(last)
        if column.is_bare and is_name(last := column.items[-1])
        else scope.population.compiler.execution.text(items)
    )
    return column._replace(alias=Token("QUOTED", quote(default or text), offset_of(*items)))


def matching_rowids(population: QueryPopulation, condition: Brackets) -> Ints:
    """The rows of the population's table that meet a condition in brackets, in order; an error if none does."""
    scope = QueryScope(table_rows(population))
    tail: Items = [Token("WORD", "WHERE", offset_of(condition)), condition]
    try:
        rowids = population.compiler.fetch(Selection(scope, [SelectColumn([ROWID])], tail).compile())[0].to_numpy()
    except Error as error:
        if population.compiler.is_nested and is_unbound(error):
            advice = "This condition cannot read an outer query's row; for many pairs of rows, use FROM PAIRWISE."
            raise Error(f"{error.message.splitlines()[0]}\n{advice}", error.offset) from None
        raise
    if not len(rowids):
        raise Error(f"No row of {scope.source.alias!r} meets this condition.", offset_of(condition))
    return np.sort(rowids)
