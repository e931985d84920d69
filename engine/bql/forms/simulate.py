"""SIMULATE: new rows, or each model's own answer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.given_clause import GivenClause
from bayesloom.engine.bql.items import (
    Brackets,
    Items,
    SelectColumn,
    TableItem,
    is_name,
    join_items,
    names_in,
    offset_of,
    tokens_of,
)
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader, has_expression
from bayesloom.engine.bql.scope import EntryBatch, QueryScope
from bayesloom.engine.bql.selection import Selection, name_column, read_columns
from bayesloom.engine.bql.sources.base import QueryContext, as_arrow
from bayesloom.engine.bql.sources.lists import ListSource, constant_row
from bayesloom.engine.bql.sources.rows import ArrowRowSource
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
    """`SIMULATE columns FROM population [GIVEN conditions] LIMIT n`, or `FROM MODELS OF population`."""
    listed, end = cursor.until({"FROM"}), cursor.offset
    cursor.expect("FROM")
    is_by_model = cursor.accept("MODELS/ANALYSES OF")
    population = QueryPopulation.read(compiler, cursor).read_models(cursor)
    constant_scope = QueryScope(constant_row(population))
    distinct, columns = read_columns(constant_scope, listed, end)
    if is_by_model:
        return _by_model(population, distinct, columns, cursor.rest())

    shown = [SelectColumn.read(items) for items in columns]
    plain = [(column, name) for column in shown if column.is_bare and is_name(name := column.items[-1])]
    names = {unquote(column.alias or name): population.position(name) for column, name in plain}
    tokens = tokens_of([item for items in columns for item in items])
    is_starred, mentioned = any(column.is_many for column in shown), names_in(tokens)
    targets = [j for name, j in population.positions.items() if is_starred or name in mentioned]
    # A model expression may read any cell of the new rows.
    is_asking = has_expression(tokens)
    drawn = list(range(len(population.variables))) if is_asking else targets or [0]
    draws = _Simulation.read(
        QueryReader(constant_scope, cursor.rest(), cursor.offset), targets, drawn, population.fresh_rng(cursor.items)
    )
    compiler.execution.tables_read.append(population.table)
    if constant_scope.outer:
        return _for_outer_rows(constant_scope, draws, distinct, columns)

    frame = draws.make(constant_scope.answer(EntryBatch(constant_scope.source, np.zeros(1, np.intp))))
    if not distinct and not compiler.shares_tail and not any(map(population.cast, targets)):
        # Most simulations only list variables, and have no need of DuckDB.
        if len({*map(str.lower, names)}) == len(shown):
            chosen = frame[[population.variables[j].name for j in names.values()]]
            return ["FROM", TableItem(chosen.set_axis(list(names), axis=1))]
        if [column.items for column in shown] == [["*"]]:
            return ["FROM", TableItem(frame)]
    scope = QueryScope(ArrowRowSource(population, population.table, to_arrow(frame).table))
    shown = [name_column(scope, items, keeps_case=True) for items in columns]
    casts: dict[str, Items] = {
        population.variables[j].name: [quote(population.variables[j].name) + population.cast(j)] for j in targets
    }
    return Selection(scope, shown, (), distinct, casts).compile()


@dataclass(frozen=True)
class _Simulation:
    """What is to be drawn for each entry of a batch."""

    given: GivenClause
    n_rows: int
    # The variables that the query names, and those along with any others that it needs.
    targets: list[int]
    drawn: list[int]
    rng: np.random.Generator
    offset: int | None

    @classmethod
    def read(cls, reader: QueryReader, targets: list[int], drawn: list[int], rng: np.random.Generator) -> "_Simulation":
        """Read `[GIVEN conditions] LIMIT n [ACCURACY k]`."""
        given, start = GivenClause(reader.population), reader.offset
        if reader.accept("GIVEN"):
            conditions = reader.until({"LIMIT"})
            given.add(reader, Brackets(Token("SYMBOL", "(", start), conditions, Token("SYMBOL", ")", reader.offset)))
            given.require_values(start)
        reader.expect("LIMIT")
        n_rows = reader.count("The LIMIT", 0, 2**62, reader.argument(reader.until({"ACCURACY"})))
        if reader.accept("ACCURACY"):
            reader.count("The ACCURACY", 0, 2**62)
        reader.finish()
        return cls(given, n_rows, targets, drawn, rng, start)

    def make(self, batch: EntryBatch) -> pd.DataFrame:
        """Draw the rows. Those of each entry come together."""
        given, n_entries, n_variables = self.given, len(batch.keys), len(self.given.population.variables)
        with located(self.offset):
            n_bytes = n_entries * self.n_rows * (len(self.drawn) + (n_entries > 1) * n_variables) * _BYTES_A_CELL
            require_memory(n_bytes, f"Simulating {n_entries * self.n_rows:,} rows", "Lower the LIMIT.")
            values = np.empty((len(self.drawn), n_entries, self.n_rows))
            for places, cells, event, _ in given.group_entries(batch, given.cells(batch, self.targets, self.drawn)):
                n_alike = len(batch.keys[places])
                each = select(cells, np.arange(n_alike).repeat(self.n_rows)) if n_alike > 1 else cells
                made = draw(batch.ensemble, n_variables, n_alike * self.n_rows, self.drawn, each, event, self.rng)
                values[:, places] = made.reshape(len(self.drawn), n_alike, self.n_rows)
        frame = self.decoded(values.reshape(len(self.drawn), -1))
        for j in given.values.keys() & self.drawn:
            variable = given.population.variables[j]
            frame[variable.name] = as_given(variable, frame[variable.name], batch.values(given.values[j]))
        return frame

    def decoded(self, values: Floats) -> pd.DataFrame:
        variables = [self.given.population.variables[j] for j in self.drawn]
        return pd.DataFrame({v.name: v.decode(column) for v, column in zip(variables, values, strict=True)}, copy=False)


def _for_outer_rows(constant_scope: QueryScope, draws: _Simulation, distinct: Items, listed: list[Items]) -> Items:
    """DuckDB asks for a list of new rows for each row of the outer query, and unnests it."""
    population, n_questions = constant_scope.population, len(constant_scope.columns)
    columns = [name_column(constant_scope, items, keeps_case=True) for items in listed]
    if len(constant_scope.columns) > n_questions:
        raise Error("A SIMULATE that reads an outer row cannot list model expressions.", offset_of(*listed[0]))

    def as_structs(frame: pd.DataFrame) -> Any:
        return pa.StructArray.from_arrays([as_arrow(column) for _, column in frame.items()], list(frame.columns))

    row = as_structs(draws.decoded(np.zeros((len(draws.drawn), 1)))).type

    def lists(batch: EntryBatch) -> Any:
        starts = np.arange(len(batch.keys) + 1) * draws.n_rows
        try:
            return pa.LargeListArray.from_arrays(starts, as_structs(draws.make(batch)).cast(row))
        except pa.ArrowInvalid as error:
            raise Error(f"A given value does not fit its column's type: {error}", draws.offset) from None

    call = constant_scope.for_outer_rows(lists, pa.large_list(row), is_random=True)
    typed = ", ".join(
        f"{quote(name)}{population.cast(j)} AS {quote(name)}" for name, j in zip(row.names, draws.drawn, strict=True)
    )
    rows = [f"(SELECT {typed} FROM (SELECT unnest(", *call, f", max_depth := 2))) AS {quote(population.table)}"]
    shown = population.compiler.expression([*distinct, *join_items(",", (column.aliased for column in columns))])
    return ["SELECT", *shown, "FROM", *rows]


def _by_model(population: QueryPopulation, distinct: Items, listed: list[Items], tail: Items) -> Items:
    """`SIMULATE ... FROM MODELS OF`: one row for each model, which answers alone."""
    source = ListSource(population, QueryContext.CONSTANT, {ROWID: np.arange(len(population.ensemble.models))})
    scope = QueryScope(source)
    columns = [name_column(scope, items, "mi" if len(listed) == 1 else None) for items in listed]
    if not scope.columns:
        raise Error(
            "Expected an expression built on MUTUAL INFORMATION, for each model to answer.", offset_of(*listed[0])
        )

    def answer(batch: EntryBatch) -> EntryBatch:
        each = [pa.table(scope.answer(alone).answers) for alone in EntryBatch(source, np.zeros(1, np.intp)).by_model()]
        table = pa.concat_tables(each).take(batch.keys)
        return replace(batch, answers=dict(zip(table.column_names, table.columns, strict=True)))

    return Selection(scope, columns, tail, distinct, answer=answer).compile()
