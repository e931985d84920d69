"""INFER: filling blanks, and predicting cells."""

from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.compiler import TAIL_WORDS, Compiler, form
from bayesloom.engine.bql.expressions.densities import confident_values, predict_target, read_confidence
from bayesloom.engine.bql.forms.estimate import read_rows
from bayesloom.engine.bql.forms.imputations import read_imputations
from bayesloom.engine.bql.items import Items, SelectColumn, is_name, names_in, word_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.scope import EntryBatch, QueryScope
from bayesloom.engine.bql.selection import Selection, name_column, read_columns
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.store.quoting import quote

_OPTIONS = ("AS", "CONFIDENCE", "INTERVAL", "USING")


@form("INFER", then="EXPLICIT/DISTINCT/<value>", clauses=["IMPUTATIONS OF <population>", "CONFIDENCE/INTERVAL"])
def infer(compiler: Compiler, cursor: Cursor) -> Items:
    """`INFER columns [WITH CONFIDENCE p] FROM rows`, or `FROM n IMPUTATIONS OF p`; or `INFER EXPLICIT columns ...`."""
    opening = cursor.items[cursor.position - 1 : cursor.position]
    is_explicit = not cursor.sees("EXPLICIT FROM", "EXPLICIT ,", "EXPLICIT AS") and bool(cursor.accept("EXPLICIT"))
    listed = cursor.until({"FROM"} if is_explicit else {"FROM", "WITH", "USING"})
    end, options = cursor.offset, cursor.until({"FROM"})
    cursor.expect("FROM")
    if word_of(cursor.peek(1)) == "IMPUTATIONS" and word_of(cursor.peek(2)) == "OF":
        if is_explicit or options:
            raise Error("Imputations are draws, so they take no EXPLICIT, CONFIDENCE or SAMPLES.", end)
        scope = QueryScope(read_imputations(compiler, cursor))
        distinct, columns = read_columns(scope, listed, end)
        shown = [name_column(scope, items, keeps_case=True) for items in columns]
        return Selection(scope, shown, cursor.rest(), distinct).compile()
    scope = QueryScope(read_rows(compiler, cursor), is_inferring=is_explicit)
    (distinct, columns), tail = read_columns(scope, listed, end), cursor.rest()
    if is_explicit:
        return Selection(
            scope, [part for items in columns for part in _explicit_columns(scope, items)], tail, distinct
        ).compile()

    reader = QueryReader(scope, options)
    least = read_confidence(reader)
    reader.samples(0)
    reader.finish("FROM")
    shown = [name_column(scope, items, keeps_case=True) for items in columns]
    return Selection(scope, shown, tail, distinct, _blank_fillers(scope, shown, tail, least, opening)).compile()


def _blank_fillers(
    scope: QueryScope, columns: list[SelectColumn], tail: Items, least: float, opening: Items
) -> dict[str, Items]:
    """For each variable that the query shows, groups or sorts by, the SQL that fills its blanks."""
    after_where = Cursor(tail)
    after_where.until(TAIL_WORDS - {"WHERE"})
    mentioned = names_in([*(item for column in columns for item in column.items), *after_where.rest()])
    population, source, fillers = scope.population, scope.source, dict[str, Items]()
    is_starred = any(column.is_many for column in columns)
    for name in source.columns:
        target = population.positions.get(name.lower())
        if target is not None and (name.lower() in mentioned or (is_starred and name not in source.hidden)):
            fillers[name] = _blank_filler(scope, name, target, least, opening)
    return fillers


def _blank_filler(scope: QueryScope, name: str, target: int, least: float, opening: Items) -> Items:
    population, is_own = scope.population, isinstance(scope.source, RowSource) and scope.source.is_own
    variable = population.variables[target]

    def with_stored(batch: EntryBatch) -> Floats:
        stored = batch.cells([target])[target]
        return np.where(np.isnan(stored), confident_values(batch, target, least, only_blanks=True), stored)

    def decoded(batch: EntryBatch) -> "pd.Series[Any]":
        return variable.decode(confident_values(batch, target, least, only_blanks=True))

    # Such a column is encoded as itself, so DuckDB need not read it again.
    if is_own and population.columns[name] == "DOUBLE" and variable.labels is None and not variable.informative_blanks:
        return [scope.ask(opening, with_stored, f" {name}")]
    filled, cast = scope.ask(opening, decoded, f" {name}"), population.cast(target) if is_own else ""
    return ["coalesce(", Token("QUOTED", quote(name), filled.start_pos), ",", filled, f"{cast})"]


def _explicit_columns(scope: QueryScope, items: Items) -> list[SelectColumn]:
    """`PREDICT a [AS x] [CONFIDENCE k] [INTERVAL p]` is up to four columns. Anything else is one."""
    reader, population = QueryReader(scope, items), scope.population
    if not reader.accept("PREDICT") or not is_name(name := reader.peek()) or (reader.sees("AS") and len(items) == 3):
        return [name_column(scope, items, keeps_case=True)]
    target, confidence, interval = reader.variable(), None, None
    if not reader.at_end and not reader.sees(*_OPTIONS):
        return [name_column(scope, items)]
    while option := reader.sees(*_OPTIONS):
        if option == "USING":
            reader.samples(0)
        elif reader.accept("INTERVAL"):
            if population.variables[target].labels is not None:
                raise Error(f"{population.variables[target].name!r} has labels, so it has no interval.", reader.offset)
            interval = reader.number("An interval's probability")
        elif reader.accept("AS"):
            name = reader.name()
        elif reader.accept("CONFIDENCE"):
            confidence = reader.name("name for the confidence")
    reader.finish(*_OPTIONS, ",", "FROM")

    def column(field: str, alias: str) -> SelectColumn:
        def evaluate(batch: EntryBatch) -> "pd.Series[Any]":
            values = getattr(predict_target(batch, target, interval, with_confidence=confidence is not None), field)
            return pd.Series(values) if field == "confidence" else population.variables[target].decode(values)

        answer, cast = scope.ask(items, evaluate, f" ({field})"), field != "confidence" and population.cast(target)
        return SelectColumn([answer, cast] if cast else [answer], Token("QUOTED", quote(alias), name.start_pos))

    columns = [column("values", unquote(name))]
    columns += [column("confidence", unquote(confidence))] if confidence else []
    return columns + [column(end, f"{unquote(name)}_{end}") for end in ("low", "high") if interval is not None]
