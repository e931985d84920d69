"""ALTER GENERATOR."""

from typing import Any, cast

import numpy as np
from lark import Token

from bayesloom.engine.bql.commands.analysis import read_rowids
from bayesloom.engine.bql.commands.overrides import OVERRIDE_CHANGES, register_named, with_overrides
from bayesloom.engine.bql.commands.reading import amount, command, named, position_of
from bayesloom.engine.bql.parser import model_numbers
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import unquote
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


@command
def alter_generator(statement: Statement, token: Token, models: Any, *changes: Any) -> None:
    workspace, catalog = statement.workspace, statement.workspace.catalog
    generator = catalog.generator(*named(token))
    if models is not None and any(change.data in OVERRIDE_CHANGES for change in changes):
        raise Error("An override is for the whole generator, so it takes no MODELS.", models.meta.start_pos)
    register_named(statement, changes)
    altered = with_overrides(statement, generator, changes)
    for change in changes:
        if change.data == "rename":
            altered = _renamed(statement, altered, change.children[0], has_models=models is not None)
    if not (edits := [change for change in changes if change.data not in ("rename", *OVERRIDE_CHANGES)]):
        with located(token.start_pos):
            catalog.save_generator(altered)
        return
    if not has_views(generator):
        raise Error(
            f"Only CrossCat models have views, and {generator.name!r} is a {generator.family}.", token.start_pos
        )
    numbers = select_models(
        workspace.catalog, generator, model_numbers(models), models.meta.start_pos if models else token.start_pos
    )
    # Mistakes are caught before any model is fitted for the sake of the edit.
    _read_edits(statement, edits, workspace.datasets.for_training(generator))
    workspace.refitter.update_models(generator, numbers)
    with workspace.jobs.idle(generator), workspace.database.transaction():
        dataset, revision = workspace.datasets.for_training(generator), catalog.population_of(generator).revision
        read = _read_edits(statement, edits, dataset)
        editor = cast(Editor, family_of(generator).learner(dataset, generator.settings.options, workspace.seed))
        for number in numbers:
            if (previous := catalog.read_model(generator, number)) is None or UNFINISHED in previous:
                raise Error(
                    f"Model {number} was stopped before it was fitted, so it cannot be edited. ANALYZE it first.",
                    token.start_pos,
                )
            rng = np.random.default_rng(workspace.analyses.model_seed(generator, number))
            catalog.write_model(generator, revision, number, editor.edit(previous, read, rng), 0)
        catalog.outdate_refinement(generator)
        if altered is not generator:
            catalog.save_generator(altered)


def _renamed(statement: Statement, generator: Generator, token: Token, has_models: bool) -> Generator:
    if has_models:
        raise Error("RENAME is for the whole generator, so it takes no MODELS.", token.start_pos)
    if generator.implicit:
        raise Error(f"Generator {generator.name!r} goes by its population's name. Rename that.", token.start_pos)
    if (rival := statement.workspace.catalog.find_generator(unquote(token))) and rival.id != generator.id:
        raise name_taken("generator", rival.name, token.start_pos)
    return generator._replace(name=unquote(token))


def _read_edit(statement: Statement, dataset: Dataset, change: Any) -> Edit:
    if change.data == "ensure_variables":
        return _read_ensure(dataset, *change.children)
    if change.data == "ensure_rows":
        return _read_move(statement, dataset, *change.children)
    return _read_concentration(statement, dataset, *change.children)


def _read_edits(statement: Statement, changes: list[Any], dataset: Dataset) -> list[Edit]:
    return [_read_edit(statement, dataset, change) for change in changes]


def _read_ensure(dataset: Dataset, listed: Any, how: Any) -> Edit:
    positions = {position_of(dataset.variables, token) for token in listed.children}
    variables = sorted(positions or range(len(dataset.variables)))
    if how.data == "independent":
        return EnsureIndependent(variables)
    if how.data == "singleton_view":
        return EnsureSingletonView(variables)
    return EnsureDependent(variables, position_of(dataset.variables, how.children[0]) if how.children else None)


def _read_move(statement: Statement, dataset: Dataset, rows: Any, cluster: Any, variable: Token) -> Edit:
    rowids = read_rowids(statement, rows.children, dataset) if rows.children else dataset.rowids
    anchor = int(read_rowids(statement, cluster.children, dataset)[0]) if cluster.children else None
    return MoveRows(np.unique(rowids).tolist(), position_of(dataset.variables, variable), anchor)


def _read_concentration(statement: Statement, dataset: Dataset, *tokens: Token) -> Edit:
    value, (least, most) = amount(statement, tokens[-1]), _CONCENTRATIONS
    if not least <= value <= most:
        raise Error(f"A concentration must be positive, between {least:g} and {most:g}.", tokens[-1].start_pos)
    return SetConcentration(value, position_of(dataset.variables, tokens[0]) if tokens[1:] else None)
