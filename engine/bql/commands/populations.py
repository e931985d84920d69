"""CREATE, ALTER and DROP POPULATION."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.arguments import name_and_offset, position_of
from bayesloom.engine.bql.commands.creation import Creation, build_replacement, guard_against_lost_work
from bayesloom.engine.bql.commands.designs import DesignChanges, change_design, read_design, remark_on_repeats
from bayesloom.engine.bql.commands.guessing import guess_stored
from bayesloom.engine.bql.commands.rules import RuleChange, read_rule_change, remark_on_rules
from bayesloom.engine.bql.commands.schemas import (
    SchemaClauses,
    StattypeClause,
    list_briefly,
    read_schema,
    read_stattype,
    read_stattype_change,
)
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.notes import Caution
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.catalog import Catalog, Population
from bayesloom.engine.store.columns import read_series
from bayesloom.engine.store.designs import NO_DESIGN, DesignColumns
from bayesloom.engine.store.frames import FrameOrigin, to_arrow
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.guess import IGNORE, ColumnSummary
from bayesloom.engine.variables.stattypes import Stattype, describe
from bayesloom.engine.variables.variable import Variable


@command("CREATE [OR REPLACE] POPULATION")
def create_population(cursor: Cursor) -> Action:
    """`CREATE POPULATION [IF NOT EXISTS] [p] FOR t [(clause; ...)] [WEIGHTED BY w] [GROUPED BY g]`."""
    creation, table = Creation.read(cursor, "population", "table")
    schema, design = read_schema(cursor), read_design(cursor)
    return partial(_create_population, creation, table, schema, design)


def _create_population(
    creation: Creation, token: Token, schema: SchemaClauses, design_changes: DesignChanges, statement: Statement
) -> None:
    workspace, catalog, tables = statement.workspace, statement.workspace.catalog, statement.workspace.tables
    creation = creation.with_parent(tables.find(unquote(token)) or unquote(token))
    with guard_against_lost_work(workspace, creation):
        if creation.keeps_existing(catalog.find_population(creation.name)):
            return
        if _is_view(statement, unquote(token)):
            table, creation = _copy_view(statement, token, creation), creation._replace(implicit=False)
        else:
            table = _find_or_import(statement, token, creation)
        creation.require_no_clash(table, _other_populations(catalog, table, creation))
        if not tables.count(table):
            raise Error(f"Table {table!r} is empty, so there is nothing to model.", token.start_pos)
        if tables.is_temporary(table) and workspace.path:
            raise Error(
                f"Table {table!r} is TEMP, and would be gone when its models are next opened. Create it without TEMP.",
                token.start_pos,
            )
        design = change_design(tables, table, NO_DESIGN, design_changes)
        variables, set_aside = schema.describe(statement, table, design)
        is_kept = _save(catalog, creation, table, variables, design)
        catalog.save_population(catalog.population(creation.name)._replace(set_aside=tuple(set_aside)))
    if is_kept:
        workspace.notify(f"Population {creation.name!r} is as it was, so its generators and models are kept.")
    if set_aside:
        reasons = [f"{name} ({reason})" for name, reason in set_aside.items()]
        workspace.notify(f"Not modelled: {list_briefly(reasons, '; ')}.")
    remark_on_rules(workspace, catalog.population(creation.name))
    remark_on_repeats(workspace, catalog.population(creation.name))
    _remark_on_orders(statement, variables)


def _other_populations(catalog: Catalog, table: str, creation: Creation) -> list[Population]:
    """The table's populations, but for the one that is being replaced."""
    return [known for known in catalog.populations(table) if known.name.lower() != creation.name.lower()]


def _find_or_import(statement: Statement, token: Token, creation: Creation) -> str:
    """The stored table that a name stands for.

    A DataFrame is copied into a table of its name; again each time, while that copy is unedited and unshared.
    """
    workspace, name = statement.workspace, unquote(token)
    tables, frame = workspace.tables, statement.frame(name)
    if frame is not None and (not tables.find(name) or tables.origin(name).is_mirror):
        if _other_populations(workspace.catalog, name, creation):
            note = f"Table {name!r} is the copy made earlier; later changes to the DataFrame are not in it."
            workspace.notify(Caution(note))
        else:
            with located(token.start_pos), build_replacement(workspace.catalog, name) as draft:
                imported = to_arrow(frame)
                tables.create_from(draft, imported._replace(origin=replace(imported.origin, is_mirror=True)))
    return tables.require(name, token.start_pos)


def _is_view(statement: Statement, name: str) -> bool:
    """Whether a name is a view of the user's own. Each of our tables is a view too, to DuckDB."""
    query = "FROM system.main.duckdb_views() WHERE NOT internal AND lower(view_name) = lower(?)"
    return not statement.workspace.tables.find(name) and bool(statement.workspace.database.rows(query, [name]))


def _copy_view(statement: Statement, token: Token, creation: Creation) -> str:
    """Copy a view's rows into a table of the population's own, since models know rows by rowid and a view has none."""
    workspace, view, name = statement.workspace, unquote(token), f"{creation.name}_rows"
    tables = workspace.tables
    if tables.find(name) and (
        not tables.origin(name).is_mirror or _other_populations(workspace.catalog, name, creation)
    ):
        raise Error(
            f"The rows of view {view!r} would be copied to {name!r}, but that table has been made or changed "
            "otherwise. Drop it, or give the population another name.",
            token.start_pos,
        )
    # A join gives its rows in no fixed order. Sorted, the same rows are the same table, whose models are kept.
    numbered = f"AS SELECT *, row_number() OVER () AS {ROWID} FROM (FROM {quote(view)} ORDER BY ALL)"
    with located(token.start_pos), build_replacement(workspace.catalog, name) as draft:
        tables.create(draft, False, numbered, origin=FrameOrigin(is_mirror=True))
    workspace.notify(
        f"The {tables.count(name):,} rows of view {view!r} are copied to table {name!r}. "
        "After a change to the view's tables, CREATE OR REPLACE POPULATION copies them again."
    )
    return tables.require(name)


def _save(
    catalog: Catalog, creation: Creation, table: str, variables: Sequence[Variable], design: DesignColumns
) -> bool:
    """Store the population. True if one with generators was there already, and is kept as it models the table alike."""
    if old := catalog.find_population(creation.name):
        before = catalog.variables(old)
        is_alike = (old.table, old.implicit, old.design) == (table, creation.implicit, design)
        if is_alike and _choices(before) == _choices(variables) and catalog.generators(old):
            pairs = zip(before, variables, strict=True)
            catalog.set_variables(old, [replace(kept, guessed=new.guessed) for kept, new in pairs])
            return True
        catalog.drop_population(old)
    catalog.create_population(creation.name, table, creation.implicit, variables, design)
    return False


def _choices(variables: Sequence[Variable]) -> list[tuple[Any, ...]]:
    return [(each.name, each.stattype, each.arguments, each.informative_blanks) for each in variables]


def _remark_on_orders(statement: Statement, variables: Sequence[Variable]) -> None:
    for variable in variables:
        is_inferred = not variable.arguments and not isinstance(variable.dtype, pd.CategoricalDtype)
        if variable.stattype == "ordinal" and is_inferred and variable.dtype.kind == "O":
            order = list_briefly(list(variable.labels if variable.labels is not None else ()), " < ")
            statement.workspace.notify(
                f"{variable.name} is ordered {order}. ORDINAL('a', 'b', ...) sets another order."
            )


@dataclass
class _PopulationChanges:
    """Those of one ALTER POPULATION, by what they change. They are made in this order."""

    variables: list[Callable[["_VariableEditor"], None]] = field(default_factory=list)
    design: DesignChanges = field(default_factory=dict)
    rules: list[RuleChange] = field(default_factory=list)
    new_name: Token | None = None


@command("ALTER POPULATION")
def alter_population(cursor: Cursor) -> Action:
    """`ALTER POPULATION p change, ...`."""
    name, changes = cursor.name("population"), _PopulationChanges()
    for _ in cursor.separated():
        if cursor.accept("RENAME TO"):
            changes.new_name = cursor.name()
        elif change := _read_variable_change(cursor):
            changes.variables.append(change)
        elif phrase := cursor.accept("SET WEIGHTS/GROUPS TO", "DROP WEIGHTS/GROUPS"):
            changes.design[phrase.split()[1].lower()] = cursor.name("column") if phrase.startswith("SET") else None
        else:
            changes.rules.append(read_rule_change(cursor))
    return partial(_alter_population, name, changes)


def _read_variable_change(cursor: Cursor) -> Callable[["_VariableEditor"], None] | None:
    if cursor.accept("ADD VARIABLE"):
        name, stattype = cursor.name("column"), cursor.attempt(read_stattype)
        return lambda editor: editor.add(name, stattype)
    if cursor.accept("DROP VARIABLE"):
        name = cursor.name("variable")
        return lambda editor: editor.drop(name)
    if change := read_stattype_change(cursor):
        return lambda editor: editor.set_stattypes(*change)
    if cursor.accept("SET BLANKS IN"):
        names = cursor.names("variable")
        is_informative = cursor.expect("TO INFORMATIVE/MISSING") == "TO INFORMATIVE"
        return lambda editor: editor.set_blanks(names, is_informative)
    return None


def _alter_population(token: Token, changes: _PopulationChanges, statement: Statement) -> None:
    """Change the catalog. Models are laid over the new variables when they are next needed."""
    catalog = statement.workspace.catalog
    with statement.workspace.database.transaction():
        population = catalog.population(*name_and_offset(token))
        before = catalog.variables(population)
        variables = _VariableEditor(statement, population)
        for change in changes.variables:
            change(variables)
        design = change_design(catalog.tables, population.table, population.design, changes.design)
        if design != population.design:
            new = {*design.columns} - {*population.design.columns}
            variables.kept = [each for each in variables.kept if not (each.guessed and each.name in new)]
            population = population.with_design(design)._replace(revision=population.revision + 1)
        if not variables.kept:
            raise Error(f"Population {population.name!r} must keep at least one variable.", token.start_pos)
        if variables.kept != before or changes.design or variables.set_aside != population.set_aside:
            population = population._replace(set_aside=variables.set_aside)
            catalog.set_variables(population, variables.kept)
        for change_rules in changes.rules:
            change_rules(statement, population)
        if (name := changes.new_name) is not None:
            if population.implicit:
                raise Error(
                    f"Population {population.name!r} goes by its table's name. Rename the table.", name.start_pos
                )
            with located(name.start_pos):
                table_changes.rename_population(catalog, catalog.population(population.name), unquote(name))
    _remark_on_orders(statement, [variable for variable in variables.kept if variable not in before])


class _VariableEditor:
    """A population's variables, as the changes of one ALTER are made."""

    def __init__(self, statement: Statement, population: Population) -> None:
        self.kept = list(statement.workspace.catalog.variables(population))
        self._statement, self._tables, self._table = statement, statement.workspace.tables, population.table
        self._last_key, self.set_aside = population.last_key, population.set_aside

    def _find(self, token: Token) -> tuple[str, Variable | None]:
        name = self._tables.column(self._table, *name_and_offset(token))
        return name, next((variable for variable in self.kept if variable.name == name), None)

    def _put(self, token: Token, stattype: Stattype, guessed: bool = False) -> None:
        name, old = self._find(token)
        self.kept = [variable for variable in self.kept if variable is not old]
        self.set_aside = tuple(other for other in self.set_aside if other != name)
        if stattype.name == IGNORE:
            return
        if old and (old.stattype, old.arguments) == stattype:
            self.kept.append(replace(old, guessed=False))
            return
        column = read_series(self._tables, self._table, name)
        if not old and column.isna().all():
            raise Error(f"Column {name!r} is blank in every row, so there is nothing to model.", token.start_pos)
        self._last_key += 1
        # Models tell a changed variable by its stattype or else by its key.
        key = old.key if old and old.stattype != stattype.name else self._last_key
        with located(token.start_pos):
            variable = describe(name, stattype, column, key, bool(old and old.informative_blanks))
        self.kept.append(replace(variable, guessed=guessed))

    def add(self, token: Token, typed: StattypeClause | None) -> None:
        name, old = self._find(token)
        if old:
            raise Error(f"{name!r} is a variable already. SET STATTYPE changes its type.", token.start_pos)
        if typed:
            return self._put(token, typed.resolve(self._statement))
        evidence = ColumnSummary.of(read_series(self._tables, self._table, name))
        stattype, reason = guess_stored(self._tables.origin(self._table), name, evidence)
        if stattype == IGNORE:
            raise Error(f"No stattype suits {name!r}: {reason}. Name one to add it all the same.", token.start_pos)
        return self._put(token, Stattype(stattype), guessed=True)

    def drop(self, token: Token) -> None:
        del self.kept[position_of(self.kept, token)]

    def set_stattypes(self, names: Sequence[Token], typed: StattypeClause) -> None:
        for token in names:
            self._put(token, typed.resolve(self._statement))

    def set_blanks(self, names: Sequence[Token], is_informative: bool) -> None:
        for position in map(partial(position_of, self.kept), names):
            self.kept[position] = replace(self.kept[position], informative_blanks=is_informative)


@command("DROP POPULATION")
def drop_population(cursor: Cursor) -> Action:
    if_exists, name = cursor.accept("IF EXISTS"), cursor.name("population")

    def run(statement: Statement) -> None:
        catalog = statement.workspace.catalog
        with statement.workspace.database.transaction():
            if if_exists and not catalog.find_population(unquote(name)):
                return
            population = catalog.population(*name_and_offset(name))
            if generators := catalog.generators(population):
                raise Error(
                    f"Generator {generators[0].name!r} uses population {population.name!r}. Drop that first.",
                    name.start_pos,
                )
            catalog.drop_population(population)

    return run
