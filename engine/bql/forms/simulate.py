"""SIMULATE: new rows, or each model's own answer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.given import Given
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.reader import Reader, has_expression
from bayesloom.engine.bql.scope import Batch, Scope
from bayesloom.engine.bql.selection import Selection, named, read_columns
from bayesloom.engine.bql.sources.base import Context, as_arrow
from bayesloom.engine.bql.sources.listed import Listed, constants
from bayesloom.engine.bql.sources.rows import ArrowRows
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import (
    Column,
    Data,
    Group,
    Items,
    is_name,
    joined,
    names_in,
    offset_of,
    tokens_of,
)
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.conditions import as_given, select
from bayesloom.engine.inference.densities import simulate as draw
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.frames import to_arrow
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

_BYTES_A_CELL = 32


@form("SIMULATE", then="DISTINCT/<value>", clauses=["FROM MODELS/ANALYSES OF <population>", "ACCURACY"])
def simulate(compiler: Compiler, cursor: Cursor) -> Items:
    listed, end = cursor.until({"FROM"}), cursor.offset
    cursor.expect("FROM")
    is_by_model = cursor.accept("MODELS/ANALYSES OF")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    outset = Scope(constants(subject))
    heading, columns = read_columns(outset, listed, end)
    if is_by_model:
        return _by_model(subject, heading, columns, cursor.rest())

    shown = [Column.read(items) for items in columns]
    plain = [(column, name) for column in shown if column.is_bare and is_name(name := column.items[-1])]
    names = {unquote(column.alias or name): subject.position(name) for column, name in plain}
    tokens = tokens_of([item for items in columns for item in items])
    is_starred, mentioned = any(column.is_many for column in shown), names_in(tokens)
    targets = [j for name, j in subject.positions.items() if is_starred or name in mentioned]
    # A model expression may read any cell of the new rows.
    is_asking = has_expression(tokens)
    drawn = list(range(len(subject.variables))) if is_asking else targets or [0]
    draws = _Draws.read(Reader(outset, cursor.rest(), cursor.offset), targets, drawn, subject.fresh_rng(cursor.items))
    compiler.execution.tables_read.append(subject.population.table)
    if outset.outer:
        return _for_outer_rows(outset, draws, heading, columns)

    frame = draws.make(outset.answer(Batch(outset.source, np.zeros(1, np.intp))))
    if not heading and not compiler.shares_tail and not any(map(subject.cast, targets)):
        # Most simulations only list variables, and have no need of DuckDB.
        if len({*map(str.lower, names)}) == len(shown):
            chosen = frame[[subject.variables[j].name for j in names.values()]]
            return ["FROM", Data(chosen.set_axis(list(names), axis=1))]
        if [column.items for column in shown] == [["*"]]:
            return ["FROM", Data(frame)]
    scope = Scope(ArrowRows(subject, subject.population.table, to_arrow(frame).table))
    shown = [named(scope, items, keeps_spelling=True) for items in columns]
    casts: dict[str, Items] = {
        subject.variables[j].name: [quote(subject.variables[j].name) + subject.cast(j)] for j in targets
    }
    return Selection(scope, shown, (), heading, casts).compile()


@dataclass(frozen=True)
class _Draws:
    """What is to be drawn for each entry of a batch."""

    given: Given
    n_rows: int
    # The variables that the query names, and those along with any others that it needs.
    targets: list[int]
    drawn: list[int]
    rng: np.random.Generator
    offset: int | None

    @classmethod
    def read(cls, reader: Reader, targets: list[int], drawn: list[int], rng: np.random.Generator) -> "_Draws":
        """Read `[GIVEN conditions] LIMIT n [ACCURACY k]`."""
        given, start = Given(reader.subject), reader.offset
        if reader.accept("GIVEN"):
            conditions = reader.until({"LIMIT"})
            given.add(reader, Group(Token("SYMBOL", "(", start), conditions, Token("SYMBOL", ")", reader.offset)))
            given.require_values(start)
        reader.expect("LIMIT")
        n_rows = reader.count("The LIMIT", 0, 2**62, reader.argument(reader.until({"ACCURACY"})))
        if reader.accept("ACCURACY"):
            reader.count("The ACCURACY", 0, 2**62)
        reader.finish()
        return cls(given, n_rows, targets, drawn, rng, start)

    def make(self, batch: Batch) -> pd.DataFrame:
        """Each entry's rows come together."""
        given, n_entries, n_variables = self.given, len(batch.keys), len(self.given.subject.variables)
        with located(self.offset):
            n_bytes = n_entries * self.n_rows * (len(self.drawn) + (n_entries > 1) * n_variables) * _BYTES_A_CELL
            require_memory(n_bytes, f"Simulating {n_entries * self.n_rows:,} rows", "Lower the LIMIT.")
            values = np.empty((len(self.drawn), n_entries, self.n_rows))
            for places, cells, event, _ in given.cases(batch, given.cells(batch, self.targets, self.drawn)):
                n_alike = len(batch.keys[places])
                each = select(cells, np.arange(n_alike).repeat(self.n_rows)) if n_alike > 1 else cells
                made = draw(batch.ensemble, n_variables, n_alike * self.n_rows, self.drawn, each, event, self.rng)
                values[:, places] = made.reshape(len(self.drawn), n_alike, self.n_rows)
        frame = self.decoded(values.reshape(len(self.drawn), -1))
        for j in given.values.keys() & self.drawn:
            variable = given.subject.variables[j]
            frame[variable.name] = as_given(variable, frame[variable.name], batch.values(given.values[j]))
        return frame

    def decoded(self, values: Floats) -> pd.DataFrame:
        variables = [self.given.subject.variables[j] for j in self.drawn]
        return pd.DataFrame({v.name: v.decode(column) for v, column in zip(variables, values, strict=True)}, copy=False)


def _for_outer_rows(outset: Scope, draws: _Draws, heading: Items, listed: list[Items]) -> Items:
    """DuckDB asks for a list of new rows for each row of the outer query, and unnests it."""
    subject, n_questions = outset.subject, len(outset.columns)
    columns = [named(outset, items, keeps_spelling=True) for items in listed]
    if len(outset.columns) > n_questions:
        raise Error("A SIMULATE that reads an outer row cannot list model expressions.", offset_of(*listed[0]))

    def as_structs(frame: pd.DataFrame) -> Any:
        return pa.StructArray.from_arrays([as_arrow(column) for _, column in frame.items()], list(frame.columns))

    row = as_structs(draws.decoded(np.zeros((len(draws.drawn), 1)))).type

    def lists(batch: Batch) -> Any:
        starts = np.arange(len(batch.keys) + 1) * draws.n_rows
        try:
            return pa.LargeListArray.from_arrays(starts, as_structs(draws.make(batch)).cast(row))
        except pa.ArrowInvalid as error:
            raise Error(f"A given value does not fit its column's type: {error}", draws.offset) from None

    call = outset.for_outer_rows(lists, pa.large_list(row), is_random=True)
    typed = ", ".join(
        f"{quote(name)}{subject.cast(j)} AS {quote(name)}" for name, j in zip(row.names, draws.drawn, strict=True)
    )
    rows = [f"(SELECT {typed} FROM (SELECT unnest(", *call, f", max_depth := 2))) AS {quote(subject.population.table)}"]
    shown = subject.compiler.expression([*heading, *joined(",", (column.aliased for column in columns))])
    return ["SELECT", *shown, "FROM", *rows]


def _by_model(subject: Subject, heading: Items, listed: list[Items], tail: Items) -> Items:
    source = Listed(subject, Context.CONSTANT, {ROWID: np.arange(len(subject.ensemble.models))})
    scope = Scope(source)
    columns = [named(scope, items, "mi" if len(listed) == 1 else None) for items in listed]
    if not scope.columns:
        raise Error(
            "Expected an expression built on MUTUAL INFORMATION, for each model to answer.", offset_of(*listed[0])
        )

    def answer(batch: Batch) -> Batch:
        each = [pa.table(scope.answer(alone).answers) for alone in Batch(source, np.zeros(1, np.intp)).by_model()]
        table = pa.concat_tables(each).take(batch.keys)
        return replace(batch, answers=dict(zip(table.column_names, table.columns, strict=True)))

    return Selection(scope, columns, tail, heading, answer=answer).compile()
