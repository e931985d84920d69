"""`n IMPUTATIONS OF p`: a population's table, completed many times over."""

import numpy as np
import pyarrow as pa

from bayesloom.engine.bql.compiler import Compiler
from bayesloom.engine.bql.items import Items, TableItem
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.scope import QueryScope
from bayesloom.engine.bql.sources.base import as_arrow
from bayesloom.engine.bql.sources.lists import constant_row
from bayesloom.engine.bql.sources.rows import ArrowRowSource
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.imputation import MOST_IMPUTATIONS, Imputer
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import CELL_BYTES, ROWID

_NUMBER, _ROW = "imputation", "row"


def read_imputations(compiler: Compiler, cursor: Cursor) -> ArrowRowSource:
    """The tables one after another, with each row's `imputation`, and its rowid in a hidden column, `row`."""
    counted = [cursor.take()]
    cursor.expect("IMPUTATIONS OF")
    population = QueryPopulation.read(compiler, cursor).read_models(cursor)
    reader, table = QueryReader(QueryScope(constant_row(population)), counted), population.table
    count = reader.count("The number of imputations", 1, MOST_IMPUTATIONS)
    if _NUMBER in (taken := {name.lower() for name in population.columns}):
        raise Error(f"Table {table!r} has a column named {_NUMBER!r} already. Rename it.", population.offset)

    with located(population.offset):
        n_cells = count * population.workspace.tables.count(table) * len(population.columns)
        require_memory(4 * CELL_BYTES * n_cells, f"{count:,} copies of table {table!r}", "Ask for fewer.")
        fills = _fills(population, count)
    columns = [f"fills.{_NUMBER}"]
    for name in population.columns:
        position = population.positions.get(name.lower(), -1)
        is_filled = str(position) in fills.column_names
        cell = f'coalesce(own.{quote(name)}, fills."{position}"{population.cast(position)})' if is_filled else ""
        columns.append(f"{cell} AS {quote(name)}" if is_filled else f"own.{quote(name)}")
    hidden = [] if _ROW in taken else [_ROW]
    listed = ", ".join([*columns, *(f"{ROWID} AS {quote(name)}" for name in hidden)])
    own, order = population.workspace.tables.stored(table), f"ORDER BY fills.{_NUMBER}, {ROWID}"
    query: Items = [f"SELECT {listed} FROM {own} AS own JOIN", TableItem(fills), f"AS fills USING ({ROWID}) {order}"]
    rows = ArrowRowSource(population, table, compiler.fetch(query))
    rows.hidden = [*rows.hidden, *hidden]
    compiler.execution.tables_read.append(table)
    return rows


def _fills(population: QueryPopulation, count: int) -> pa.Table:
    """For each imputation and rowid, a column for each variable that has blanks, named by its position."""
    rowids, imputer = (
        population.dataset.rowids,
        Imputer(population.ensemble, population.dataset, range(len(population.variables))),
    )
    cells = {j: np.full((count, len(rowids)), np.nan) for j in imputer.blanks}
    # The same tables each time, so that one query after another can be put to them.
    for number, fills in enumerate(imputer.completions(count, population.repeatable_rng())):
        for j, values in fills.items():
            cells[j][number, imputer.blanks[j]] = values
    decoded = {str(j): as_arrow(population.variables[j].decode(values.ravel())) for j, values in cells.items()}
    return pa.table({_NUMBER: np.arange(1, count + 1).repeat(len(rowids)), ROWID: np.tile(rowids, count), **decoded})
