"""ALTER GENERATOR, and the edits that it makes to CrossCat models."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.analysis import read_rowids
from bayesloom.engine.bql.commands.arguments import (
    accept_star,
    name_and_offset,
    nonnegative_number,
    position_of,
    read_one_or_list,
)
from bayesloom.engine.bql.commands.overrides import OverrideChange, read_override, register_predictors, with_overrides
from bayesloom.engine.bql.model_numbers import MODELS, ModelNumbers, read_model_numbers
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.edits import (
    Edit,
    Editor,
    EnsureDependent,
    EnsureIndependent,
    EnsureSingletonView,
    MoveRows,
    SetConcentration,
)
from bayesloom.engine.errors import Error, located
from bayesloom.engine.families import family_of, has_views
from bayesloom.engine.protocol import UNFINISHED, Dataset
from bayesloom.engine.store.catalog import Generator
from bayesloom.engine.store.tables import name_taken
from bayesloom.engine.workspace.selection import select_models

# The range in which the kernels' logarithms of a concentration stay finite.
_CONCENTRATIONS = 1e-12, 1e12


# An edit as it was read. Its names and rowids are looked up in the data that the models were fitted to.
_EditClause = Callable[[Statement, Dataset], Edit]


@dataclass
class _GeneratorChanges:
    """Those of one ALTER GENERATOR, by what they change."""

    new_name: Token | None = None
    overrides: list[OverrideChange] = field(default_factory=list)
    edits: list[_EditClause] = field(default_factory=list)


@command("ALTER GENERATOR/METAMODEL", "ALTER ANALYSIS SCHEMA")
def alter_generator(cursor: Cursor) -> Action:
    """`ALTER GENERATOR g [MODELS (0, 2-5)] change, ...`."""
    name, changes = cursor.name("generator"), _GeneratorChanges()
    models = ModelNumbers(None, name.start_pos)
    if cursor.accept(MODELS):
        with cursor.brackets() if cursor.sees_brackets() else nullcontext():
            models = read_model_numbers(cursor)
    for _ in cursor.separated():
        if cursor.accept("RENAME TO"):
            changes.new_name = cursor.name()
        elif override := read_override(cursor):
            changes.overrides.append(override)
        elif cursor.accept("DROP OVERRIDE FOR"):
            changes.overrides.append(cursor.name("variable"))
        elif cursor.accept("ENSURE"):
            # A variable may itself be named ROW or VARIABLE.
            edit = cursor.attempt(_read_row_move) or cursor.attempt(_read_announced_variables)
            changes.edits.append(edit or _read_variable_constraint(cursor))
        else:
            changes.edits.append(_read_concentration(cursor))
    return partial(_alter_generator, name, models, changes)


def _read_announced_variables(cursor: Cursor) -> _EditClause:
    cursor.expect("VARIABLE/VARIABLES")
    return _read_variable_constraint(cursor)


def _read_variable_constraint(cursor: Cursor) -> _EditClause:
    """Read `variables DEPENDENT/INDEPENDENT`, `variables IN VIEW OF a` or `variables IN SINGLETON VIEW`."""
    names = [] if accept_star(cursor) else read_one_or_list(cursor, lambda cursor: cursor.name("variable"))
    how = cursor.expect("DEPENDENT", "INDEPENDENT", "IN SINGLETON VIEW/CONTEXT", "IN VIEW/CONTEXT OF")
    host = cursor.name("variable") if how.endswith("OF") else None

    def resolve(statement: Statement, dataset: Dataset) -> Edit:
        variables = sorted({position_of(dataset.variables, name) for name in names} or range(len(dataset.variables)))
        if how == "INDEPENDENT":
            return EnsureIndependent(variables)
        if "SINGLETON" in how:
            return EnsureSingletonView(variables)
        return EnsureDependent(variables, position_of(dataset.variables, host) if host else None)

    return resolve


def _read_row_move(cursor: Cursor) -> _EditClause:
    """Read `ROWS rowids IN CLUSTER OF ROW n WITHIN VIEW OF a`, or `IN SINGLETON CLUSTER WITHIN ...`."""
    cursor.expect("ROW/ROWS")
    rows = [] if accept_star(cursor) else read_one_or_list(cursor, Cursor.number_token)
    is_alone = cursor.expect("IN SINGLETON CLUSTER", "IN CLUSTER OF ROW") == "IN SINGLETON CLUSTER"
    host_row = None if is_alone else cursor.number_token()
    cursor.expect("WITHIN VIEW/CONTEXT OF")
    variable = cursor.name("variable")

    def resolve(statement: Statement, dataset: Dataset) -> Edit:
        rowids = read_rowids(statement, rows, dataset) if rows else dataset.rowids
        anchor = int(read_rowids(statement, [host_row], dataset)[0]) if host_row else None
        return MoveRows(np.unique(rowids).tolist(), position_of(dataset.variables, variable), anchor)

    return resolve


def _read_concentration(cursor: Cursor) -> _EditClause:
    """Read `SET VIEW CONCENTRATION TO x` or `SET ROW CLUSTER CONCENTRATION WITHIN VIEW OF a TO x`."""
    variable = None
    if not cursor.accept("SET VIEW/CONTEXT CONCENTRATION [PARAMETER]"):
        cursor.expect("SET ROW CLUSTER CONCENTRATION [PARAMETER] WITHIN VIEW/CONTEXT OF")
        variable = cursor.name("variable")
    cursor.expect("TO")
    number = cursor.number_token()

    def resolve(statement: Statement, dataset: Dataset) -> Edit:
        value, (least, most) = nonnegative_number(statement, number), _CONCENTRATIONS
        if not least <= value <= most:
            raise Error(f"A concentration must be positive, between {least:g} and {most:g}.", number.start_pos)
        return SetConcentration(value, position_of(dataset.variables, variable) if variable else None)

    return resolve


def _alter_generator(token: Token, models: ModelNumbers, changes: _GeneratorChanges, statement: Statement) -> None:
    workspace, catalog = statement.workspace, statement.workspace.catalog
    generator = catalog.generator(*name_and_offset(token))
    if models.numbers and changes.overrides:
        raise Error("An override is for the whole generator, so it takes no MODELS.", models.offset)
    register_predictors(statement, changes.overrides)
    altered = with_overrides(statement, generator, changes.overrides)
    if changes.new_name:
        altered = _rename_generator(statement, altered, changes.new_name, has_models=bool(models.numbers))
    if not changes.edits:
        with located(token.start_pos):
            catalog.save_generator(altered)
        return
    if not has_views(generator):
        raise Error(
            f"Only CrossCat models have views, and {generator.name!r} is a {generator.family}.", token.start_pos
        )
    numbers = select_models(catalog, generator, *models)
    # Mistakes are caught before any model is fitted for the sake of the edit.
    for resolve in changes.edits:
        resolve(statement, workspace.datasets.for_training(generator))
    workspace.refitter.update_models(generator, numbers)
    with workspace.jobs.idle(generator), workspace.database.transaction():
        dataset, revision = workspace.datasets.for_training(generator), catalog.population_of(generator).revision
        edits = [resolve(statement, dataset) for resolve in changes.edits]
        editor = cast(Editor, family_of(generator).learner(dataset, generator.settings.options, workspace.seed))
        for number in numbers:
            if (previous := catalog.read_model(generator, number)) is None or UNFINISHED in previous:
                raise Error(
                    f"Model {number} was stopped before it was fitted, so it cannot be edited. ANALYZE it first.",
                    token.start_pos,
                )
            rng = np.random.default_rng(workspace.analyses.model_seed(generator, number))
            catalog.write_model(generator, revision, number, editor.edit(previous, edits, rng), 0)
        catalog.outdate_refinement(generator)
        if altered is not generator:
            catalog.save_generator(altered)


def _rename_generator(statement: Statement, generator: Generator, token: Token, has_models: bool) -> Generator:
    if has_models:
        raise Error("RENAME is for the whole generator, so it takes no MODELS.", token.start_pos)
    if generator.implicit:
        raise Error(f"Generator {generator.name!r} goes by its population's name. Rename that.", token.start_pos)
    if (rival := statement.workspace.catalog.find_generator(unquote(token))) and rival.id != generator.id:
        raise name_taken("generator", rival.name, token.start_pos)
    return generator._replace(name=unquote(token))
