"""Changes to a table that its populations must follow. Each returns what the user should be told."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.store.catalog import FIRST_REVISION, Catalog, Population
from bayesloom.engine.store.columns import read_columns, read_series, series_reader
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.design import as_weights
from bayesloom.engine.variables.schema import admit, narrowed, redescribe
from bayesloom.engine.variables.variable import Variable


def follow_table(
    catalog: Catalog,
    table: str,
    changed: Collection[str] = (),
    retyped: Collection[str] = (),
    rows_after: int | None = None,
    has_deleted: bool = False,
) -> list[str]:
    """Fit the variables to columns whose cells or types have changed, and to the rows added after a rowid.

    That outdates their models. A value that a chosen stattype forbids is an error, which undoes the caller's edit.
    """
    tables, notes, changed = catalog.tables, [], {name.lower() for name in changed}
    for population in catalog.populations(table):
        before = catalog.variables(population)
        new_rows = None
        if rows_after is not None and tables.last_rowid(table) > rows_after:
            new_rows = read_columns(tables, table, [old.name for old in before], f"{ROWID} > {rows_after}")
        after: list[Variable] = []
        for position, old in enumerate(before):
            new = None if old.name in retyped else old
            if new and old.name.lower() in changed:
                new = admit(old, read_series(tables, table, old.name))
            elif new and new_rows is not None and not _has_labels(old, new_rows.column(position)):
                new = admit(old, as_series(new_rows.column(position)))
            new = new or redescribe(old, read_series(tables, table, old.name), is_retyped=old.name in retyped)
            if new.stattype != old.stattype:
                notes.append(f"{old.name} is now {new.stattype} in {population.name}, to suit its values.")
            after.append(new)
        if after != before:
            catalog.set_variables(population, after)
        used = [*(variable.name for variable in before), *population.design.columns]
        if has_deleted or new_rows is not None or any(name.lower() in changed or name in retyped for name in used):
            check_weights(catalog, population)
            catalog.outdate(population)
    return notes


def check_weights(catalog: Catalog, population: Population) -> None:
    if (name := population.weights) is not None:
        as_weights(read_series(catalog.tables, population.table, name), f"Column {name!r}")


def narrow_variables(catalog: Catalog, population: Population) -> None:
    """Forget the labels and ranges that edits have taken out of the table.

    That needs all of it read, so it waits until a model is to be fitted. The first since an edit does it for all.
    """
    generators, tables = catalog.generators(population), catalog.tables
    revisions = {status.revision for generator in generators for status in catalog.models(generator).values()}
    if population.revision in {FIRST_REVISION, *revisions} or not tables.count(population.table):
        return
    read, names = series_reader(tables, population.table), list(tables.columns(population.table))
    before = catalog.variables(population)
    if (after := [narrowed(variable, read(names.index(variable.name))) for variable in before]) != before:
        catalog.set_variables(population, after)


def _has_labels(variable: Variable, cells: Any) -> bool:
    """A short cut for a few cells, since pandas takes long to start on them."""
    labels = variable.labels
    return labels is not None and len(cells) < 100 and all(cell in labels for cell in cells.drop_null().to_pylist())


def alter_table(catalog: Catalog, table: str, sql: str, changed: Collection[str]) -> list[str]:
    """Run an ALTER TABLE that renames nothing."""
    tables = catalog.tables
    with catalog.database.transaction():
        before = tables.columns(table)
        tables.alter(table, sql)
        after = tables.columns(table)
        retyped = [name for name in before if after.get(name) != before[name]]
        tables.forget_origin(table, retyped)
        for population in catalog.populations(table):
            for variable in catalog.variables(population):
                if variable.name not in after:
                    raise Error(
                        f"Column {variable.name!r} is a variable of {population.name!r}. "
                        f"Run ALTER POPULATION {population.name} DROP VARIABLE {variable.name} first."
                    )
            for role, name in population.design._asdict().items():
                if name is not None and name not in after:
                    raise Error(
                        f"Column {name!r} holds the {role} of {population.name!r}. "
                        f"Run ALTER POPULATION {population.name} DROP {role.upper()} first."
                    )
            # The columns' numbers may have moved.
            catalog.set_variables(population, catalog.variables(population))
        return follow_table(catalog, table, changed, retyped)


def retype(catalog: Catalog, table: str, changed: Sequence[str]) -> list[str]:
    """Read text columns again as a file's would be, now that some of their cells have been blanked."""
    # The readers are imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.column_types import type_distinct

    tables, retyped = catalog.tables, []
    for name in changed:
        if tables.columns(table)[name] != "VARCHAR":
            continue
        stored, column = tables.stored(table), quote(name)
        texts = catalog.database.arrow(f"SELECT DISTINCT {column} FROM {stored} WHERE {column} IS NOT NULL").column(0)
        if (values := type_distinct(texts.combine_chunks())) is None:
            continue
        with catalog.database.registered(bayesloom_values=values):
            [(_, sql_type, *_)] = catalog.database.rows("DESCRIBE SELECT value FROM bayesloom_values")
            spell = f"SET {column} = new.value::VARCHAR FROM bayesloom_values AS new WHERE old.{column} = new.text"
            tables.edit(table, f"UPDATE {stored} AS old {spell}")
        tables.alter(table, f"ALTER TABLE {stored} ALTER {column} TYPE {sql_type}")
        retyped.append(name)
    tables.forget_origin(table, retyped)
    notes = [f"Now {tables.columns(table)[name]}: {name}." for name in retyped]
    return notes + follow_table(catalog, table, changed, retyped)


def rename_column(catalog: Catalog, table: str, old: str, new: str) -> None:
    tables = catalog.tables
    if (
        not new
        or new.lower() == ROWID
        or any(name.lower() == new.lower() != old.lower() for name in tables.columns(table))
    ):
        raise Error(f"Table {table!r} cannot have {'another' if new else 'a'} column named {new!r}.")
    with catalog.database.transaction():
        sql = f"ALTER TABLE {tables.stored(table)} RENAME COLUMN {quote(old)} TO {quote(new)}"
        tables.alter(table, sql, tables.origin(table).renamed(old, new))
        for population in catalog.populations(table):
            variables, population = (
                catalog.variables(population),
                population.with_design(population.design.renamed(old, new)),
            )
            set_aside = tuple(new if name == old else name for name in population.set_aside if name != new)
            population = population._replace(set_aside=set_aside)
            catalog.set_variables(population, [replace(v, name=new) if v.name == old else v for v in variables])


def rename_table(catalog: Catalog, old: str, new: str) -> None:
    with catalog.database.transaction():
        catalog.tables.rename(old, new)
        for population in catalog.populations(old):
            rename_population(catalog, population._replace(table=new), new if population.implicit else population.name)


def rename_population(catalog: Catalog, population: Population, name: str) -> None:
    with catalog.database.transaction():
        catalog.save_population(population._replace(name=name))
        for generator in catalog.generators(population):
            if generator.implicit:
                catalog.save_generator(generator._replace(name=name))
