"""`n IMPUTATIONS OF p`: a population's table, completed many times over."""

import numpy as np
import pyarrow as pa

from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.reader import Reader
from bayesloom.engine.bql.scope import Scope
from bayesloom.engine.bql.sources.base import as_arrow
from bayesloom.engine.bql.sources.listed import constants
from bayesloom.engine.bql.sources.rows import ArrowRows
from bayesloom.engine.bql.sql import Compiler
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Data, Items
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.imputation import MOST_IMPUTATIONS, Imputer
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import CELL_BYTES, ROWID

_NUMBER, _ROW = "imputation", "row"


def read_imputations(compiler: Compiler, cursor: Cursor) -> ArrowRows:
    """The tables one after another, with each row's `imputation`, and its rowid in a hidden column, `row`."""
    counted = [cursor.take()]
    cursor.expect("IMPUTATIONS OF")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    reader, table = Reader(Scope(constants(subject)), counted), subject.population.table
    count = reader.count("The number of imputations", 1, MOST_IMPUTATIONS)
    if _NUMBER in (taken := {name.lower() for name in subject.columns}):
        raise Error(f"Table {table!r} has a column named {_NUMBER!r} already. Rename it.", subject.offset)

    with located(subject.offset):
        n_cells = count * subject.workspace.tables.count(table) * len(subject.columns)
        require_memory(4 * CELL_BYTES * n_cells, f"{count:,} copies of table {table!r}", "Ask for fewer.")
        fills = _fills(subject, count)
    columns = [f"fills.{_NUMBER}"]
    for name in subject.columns:
        position = subject.positions.get(name.lower(), -1)
        is_filled = str(position) in fills.column_names
        cell = f'coalesce(own.{quote(name)}, fills."{position}"{subject.cast(position)})' if is_filled else ""
        columns.append(f"{cell} AS {quote(name)}" if is_filled else f"own.{quote(name)}")
    hidden = [] if _ROW in taken else [_ROW]
    listed = ", ".join([*columns, *(f"{ROWID} AS {quote(name)}" for name in hidden)])
    own, order = subject.workspace.tables.stored(table), f"ORDER BY fills.{_NUMBER}, {ROWID}"
    query: Items = [f"SELECT {listed} FROM {own} AS own JOIN", Data(fills), f"AS fills USING ({ROWID}) {order}"]
    rows = ArrowRows(subject, table, compiler.fetch(query))
    rows.hidden = [*rows.hidden, *hidden]
    compiler.execution.tables_read.append(table)
    return rows


def _fills(subject: Subject, count: int) -> pa.Table:
    """For each imputation and rowid, a column for each variable that has blanks, named by its position."""
    rowids, imputer = subject.dataset.rowids, Imputer(subject.ensemble, subject.dataset, range(len(subject.variables)))
    cells = {j: np.full((count, len(rowids)), np.nan) for j in imputer.blanks}
    # The same tables each time, so that one query after another can be put to them.
    for number, fills in enumerate(imputer.completions(count, subject.steady_rng())):
        for j, values in fills.items():
            cells[j][number, imputer.blanks[j]] = values
    decoded = {str(j): as_arrow(subject.variables[j].decode(values.ravel())) for j, values in cells.items()}
    return pa.table({_NUMBER: np.arange(1, count + 1).repeat(len(rowids)), ROWID: np.tile(rowids, count), **decoded})
