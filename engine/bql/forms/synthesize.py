"""SYNTHESIZE: a table that is shaped like a population's and may be shared, or the report on it."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.forms.reports import as_report
from bayesloom.engine.bql.items import Items, TableItem
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.scope import QueryScope
from bayesloom.engine.bql.sources.lists import constant_row
from bayesloom.engine.errors import located
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import CATALOG
from bayesloom.engine.store.columns import read_series, series_reader
from bayesloom.engine.store.frames import FrameOrigin, Imported, to_arrow
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWS, TABLES
from bayesloom.engine.synthesis.columns import Sampling, TablePlan, plan_table, without_hidden_categories
from bayesloom.engine.synthesis.synthesizer import CAVEAT, RARE_BELOW, Synthesizer, require_room
from bayesloom.engine.variables.dtypes import dtype_from_json, dtype_to_json
from bayesloom.engine.variables.values import distinct_labels

_MOST_REMARKS = 12


@form("SYNTHESIZE FROM", then="<population>", clauses=["RARE BELOW"])
def synthesize(compiler: Compiler, cursor: Cursor) -> Items:
    """`SYNTHESIZE FROM population [RARE BELOW n] [LIMIT n]`."""
    population, reader, rare_below = _read_request(compiler, cursor)
    n_rows = population.workspace.tables.count(population.table)
    n_rows = reader.count("The LIMIT", 0, 2**62) if reader.accept("LIMIT") else n_rows
    reader.finish("RARE BELOW", "LIMIT")
    with located(population.offset):
        require_room(n_rows, len(population.columns))
        model = _synthesizer(population, rare_below)
        frame = model.table(n_rows, population.fresh_rng(cursor.items))
    frame = frame.set_axis(list(population.columns), axis=1)
    types = {name: _sql_type(kind, frame[name]) for name, kind in population.columns.items()}
    table = to_arrow(frame).table
    compiler.execution.frames_read.append(Imported(table, _shown_origin(population, frame, model.changes)))
    listed = ", ".join(f"{quote(name)}{kind and '::' + kind} AS {quote(name)}" for name, kind in types.items())
    return [f"SELECT {listed} FROM", TableItem(table)]


def _sql_type(original: str, cells: "pd.Series[Any]") -> str:
    """The real column's type; or none, if the new values may have outgrown it."""
    # An ENUM lists its labels, the rare ones among them.
    if "ENUM" in original:
        return "VARCHAR"
    if digits := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", original):
        return "" if (cells.abs().round(int(digits[2])) >= 10 ** (int(digits[1]) - int(digits[2]))).any() else original
    return "" if cells.dtype.kind in "iu" else original


@form("SYNTHESIZE REPORT", then="FROM <population>")
def synthesize_report(compiler: Compiler, cursor: Cursor) -> Items:
    """`SYNTHESIZE REPORT FROM population [RARE BELOW n]`."""
    cursor.expect("FROM")
    population, reader, rare_below = _read_request(compiler, cursor)
    with located(population.offset):
        report = _synthesizer(population, rare_below).report
    return as_report(population, report, reader.rest())


def _read_request(compiler: Compiler, cursor: Cursor) -> tuple[QueryPopulation, QueryReader, int]:
    """Read `population [RARE BELOW n]`, and give a reader of what follows."""
    population = QueryPopulation.read(compiler, cursor)
    reader = QueryReader(QueryScope(constant_row(population)), cursor.rest(), cursor.offset)
    if not reader.accept("RARE BELOW"):
        return population, reader, RARE_BELOW
    return population, reader, reader.count("The number after RARE BELOW", 1, 2**62)


def _synthesizer(population: QueryPopulation, rare_below: int) -> Synthesizer:
    """The fitted model. It is kept until the table or population changes, so that a table and its report agree."""
    workspace, table, names = population.workspace, population.table, list(population.columns)
    topics = [CATALOG, TABLES, (ROWS, table.lower())]
    # Filled in afterwards, so that the fit does not hold the database.
    kept: dict[int, Synthesizer] = workspace.database.cached(("synthesizers", population.record.id), topics, dict)
    if rare_below not in kept:
        choices = workspace.rules.choices(population.record)._replace(waits=False)
        kept[rare_below] = Synthesizer(
            _plan(population, rare_below), lambda _: choices, workspace.seed, workspace.n_threads
        )
    remarks = [f"{names[position]}, {remark}" for position, remark in kept[rare_below].changes.items()]
    more = f"; and {len(remarks) - _MOST_REMARKS:,} more" * (len(remarks) > _MOST_REMARKS)
    changed = f"Changed so as not to identify anyone: {'; '.join(remarks[:_MOST_REMARKS])}{more}. " * bool(remarks)
    workspace.notify(changed + CAVEAT)
    return kept[rare_below]


def _plan(population: QueryPopulation, rare_below: int) -> TablePlan:
    names, design = list(population.columns), population.record.design
    tables, table = population.workspace.tables, population.table
    variables = {names.index(variable.name): variable for variable in population.variables}
    rows = datasets.read(tables, table, [], design=design)
    weights_column, groups_column = (None if name is None else names.index(name) for name in design)
    sampling = Sampling(rows.weights, rows.groups, weights_column, groups_column, design.groups is not None)
    set_aside = [position for position, name in enumerate(names) if name in population.record.set_aside]
    return plan_table(names, series_reader(tables, table), variables, set_aside, sampling, rare_below)


def _shown_origin(population: QueryPopulation, frame: pd.DataFrame, changed: Collection[int]) -> FrameOrigin:
    """What gives the result its DataFrame's dtypes, less the categories that it may not show."""
    tables, table = population.workspace.tables, population.table
    columns = dict((origin := tables.origin(table)).columns)
    for position, name in enumerate(population.columns):
        if "categories" in (described := columns.get(name, {}).get("dtype", {})):
            cells = frame[name] if position in changed else read_series(tables, table, name)
            dtype, shown = dtype_from_json(described), distinct_labels(origin.restore_column(name, cells), name)
            hidden = dtype.categories[~dtype.categories.isin(shown) & (position in changed)]
            columns[name] = columns[name] | {"dtype": dtype_to_json(without_hidden_categories(dtype, shown, hidden))}
    return replace(origin, columns=columns)
