"""CREATE, ALTER and DROP POPULATION."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from lark import Token

from bayesloom.engine.bql.commands.designs import DESIGN_CLAUSES, read_design, remark_on_repeats
from bayesloom.engine.bql.commands.guessing import guess_stored
from bayesloom.engine.bql.commands.reading import command, named, position_of, read_arguments
from bayesloom.engine.bql.commands.replacing import Heading, draft_of, minding_losses
from bayesloom.engine.bql.commands.rules import RULE_CHANGES, change_rules, remark_on_rules
from bayesloom.engine.bql.parser import Node
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.syntax import nest
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.notes import Caution
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.catalog import Catalog, Population
from bayesloom.engine.store.columns import read_series, series_reader
from bayesloom.engine.store.designs import NO_DESIGN, Design
from bayesloom.engine.store.frames import Origin, to_arrow
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.guess import IGNORE, Evidence
from bayesloom.engine.variables.schema import describe_columns
from bayesloom.engine.variables.stattypes import Stattype, canonical, describe
from bayesloom.engine.variables.variable import Variable

_MOST_LISTED = 8


def _listed(items: Sequence[object], separator: str) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return separator.join(map(str, items[:_MOST_LISTED])) + more


@command
def create_population(
    statement: Statement, or_replace: Node | None, head: Node, token: Token, schema: Any, sampling: Any
) -> None:
    workspace, catalog, tables = statement.workspace, statement.workspace.catalog, statement.workspace.tables
    heading = Heading.read("population", head, bool(or_replace), tables.find(unquote(token)) or unquote(token), token)
    with minding_losses(workspace, heading):
        if heading.gives_way_to(catalog.find_population(heading.name)):
            return
        if _is_view(statement, unquote(token)):
            table, heading = _copy_view(statement, token, heading), heading._replace(implicit=False)
        else:
            table = _find_or_import(statement, token, heading)
        heading.require_room(table, _others(catalog, table, heading))
        if not tables.count(table):
            raise Error(f"Table {table!r} is empty, so there is nothing to model.", token.start_pos)
        if tables.is_temporary(table) and workspace.path:
            raise Error(
                f"Table {table!r} is TEMP, and would be gone when its models are next opened. Create it without TEMP.",
                token.start_pos,
            )
        design = read_design(tables, table, NO_DESIGN, sampling.children)
        variables, set_aside = _Schema(statement, table, schema, design).describe()
        is_kept = _save(catalog, heading, table, variables, design)
    if is_kept:
        workspace.notify(f"Population {heading.name!r} is as it was, so its generators and models are kept.")
    if set_aside:
        reasons = [f"{name} ({reason})" for name, reason in set_aside.items()]
        workspace.notify(f"Not modelled: {_listed(reasons, '; ')}.")
    remark_on_rules(workspace, catalog.population(heading.name))
    remark_on_repeats(workspace, catalog.population(heading.name))
    _remark_on_orders(statement, variables)


def _others(catalog: Catalog, table: str, heading: Heading) -> list[Population]:
    """The table's populations, but for the one that is being replaced."""
    return [known for known in catalog.populations(table) if known.name.lower() != heading.name.lower()]


def _find_or_import(statement: Statement, token: Token, heading: Heading) -> str:
    """A DataFrame is copied into a table of its name; again each time, while that copy is unedited and unshared."""
    workspace, name = statement.workspace, unquote(token)
    tables, frame = workspace.tables, statement.frame(name)
    if frame is not None and (not tables.find(name) or tables.origin(name).is_mirror):
        if _others(workspace.catalog, name, heading):
            note = f"Table {name!r} is the copy made earlier; later changes to the DataFrame are not in it."
            workspace.notify(Caution(note))
        else:
            with located(token.start_pos), draft_of(workspace.catalog, name) as draft:
                imported = to_arrow(frame)
                tables.create_from(draft, imported._replace(origin=replace(imported.origin, is_mirror=True)))
    return tables.require(name, token.start_pos)


def _is_view(statement: Statement, name: str) -> bool:
    """Each of our tables is a view too, to DuckDB."""
    query = "FROM system.main.duckdb_views() WHERE NOT internal AND lower(view_name) = lower(?)"
    return not statement.workspace.tables.find(name) and bool(statement.workspace.database.rows(query, [name]))


def _copy_view(statement: Statement, token: Token, heading: Heading) -> str:
    """Models know rows by rowid, which a view's rows lack. So each population gets a table of them as they are now."""
    workspace, view, name = statement.workspace, unquote(token), f"{heading.name}_rows"
    tables = workspace.tables
    if tables.find(name) and (not tables.origin(name).is_mirror or _others(workspace.catalog, name, heading)):
        raise Error(
            f"The rows of view {view!r} would be copied to {name!r}, but that table has been made or changed "
            "otherwise. Drop it, or give the population another name.",
            token.start_pos,
        )
    # A join gives its rows in no fixed order. Sorted, the same rows are the same table, whose models are kept.
    numbered = f"AS SELECT *, row_number() OVER () AS {ROWID} FROM (FROM {quote(view)} ORDER BY ALL)"
    with located(token.start_pos), draft_of(workspace.catalog, name) as draft:
        tables.create(draft, False, numbered, origin=Origin(is_mirror=True))
    workspace.notify(
        f"The {tables.count(name):,} rows of view {view!r} are copied to table {name!r}. "
        "After a change to the view's tables, CREATE OR REPLACE POPULATION copies them again."
    )
    return tables.require(name)


def _save(catalog: Catalog, heading: Heading, table: str, variables: Sequence[Variable], design: Design) -> bool:
    """True if a population with generators was there already, and is kept because it models the table alike."""
    if old := catalog.find_population(heading.name):
        before = catalog.variables(old)
        is_alike = (old.table, old.implicit, old.design) == (table, heading.implicit, design)
        if is_alike and _choices(before) == _choices(variables) and catalog.generators(old):
            pairs = zip(before, variables, strict=True)
            catalog.set_variables(old, [replace(kept, guessed=new.guessed) for kept, new in pairs])
            return True
        catalog.drop_population(old)
    catalog.create_population(heading.name, table, heading.implicit, variables, design)
    return False


def _choices(variables: Sequence[Variable]) -> list[tuple[Any, ...]]:
    return [(each.name, each.stattype, each.arguments, each.informative_blanks) for each in variables]


class _Schema:
    """What a schema's clauses say of each column."""

    def __init__(self, statement: Statement, table: str, schema: Any, design: Design) -> None:
        self._tables, self._table = statement.workspace.tables, table
        self._declared: dict[str, Stattype] = {}
        self._informative: dict[str, int | None] = {}
        self._places: dict[str, int | None] = {}
        clauses = schema.children if schema else []
        for clause in clauses:
            for token in clause.children[0].children if clause.children else ():
                self._read(statement, clause, token)
        aside = [*self._tables.origin(table).index, *design.columns]
        self._declared |= {name: Stattype(IGNORE) for name in aside if name not in self._places}
        rest = [name for name in self._tables.columns(table) if name not in self._places and name not in aside]
        if rest and schema and all(clause.children for clause in clauses):
            listed = _listed([repr(name) for name in rest], ", ")
            raise Error(
                f"The schema leaves out {listed}. Give each a stattype, IGNORE it, or add GUESS (*).",
                schema.meta.start_pos,
            )
        for name, offset in self._informative.items():
            if self._declared.get(name) == Stattype(IGNORE):
                raise Error(f"Column {name!r} is ignored, so its blanks cannot be informative.", offset)

    def _read(self, statement: Statement, clause: Any, token: Token) -> None:
        name = self._tables.column(self._table, *named(token))
        if clause.data == "informative":
            self._informative[name] = token.start_pos
            return
        if name in self._places:
            raise Error(f"Column {name!r} is named twice in the schema.", token.start_pos)
        self._places[name] = token.start_pos
        if clause.data != "guess":
            self._declared[name] = (
                _read_stattype(statement, clause.children[1]) if clause.children[1:] else Stattype(IGNORE)
            )

    def describe(self) -> tuple[list[Variable], dict[str, str]]:
        """The variables, and why guessing set other columns aside."""
        names, origin = list(self._tables.columns(self._table)), self._tables.origin(self._table)
        declared = {names.index(name): stattype for name, stattype in self._declared.items()}
        # An error is about the column that was read last, and points at its clause.
        read, latest = series_reader(self._tables, self._table), ""

        def column_of(position: int) -> "pd.Series[Any]":
            nonlocal latest
            latest = names[position]
            return read(position)

        try:
            informative, guess = list(map(names.index, self._informative)), partial(guess_stored, origin)
            variables, set_aside = describe_columns(names, column_of, declared, informative, guess)
        except Error as error:
            raise Error(error.message, self._places.get(latest)) from None
        return variables, {names[position]: reason for position, reason in set_aside.items()}


def _read_stattype(statement: Statement, node: Any) -> Stattype:
    token, group = node.children
    arguments, keywords = read_arguments(statement, nest(statement.tokens(group)[1:-1]) if group else [])
    # One list, such as a parameter, stands for its items.
    arguments = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list) else arguments
    if keywords or not all(isinstance(argument, str | int | float) for argument in arguments):
        raise Error("A stattype takes only numbers or 'labels' in its brackets.", group.meta.start_pos)
    return Stattype(IGNORE if unquote(token).lower() == IGNORE else canonical(*named(token)), tuple(arguments))


def _remark_on_orders(statement: Statement, variables: Sequence[Variable]) -> None:
    for variable in variables:
        is_inferred = not variable.arguments and not isinstance(variable.dtype, pd.CategoricalDtype)
        if variable.stattype == "ordinal" and is_inferred and variable.dtype.kind == "O":
            order = _listed(list(variable.labels if variable.labels is not None else ()), " < ")
            statement.workspace.notify(
                f"{variable.name} is ordered {order}. ORDINAL('a', 'b', ...) sets another order."
            )


@command
def alter_population(statement: Statement, token: Token, *changes: Any) -> None:
    """Only the catalog changes here. Models are laid over the new variables when they are next needed."""
    catalog = statement.workspace.catalog
    with statement.workspace.database.transaction():
        population = catalog.population(*named(token))
        before = catalog.variables(population)
        variables, name = _Variables(statement, population), None
        for change in changes:
            if change.data == "rename":
                name = change.children[0]
            elif change.data not in (*RULE_CHANGES, *DESIGN_CLAUSES):
                getattr(variables, change.data)(*change.children)
        sampling = [change for change in changes if change.data in DESIGN_CLAUSES]
        design = read_design(catalog.tables, population.table, population.design, sampling)
        if design != population.design:
            new = {*design.columns} - {*population.design.columns}
            variables.kept = [each for each in variables.kept if not (each.guessed and each.name in new)]
            population = population.under(design)._replace(revision=population.revision + 1)
        if not variables.kept:
            raise Error(f"Population {population.name!r} must keep at least one variable.", token.start_pos)
        if variables.kept != before or sampling:
            catalog.set_variables(population, variables.kept)
        for change in changes:
            if change.data in RULE_CHANGES:
                change_rules(statement, population, change)
        if name is not None:
            if population.implicit:
                raise Error(
                    f"Population {population.name!r} goes by its table's name. Rename the table.", name.start_pos
                )
            with located(name.start_pos):
                table_changes.rename_population(catalog, catalog.population(population.name), unquote(name))
    _remark_on_orders(statement, [variable for variable in variables.kept if variable not in before])


class _Variables:
    """A population's variables, as the changes of one ALTER are made. Each method is named after its rule."""

    def __init__(self, statement: Statement, population: Population) -> None:
        self.kept = list(statement.workspace.catalog.variables(population))
        self._statement, self._tables, self._table = statement, statement.workspace.tables, population.table
        self._last_key = population.last_key

    def _find(self, token: Token) -> tuple[str, Variable | None]:
        name = self._tables.column(self._table, *named(token))
        return name, next((variable for variable in self.kept if variable.name == name), None)

    def _put(self, token: Token, stattype: Stattype, guessed: bool = False) -> None:
        name, old = self._find(token)
        self.kept = [variable for variable in self.kept if variable is not old]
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

    def add_variable(self, token: Token, node: Node | None) -> None:
        name, old = self._find(token)
        if old:
            raise Error(f"{name!r} is a variable already. SET STATTYPE changes its type.", token.start_pos)
        if node:
            return self._put(token, _read_stattype(self._statement, node))
        evidence = Evidence.of(read_series(self._tables, self._table, name))
        stattype, reason = guess_stored(self._tables.origin(self._table), name, evidence)
        if stattype == IGNORE:
            raise Error(f"No stattype suits {name!r}: {reason}. Name one to add it all the same.", token.start_pos)
        return self._put(token, Stattype(stattype), guessed=True)

    def drop_variable(self, token: Token) -> None:
        del self.kept[position_of(self.kept, token)]

    def change_stattypes(self, names: Any, node: Node) -> None:
        for token in names.children:
            self._put(token, _read_stattype(self._statement, node))

    def change_blanks(self, names: Any, blanks: Any) -> None:
        for position in map(partial(position_of, self.kept), names.children):
            is_informative = blanks.children[0].upper() == "INFORMATIVE"
            self.kept[position] = replace(self.kept[position], informative_blanks=is_informative)


@command
def drop_population(statement: Statement, if_exists: Node | None, token: Token) -> None:
    catalog = statement.workspace.catalog
    with statement.workspace.database.transaction():
        if if_exists and not catalog.find_population(unquote(token)):
            return
        population = catalog.population(*named(token))
        if generators := catalog.generators(population):
            raise Error(
                f"Generator {generators[0].name!r} uses population {population.name!r}. Drop that first.",
                token.start_pos,
            )
        catalog.drop_population(population)
