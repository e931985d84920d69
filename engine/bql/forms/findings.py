"""LIST forms for what a table implies: its drivers, effects, segments, clusters, suspects and main findings."""

import numpy as np
import pandas as pd

from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.expressions.findings import read_context, read_segment_count
from bayesloom.engine.bql.forms.estimate import open_other_rows
from bayesloom.engine.bql.forms.reports import as_report, as_text, read_request
from bayesloom.engine.bql.items import Items
from bayesloom.engine.bql.model_numbers import MODELS
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.query_reader import QueryReader
from bayesloom.engine.bql.scope import QueryScope
from bayesloom.engine.bql.sources.lists import constant_row
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import located
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.findings.descriptions import describe_clusters
from bayesloom.engine.inference.findings.effects import effects
from bayesloom.engine.inference.findings.overview import TOPICS
from bayesloom.engine.inference.findings.suspects import read_other_rows
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.store.tables import ROWID


def _read_population(compiler: Compiler, cursor: Cursor) -> QueryReader:
    """Read `OF population [models]`, and give a reader for the rest."""
    cursor.expect("OF")
    population = QueryPopulation.read(compiler, cursor)
    if not cursor.sees("USING") or cursor.sees(f"USING {MODELS}"):
        population.read_models(cursor)
    return QueryReader(QueryScope(constant_row(population)), cursor.rest(), cursor.offset)


@form("LIST DRIVERS", then="OF <column>")
def list_drivers(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST DRIVERS OF a BY population`."""
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    population, offset, target = reader.population, reader.offset, reader.variable()
    reader.finish("BY")
    with located(offset):
        return as_report(population, population.survey.drivers(target), cursor.rest())


@form("LIST EFFECTS", then="OF <column>")
def list_effects(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST EFFECTS OF variables ON a BY population`."""
    reader = read_request(compiler, cursor)
    reader.expect("OF")
    population, offset, drivers = reader.population, reader.offset, reader.variables()
    reader.expect("ON")
    target = reader.variable()
    reader.finish("BY")
    with located(offset):
        table = effects(population.ensemble, population.dataset, target, drivers, population.repeatable_rng())
    return as_report(population, table, cursor.rest())


@form("LIST SEGMENTS", then="OF <population>")
def list_segments(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST SEGMENTS OF population [IN THE CONTEXT OF variables] [USING n SEGMENTS]`."""
    reader = _read_population(compiler, cursor)
    population, chosen, n_segments = reader.population, read_context(reader), read_segment_count(reader)
    with located(population.offset):
        table = population.survey.segmentation(chosen).summary(n_segments)
    return as_report(population, table, reader.rest())


@form("LIST CLUSTERS", then="OF <population>")
def list_clusters(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST CLUSTERS OF population IN THE CONTEXT OF a`."""
    reader = _read_population(compiler, cursor)
    reader.expect("IN THE CONTEXT OF")
    population, context = reader.population, reader.variable()
    with located(population.offset):
        table = describe_clusters(population.unrefined, population.dataset, context)
    return as_report(population, table, reader.rest())


@form("LIST SUSPECTS", then="OF <population>")
def list_suspects(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST SUSPECTS OF population [ON rows]`."""
    reader = _read_population(compiler, cursor)
    population, other = reader.population, None
    if reader.accept("ON"):
        other = _with_new_labels(open_other_rows(population, reader.group() if reader.sees("(") else reader.name()))
    with located(population.offset):
        table = (survey := population.survey).suspects(population.rules, other).table
    names = np.array([variable.name for variable in population.variables], object)
    table = table.assign(
        row=(other or survey.dataset).rowids[table["row"]].astype(np.int64),
        column=pd.array(names[table["column"]], "string"),
        value=as_text(table["value"]),
        expected=as_text(table["expected"]),
    )
    return as_report(population, table, reader.rest())


def _with_new_labels(rows: RowSource) -> Dataset:
    """Encode rows with their unknown labels kept, since a misspelling is known by its letters."""
    variables, table = (
        rows.population.variables,
        rows.population.compiler.fetch(["SELECT * FROM", *(rows.all_entries() or [])]),
    )
    places = {name.lower(): place for place, name in enumerate(table.column_names)}
    columns = {j: as_series(table.column(places[variable.name.lower()])) for j, variable in enumerate(variables)}
    return read_other_rows(variables, columns, table[ROWID].to_numpy())


@form("LIST FINDINGS", then="OF <population>", clauses=["ABOUT"])
def list_findings(compiler: Compiler, cursor: Cursor) -> Items:
    """`LIST FINDINGS OF population [ABOUT topic, ...]`."""
    reader = _read_population(compiler, cursor)
    population, topics = reader.population, list[str]()
    while reader.accept("," if topics else "ABOUT"):
        topics.append(unquote(reader.name("topic")).lower())
    has_generator = bool(population.workspace.catalog.generators(population.record))
    topics = topics or [topic for topic in TOPICS if has_generator or topic != "trust"]
    with located(population.offset):
        table = population.survey.overview(topics, population.rules, lambda: population.ensemble)
    return as_report(population, table, reader.rest())
