"""LIST forms for what a table implies: its drivers, effects, segments, clusters, suspects and main findings."""

import numpy as np
import pandas as pd

from bayesloom.engine.bql.expressions.findings import read_context, read_segment_count
from bayesloom.engine.bql.forms.estimate import read_other
from bayesloom.engine.bql.forms.reports import as_report, as_text, read_request
from bayesloom.engine.bql.model_numbers import MODELS
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.reader import Reader
from bayesloom.engine.bql.scope import Scope
from bayesloom.engine.bql.sources.listed import constants
from bayesloom.engine.bql.sources.rows import Rows
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Items
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import located
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.findings.effects import effects
from bayesloom.engine.inference.findings.overview import TOPICS
from bayesloom.engine.inference.findings.suspects import read_other_rows
from bayesloom.engine.inference.findings.traits import describe_clusters
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.store.tables import ROWID


def _read_subject(compiler: Compiler, cursor: Cursor) -> Reader:
    """Read `OF population [models]`, and give a reader for the rest."""
    cursor.expect("OF")
    subject = Subject.read(compiler, cursor)
    if not cursor.sees("USING") or cursor.sees(f"USING {MODELS}"):
        subject.read_models(cursor)
    return Reader(Scope(constants(subject)), cursor.rest(), cursor.offset)


@form("LIST DRIVERS", then="OF <column>")
def list_drivers(compiler: Compiler, cursor: Cursor) -> Items:
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    subject, offset, target = reader.subject, reader.offset, reader.variable()
    reader.finish("BY")
    with located(offset):
        return as_report(subject, subject.survey.drivers(target), cursor.rest())


@form("LIST EFFECTS", then="OF <column>")
def list_effects(compiler: Compiler, cursor: Cursor) -> Items:
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    subject, offset, drivers = reader.subject, reader.offset, reader.variables()
    reader.expect("ON")
    target = reader.variable()
    reader.finish("BY")
    with located(offset):
        table = effects(subject.ensemble, subject.dataset, target, drivers, subject.steady_rng())
    return as_report(subject, table, cursor.rest())


@form("LIST SEGMENTS", then="OF <population>")
def list_segments(compiler: Compiler, cursor: Cursor) -> Items:
    reader = _read_subject(compiler, cursor)
    subject, chosen, n_segments = reader.subject, read_context(reader), read_segment_count(reader)
    with located(subject.offset):
        table = subject.survey.segmentation(chosen).summary(n_segments)
    return as_report(subject, table, reader.rest())


@form("LIST CLUSTERS", then="OF <population>")
def list_clusters(compiler: Compiler, cursor: Cursor) -> Items:
    reader = _read_subject(compiler, cursor)
    reader.expect("IN THE CONTEXT OF")
    subject, context = reader.subject, reader.variable()
    with located(subject.offset):
        table = describe_clusters(subject.plain, subject.dataset, context)
    return as_report(subject, table, reader.rest())


@form("LIST SUSPECTS", then="OF <population>")
def list_suspects(compiler: Compiler, cursor: Cursor) -> Items:
    reader = _read_subject(compiler, cursor)
    subject, other = reader.subject, None
    if reader.accept("ON"):
        other = _with_new_labels(read_other(subject, reader.group() if reader.sees("(") else reader.name()))
    with located(subject.offset):
        table = (survey := subject.survey).suspects(subject.rules, other).table
    names = np.array([variable.name for variable in subject.variables], object)
    table = table.assign(
        row=(other or survey.dataset).rowids[table["row"]].astype(np.int64),
        column=pd.array(names[table["column"]], "string"),
        value=as_text(table["value"]),
        expected=as_text(table["expected"]),
    )
    return as_report(subject, table, reader.rest())


def _with_new_labels(rows: Rows) -> Dataset:
    """A misspelling is known by its letters, which the rows' own encoding would lose."""
    variables, table = rows.subject.variables, rows.subject.compiler.fetch(["SELECT * FROM", *(rows.whole() or [])])
    places = {name.lower(): place for place, name in enumerate(table.column_names)}
    columns = {j: as_series(table.column(places[variable.name.lower()])) for j, variable in enumerate(variables)}
    return read_other_rows(variables, columns, table[ROWID].to_numpy())


@form("LIST FINDINGS", then="OF <population>", clauses=["ABOUT"])
def list_findings(compiler: Compiler, cursor: Cursor) -> Items:
    reader = _read_subject(compiler, cursor)
    subject, topics = reader.subject, list[str]()
    while reader.accept("," if topics else "ABOUT"):
        topics.append(unquote(reader.name("topic")).lower())
    has_generator = bool(subject.workspace.catalog.generators(subject.population))
    topics = topics or [topic for topic in TOPICS if has_generator or topic != "trust"]
    with located(subject.offset):
        table = subject.survey.overview(topics, subject.rules, lambda: subject.ensemble)
    return as_report(subject, table, reader.rest())
