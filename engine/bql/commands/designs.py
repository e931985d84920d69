"""WEIGHTED BY and GROUPED BY: how a population's rows were sampled."""

from bayesloom.engine.bql.commands.arguments import name_and_offset
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import located
from bayesloom.engine.notes import Caution
from bayesloom.engine.store.catalog import Population
from bayesloom.engine.store.columns import read_series
from bayesloom.engine.store.designs import DesignColumns
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import Tables
from bayesloom.engine.variables.design import as_groups, as_weights, find_repeated_key
from bayesloom.engine.workspace import Workspace

# By a field of `DesignColumns`, the column that it is set to; None to drop it.
DesignChanges = dict[str, Token | None]


def read_design(cursor: Cursor) -> DesignChanges:
    """Read `[WEIGHTED BY w] [GROUPED BY g]`, in either order."""
    changes = DesignChanges()
    if cursor.accept("WEIGHTED BY"):
        changes["weights"] = cursor.name("column")
    if cursor.accept("GROUPED BY"):
        changes["groups"] = cursor.name("column")
    if "weights" not in changes and cursor.accept("WEIGHTED BY"):
        changes["weights"] = cursor.name("column")
    return changes


def change_design(tables: Tables, table: str, design: DesignColumns, changes: DesignChanges) -> DesignColumns:
    """The design after some changes, whose columns are checked."""
    for field, token in changes.items():
        name = None
        if token is not None:
            name = tables.column(table, *name_and_offset(token))
            with located(token.start_pos):
                (as_weights if field == "weights" else as_groups)(read_series(tables, table, name), f"Column {name!r}")
        design = design._replace(**{field: name})
    return design


def remark_on_repeats(workspace: Workspace, population: Population) -> None:
    """Warn if the rows seem to come in groups that the population does not declare."""
    if population.groups is not None:
        return
    tables, variables = workspace.tables, workspace.catalog.variables(population)
    names = list(tables.columns(population.table))
    if found := find_repeated_key(names, lambda place: read_series(tables, population.table, names[place]), variables):
        remedy = f"ALTER POPULATION {quote(population.name)} SET GROUPS TO {quote(found[0])}"
        workspace.notify(Caution(f"{found[1]} To allow for that, run {remedy}."))
