"""Reading a stored table's columns into memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from bayesloom.engine.frames import as_series
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import CELL_BYTES, Tables

_CELLS_AT_ONCE = 2**21


def read_columns(tables: Tables, table: str, columns: Sequence[str], where: str = "true") -> Any:
    """Read columns as an Arrow table, in rowid order."""
    database, selection = tables.database, f"FROM {tables.stored(table)} WHERE {where}"
    with database.guard():
        n_rows = tables.count(table) if where == "true" else database.rows(f"SELECT count(*) {selection}")[0][0]
        require_memory(n_rows * len(columns) * CELL_BYTES, f"Reading table {table!r}", "Use fewer rows or columns.")
        with database.capped_memory(tables.count(table) * len(tables.columns(table)), len(columns)):
            return database.arrow(f"SELECT {', '.join(map(quote, columns))} {selection}")


def read_series(tables: Tables, table: str, column: str) -> "pd.Series[Any]":
    return as_series(read_columns(tables, table, [column]).column(0))


def series_reader(tables: Tables, table: str) -> Callable[[int], "pd.Series[Any]"]:
    """A way to go through the columns by position. Each query has a fixed cost, so short ones are read together."""
    names, width = list(tables.columns(table)), max(_CELLS_AT_ONCE // max(tables.count(table), 1), 1)

    @lru_cache(1)
    def block(number: int) -> Any:
        return read_columns(tables, table, names[number * width : (number + 1) * width])

    return lambda position: as_series(block(position // width).column(position % width))


def snapshot_reader(tables: Tables, table: str) -> Callable[[str], Any] | None:
    """A way to read each column later as it is now, with no copy; None for rows that are not yet committed."""
    database, stored = tables.database, tables.stored(table)
    if tables.is_temporary(table) or database.in_transaction:
        return None
    n_cells, cursor = tables.count(table) * len(tables.columns(table)), database.sql.cursor()
    # A transaction's view of the database is fixed by its first read.
    cursor.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; BEGIN; FROM {stored} LIMIT 1").fetchall()

    def read(column: str) -> Any:
        with database.capped_memory(n_cells):
            return cursor.sql(f"SELECT {quote(column)} FROM {stored}").to_arrow_table().column(0)

    return read
