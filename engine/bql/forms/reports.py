"""Queries whose result has a shape of its own: EXPLAIN PREDICTION, COMPARE GENERATORS, CHECK and LIST."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.forms.estimate import read_other
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.reader import Reader
from bayesloom.engine.bql.scope import Scope
from bayesloom.engine.bql.selection import Selection, matching_rowids
from bayesloom.engine.bql.sources.base import Context, as_arrow
from bayesloom.engine.bql.sources.listed import Listed, constants
from bayesloom.engine.bql.sources.rows import table_rows
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Column, Items
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.families import family_of, listing
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.notes import Caution
from bayesloom.engine.overrides.ensemble import overriding
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules import report
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.running.progress import steps
from bayesloom.engine.workspace.selection import select_generators


def read_request(compiler: Compiler, cursor: Cursor) -> Reader:
    """A reader for what comes before `BY population`, which must be known first."""
    request, end = cursor.until({"BY", "WITHIN"}), cursor.offset
    cursor.expect("BY", "WITHIN")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    return Reader(Scope(constants(subject)), request, end)


def as_report(subject: Subject, table: pd.DataFrame, tail: Items) -> Items:
    scope = Scope(Listed(subject, Context.CONSTANT, {str(name): as_arrow(values) for name, values in table.items()}))
    return Selection(scope, [Column([Token("SYMBOL", "*", subject.offset)])], tail).compile()


def as_text(values: "pd.Series[Any]") -> Any:
    """Variables differ in type, so their values can share a column only as text."""
    return pd.array([None if pd.isna(value) else str(value) for value in values], "string")


@form("EXPLAIN PREDICTION", then="OF <column>")
def explain_prediction(compiler: Compiler, cursor: Cursor) -> Items:
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    subject, offset, target = reader.subject, reader.offset, reader.variable()
    reader.expect("FOR")
    rowid = matching_rowids(subject, reader.group())[:1]
    reader.finish("BY")
    [row] = as_rows(table_rows(subject).cells(rowid, range(len(subject.variables))), len(subject.variables))
    with located(offset):
        table = explain(subject.ensemble, subject.variables, row, target, subject.steady_rng())
    table["value"] = as_text(table["value"])
    return as_report(subject, table.astype({"prediction_without": "string"}), cursor.rest())


@form("COMPARE GENERATORS", then="FOR/<generator>")
def compare_generators(compiler: Compiler, cursor: Cursor) -> Items:
    workspace, names = compiler.execution.workspace, list[Token]()
    if not cursor.accept("FOR"):
        names = cursor.names("generator")
        cursor.expect("FOR")
    subject = Subject.read(compiler, cursor)
    generators = [workspace.catalog.generator(unquote(name), name.start_pos) for name in names]
    generators = generators or workspace.catalog.generators(subject.population)
    with located(subject.offset):
        for generator in generators or select_generators(workspace.catalog, subject.population):
            select_generators(workspace.catalog, subject.population, generator)
    other = read_other(subject, cursor.group() if cursor.sees("(") else cursor.name()) if cursor.accept("ON") else None

    scores: list[Floats] = []
    for generator in steps(generators):
        with located(subject.offset):
            if other is None:
                n_models = len(workspace.catalog.models(generator)) or 1
                data, options = workspace.datasets.for_training(generator), generator.settings.options
                training, tested = comparison.hold_out(data, subject.dataset, subject.steady_rng())
                family = family_of(generator)
                fitted = family.load(
                    *comparison.fit(family, training, options, n_models, workspace.seed, workspace.n_threads)
                )
                fitted = overriding(fitted, workspace.overrides.of(generator, training), subject.rules)
                fitted = keeping(fitted, subject.rules, subject.variables)
                cells = table_rows(subject).cells(tested, range(len(subject.variables)))
            else:
                fitted = workspace.ensembles.of(subject.population, generator, None)
                cells = other.cells(other.rowids, range(len(subject.variables)))
        try:
            scores.append(comparison.score(fitted, cells))
        except Error as error:
            workspace.notify(Caution(f"Generator {generator.name!r} has no score. {error.message}"))
            scores.append(np.empty(0))
    table = comparison.rank(scores)
    table.insert(0, "generator", [generator.name for generator in generators])
    table.insert(1, "family", [generator.family for generator in generators])
    return as_report(subject, table.sort_values("log_density", ascending=False, kind="stable"), cursor.rest())


@form("CHECK MODELS", then="OF <population>")
def check_models(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("OF")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    with located(subject.offset):
        table = check(subject.ensemble, subject.dataset, subject.steady_rng())
    return as_report(subject, table, cursor.rest())


@form("LIST RULES", then="OF <population>")
def list_rules(compiler: Compiler, cursor: Cursor) -> Items:
    return _about_rules(compiler, cursor, report.list_rules)


@form("LIST EXCEPTIONS", then="OF <population>")
def list_exceptions(compiler: Compiler, cursor: Cursor) -> Items:
    return _about_rules(compiler, cursor, report.list_exceptions)


def _about_rules(compiler: Compiler, cursor: Cursor, tabulate: Callable[[list[Rule], Dataset], pd.DataFrame]) -> Items:
    cursor.expect("OF")
    subject = Subject.read(compiler, cursor)
    return as_report(subject, tabulate(subject.rules, subject.dataset), cursor.rest())


@form("LIST EDGES", then="OF <population>")
def list_edges(compiler: Compiler, cursor: Cursor) -> Items:
    return _list(compiler, cursor, "edges")


@form("LIST STATES", then="OF <population>")
def list_states(compiler: Compiler, cursor: Cursor) -> Items:
    return _list(compiler, cursor, "states")


def _list(compiler: Compiler, cursor: Cursor, name: str) -> Items:
    cursor.expect("OF")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    with located(subject.offset):
        table = listing(
            select_generators(subject.workspace.catalog, subject.population, subject.generator)[0],
            name,
            lambda: subject.plain,
        )
    return as_report(subject, table, cursor.rest())
