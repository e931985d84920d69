"""Queries whose result has a shape of its own: EXPLAIN PREDICTION, COMPARE GENERATORS, CHECK and LIST."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.forms.estimate import open_other_rows
from bayesloom.engine.bql.items import Items, SelectColumn
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.scope import QueryScope
from bayesloom.engine.bql.selection import Selection, matching_rowids
from bayesloom.engine.bql.sources.base import QueryContext, as_arrow
from bayesloom.engine.bql.sources.lists import ListSource, constant_row
from bayesloom.engine.bql.sources.rows import table_rows
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.families import family_of, listing
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.notes import Caution
from bayesloom.engine.overrides.ensemble import with_overrides
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules import report
from bayesloom.engine.rules.ensemble import with_rules
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.running.progress import steps
from bayesloom.engine.workspace.selection import select_generators


def read_request(compiler: Compiler, cursor: Cursor) -> QueryReader:
    """A reader for what comes before `BY population`, which must be known first."""
    request, end = cursor.until({"BY", "WITHIN"}), cursor.offset
    cursor.expect("BY", "WITHIN")
    population = QueryPopulation.read(compiler, cursor).read_models(cursor)
    return QueryReader(QueryScope(constant_row(population)), request, end)


def as_report(population: QueryPopulation, table: pd.DataFrame, tail: Items) -> Items:
    """A SELECT of a DataFrame, under the WHERE and other clauses in `tail`."""
    scope = QueryScope(
        ListSource(population, QueryContext.CONSTANT, {str(name): as_arrow(values) for name, values in table.items()})
    )
    return Selection(scope, [SelectColumn([Token("SYMBOL", "*", population.offset)])], tail).compile()


def as_text(values: "pd.Series[Any]") -> Any:
    """Values as text, which is the only way for those of several variables to share a column."""
    return pd.array([None if pd.isna(value) else str(value) for value in values], "string")


@form("EXPLAIN PREDICTION", then="OF <column>")
def explain_prediction(compiler: Compiler, cursor: Cursor) -> Items:
    """`EXPLAIN PREDICTION OF a FOR (condition) BY population`."""
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    population, offset, target = reader.population, reader.offset, reader.variable()
    reader.expect("FOR")
    rowid = matching_rowids(population, reader.group())[:1]
    reader.finish("BY")
    [row] = as_rows(table_rows(population).cells(rowid, range(len(population.variables))), len(population.variables))
    with located(offset):
        table = explain(population.ensemble, population.variables, row, target, population.repeatable_rng())
    table["value"] = as_text(table["value"])
    return as_report(population, table.astype({"prediction_without": "string"}), cursor.rest())


@form("COMPARE GENERATORS", then="FOR/<generator>")
def compare_generators(compiler: Compiler, cursor: Cursor) -> Items:
    """`COMPARE GENERATORS [g, ...] FOR population [ON rows]`."""
    workspace, names = compiler.execution.workspace, list[Token]()
    if not cursor.accept("FOR"):
        names = cursor.names("generator")
        cursor.expect("FOR")
    population = QueryPopulation.read(compiler, cursor)
    generators = [workspace.catalog.generator(unquote(name), name.start_pos) for name in names]
    generators = generators or workspace.catalog.generators(population.record)
    with located(population.offset):
        for generator in generators or select_generators(workspace.catalog, population.record):
            select_generators(workspace.catalog, population.record, generator)
    other = (
        open_other_rows(population, cursor.group() if cursor.sees("(") else cursor.name())
        if cursor.accept("ON")
        else None
    )

    scores: list[Floats] = []
    for generator in steps(generators):
        with located(population.offset):
            if other is None:
                n_models = len(workspace.catalog.models(generator)) or 1
                data, options = workspace.datasets.for_training(generator), generator.settings.options
                training, tested = comparison.hold_out(data, population.dataset, population.repeatable_rng())
                family = family_of(generator)
                fitted = family.load(
                    *comparison.fit(family, training, options, n_models, workspace.seed, workspace.n_threads)
                )
                fitted = with_overrides(fitted, workspace.overrides.of(generator, training), population.rules)
                fitted = with_rules(fitted, population.rules, population.variables)
                cells = table_rows(population).cells(tested, range(len(population.variables)))
            else:
                fitted = workspace.ensembles.of(population.record, generator, None)
                cells = other.cells(other.rowids, range(len(population.variables)))
        try:
            scores.append(comparison.score(fitted, cells))
        except Error as error:
            workspace.notify(Caution(f"Generator {generator.name!r} has no score. {error.message}"))
            scores.append(np.empty(0))
    table = comparison.rank(scores)
    table.insert(0, "generator", [generator.name for generator in generators])
    table.insert(1, "family", [generator.family for generator in generators])
    return as_report(population, table.sort_values("log_density", ascending=False, kind="stable"), cursor.rest())


@form("CHECK MODELS", then="OF <population>")
def check_models(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("OF")
    population = QueryPopulation.read(compiler, cursor).read_models(cursor)
    with located(population.offset):
        table = check(population.ensemble, population.dataset, population.repeatable_rng())
    return as_report(population, table, cursor.rest())


@form("LIST RULES", then="OF <population>")
def list_rules(compiler: Compiler, cursor: Cursor) -> Items:
    return _list_about_rules(compiler, cursor, report.list_rules)


@form("LIST EXCEPTIONS", then="OF <population>")
def list_exceptions(compiler: Compiler, cursor: Cursor) -> Items:
    return _list_about_rules(compiler, cursor, report.list_exceptions)


def _list_about_rules(
    compiler: Compiler, cursor: Cursor, tabulate: Callable[[list[Rule], Dataset], pd.DataFrame]
) -> Items:
    cursor.expect("OF")
    population = QueryPopulation.read(compiler, cursor)
    return as_report(population, tabulate(population.rules, population.dataset), cursor.rest())


@form("LIST EDGES", then="OF <population>")
def list_edges(compiler: Compiler, cursor: Cursor) -> Items:
    return _list_model_parts(compiler, cursor, "edges")


@form("LIST STATES", then="OF <population>")
def list_states(compiler: Compiler, cursor: Cursor) -> Items:
    return _list_model_parts(compiler, cursor, "states")


def _list_model_parts(compiler: Compiler, cursor: Cursor, name: str) -> Items:
    cursor.expect("OF")
    population = QueryPopulation.read(compiler, cursor).read_models(cursor)
    with located(population.offset):
        table = listing(
            select_generators(population.workspace.catalog, population.record, population.generator)[0],
            name,
            lambda: population.unrefined,
        )
    return as_report(population, table, cursor.rest())
