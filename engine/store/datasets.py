"""A stored table as the `Dataset` that models are fitted to and asked about."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.limits import MAX_FITTED_ROWS, require_at_most, require_memory
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.store.catalog import Generator, Population
from bayesloom.engine.store.columns import read_columns, snapshot_reader
from bayesloom.engine.store.designs import NO_DESIGN, DesignColumns
from bayesloom.engine.store.tables import ROWID, Tables
from bayesloom.engine.variables.categories import with_category_model
from bayesloom.engine.variables.variable import Variable

# Multiplying by an odd number and folding the high bits down shuffles rowids alike on every machine and version.
_MIXED = f"({ROWID} * 2654435761 % 2147483647)"
_SHUFFLED = f"xor({_MIXED}, {_MIXED} >> 15) * 1597334677 % 2147483647"
_MOST_CELLS_COPIED = 20_000_000
_ADVICE = "Fit a sample of it: CREATE GENERATOR g FOR p (SUBSAMPLE 100000)."


def read(
    tables: Tables, table: str, variables: Sequence[Variable], where: str = "true", design: DesignColumns = NO_DESIGN
) -> Dataset:
    """Read the variables' columns as they are now; later changes to the table do not reach the dataset."""
    names = dict.fromkeys([*(variable.name for variable in variables), *design.columns, ROWID])
    cells = read_columns(tables, table, list(names), where)
    dataset = Dataset(variables, lambda j: variables[j].encode(as_series(cells.column(j))), cells[ROWID].to_numpy())
    return design.attach_to(dataset, lambda name: as_series(cells[name]))


def read_at_most(
    tables: Tables, table: str, variables: Sequence[Variable], size: int, design: DesignColumns = NO_DESIGN
) -> Dataset:
    where = _sample_condition(tables, table, size) if size < tables.count(table) else "true"
    return read(tables, table, variables, where, design)


def _sample_condition(tables: Tables, table: str, size: int) -> str:
    return f"{ROWID} IN (SELECT {ROWID} FROM {tables.stored(table)} ORDER BY {_SHUFFLED}, {ROWID} LIMIT {size})"


def with_cached_columns(dataset: Dataset) -> Dataset:
    """The same dataset, which encodes each column once and then shares it, read-only."""

    @cache
    def column(position: int) -> Floats:
        values = dataset.column(position)
        values.flags.writeable = False
        return values

    return replace(dataset, column=column)


def variables_of(generator: Generator, variables: Sequence[Variable]) -> list[Variable]:
    """The population's variables, under the generator's category models."""
    models = dict(generator.settings.category_models)
    return [
        with_category_model(variable, models[variable.key]) or variable if variable.key in models else variable
        for variable in variables
    ]


def read_for_fitting(
    tables: Tables, population: Population, variables: Sequence[Variable], generator: Generator, n_threads: int
) -> Dataset:
    """Read the rows that a generator is fitted to.

    A subsample is the first rows in a fixed shuffle, so it changes little when the table does.
    """
    n_rows, where = tables.count(table := population.table), "true"
    if not n_rows:
        raise Error(f"Table {table!r} is empty, so there is nothing to model.")
    if (size := generator.settings.subsample) is not None and size < n_rows:
        n_rows, where = size, _sample_condition(tables, table, size)
    require_at_most(n_rows, MAX_FITTED_ROWS, f"Table {table!r} has {{}} rows to fit", _ADVICE)
    # One column as it is encoded; the table as packed for the kernels; and each running model's own part of that.
    require_memory(n_rows * (100 + len(variables) * (2 + 2 * n_threads)), f"Fitting {table!r}", _ADVICE)
    is_large = where == "true" and n_rows * len(variables) > _MOST_CELLS_COPIED
    if not is_large or (column := snapshot_reader(tables, table)) is None:
        return read(tables, table, variables, where, population.design)

    def encoded(position: int) -> Floats:
        values = variables[position].encode(as_series(column(variables[position].name)))
        # Arrow would keep the pages of the columns that it has read, some hundreds of megabytes.
        pa.default_memory_pool().release_unused()
        return values

    dataset = Dataset(variables, encoded, column(ROWID).to_numpy())
    return population.design.attach_to(dataset, lambda name: as_series(column(name)))
