"""WEIGHTED BY and GROUPED BY: how a population's rows were sampled."""

from collections.abc import Iterable
from typing import Any

from bayesloom.engine.bql.commands.reading import named
from bayesloom.engine.errors import located
from bayesloom.engine.notes import Caution
from bayesloom.engine.store.catalog import Population
from bayesloom.engine.store.columns import read_series
from bayesloom.engine.store.designs import Design
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import Tables
from bayesloom.engine.variables.design import as_groups, as_weights, find_repeated_key
from bayesloom.engine.workspace import Workspace

# By the grammar's rule, the field that it sets.
DESIGN_CLAUSES = {"weighted": "weights", "set_weights": "weights", "grouped": "groups", "set_groups": "groups"}


def read_design(tables: Tables, table: str, design: Design, clauses: Iterable[Any]) -> Design:
    """The design after these clauses. One that names no column drops its field."""
    for clause in clauses:
        field, name = DESIGN_CLAUSES[clause.data], None
        for token in clause.children:
            name = tables.column(table, *named(token))
            with located(token.start_pos):
                (as_weights if field == "weights" else as_groups)(read_series(tables, table, name), f"Column {name!r}")
        design = design._replace(**{field: name})
    return design


def remark_on_repeats(workspace: Workspace, population: Population) -> None:
    if population.groups is not None:
        return
    tables, variables = workspace.tables, workspace.catalog.variables(population)
    names = list(tables.columns(population.table))
    if found := find_repeated_key(names, lambda place: read_series(tables, population.table, names[place]), variables):
        remedy = f"ALTER POPULATION {quote(population.name)} SET GROUPS TO {quote(found[0])}"
        workspace.notify(Caution(f"{found[1]} To allow for that, run {remedy}."))
