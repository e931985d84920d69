"""Expressions that the table answers by itself, whichever generators it has."""

from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.expressions.rows import require_own_rows
from bayesloom.engine.bql.expressions.variables import VariableOperands
from bayesloom.engine.bql.given_clause import GivenClause
from bayesloom.engine.bql.query_reader import QueryReader, expression
from bayesloom.engine.bql.scope import EntryBatch, Evaluate
from bayesloom.engine.bql.selection import matching_rowids
from bayesloom.engine.bql.sources.base import QueryContext
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.inference.findings.embedding import distances
from bayesloom.engine.inference.findings.matching import matches
from bayesloom.engine.inference.findings.segments import MOST_SEGMENTS


def read_context(reader: QueryReader) -> list[int]:
    """Read `[IN THE CONTEXT OF variables]`. The default is all."""
    chosen = reader.variables() if reader.accept("IN THE CONTEXT OF") else None
    return chosen or list(range(len(reader.population.variables)))


def read_segment_count(reader: QueryReader) -> int | None:
    """Read `[USING n SEGMENTS]`."""
    if not reader.accept("USING"):
        return None
    n_segments = reader.count("The number of segments", 1, MOST_SEGMENTS)
    reader.expect("SEGMENTS/SEGMENT")
    return n_segments


@expression("STRENGTH", "SHARED ROWS")
def strength(reader: QueryReader) -> Evaluate:
    """`STRENGTH [OF a] [WITH b]`, or SHARED ROWS, which counts the rows that it rests on."""
    operands, population, is_count = VariableOperands.read(reader), reader.population, reader.opening != "STRENGTH"
    key = ("strength", repr(operands))

    def evaluate(batch: EntryBatch) -> "Floats | pd.Series[Any]":
        found = batch.compute_once(key, lambda: population.survey.strength(*operands.pairs(batch)))
        return pd.Series(found.n_rows) if is_count else found.strength

    return evaluate


@expression("DIRECT STRENGTH")
def direct_strength(reader: QueryReader) -> Evaluate:
    """`DIRECT STRENGTH [OF a] [WITH b]`."""
    operands, population = VariableOperands.read(reader), reader.population
    return lambda batch: population.survey.direct_strength(*operands.pairs(batch))


@expression("SEGMENT NUMBER", clauses=["SEGMENT/SEGMENTS"])
def segment_number(reader: QueryReader) -> Evaluate:
    """`SEGMENT NUMBER [IN THE CONTEXT OF variables] [USING n SEGMENTS]`."""
    reader.require_context(QueryContext.ROW)
    chosen, n_segments, population = read_context(reader), read_segment_count(reader), reader.population

    def evaluate(batch: EntryBatch) -> "pd.Series[Any]":
        survey, segmentation = population.survey, population.survey.segmentation(chosen)
        if isinstance(batch.source, RowSource) and batch.source.is_own:
            segments = segmentation.segments(n_segments)[np.searchsorted(survey.dataset.rowids, batch.keys)]
        else:
            segments = segmentation.segments(n_segments, batch.cells(chosen).__getitem__)
        return pd.Series(segments, dtype="Int64")

    return evaluate


@expression("ODDNESS")
def oddness(reader: QueryReader) -> Evaluate:
    """`ODDNESS [OF variables]`: the sum over a row's cells."""
    reader.require_context(QueryContext.ROW)
    require_own_rows(reader)
    population = reader.population
    chosen = (reader.variables() if reader.accept("OF") else None) or list(range(len(population.variables)))

    def evaluate(batch: EntryBatch) -> Floats:
        survey = population.survey
        places = np.searchsorted(survey.dataset.rowids, batch.keys)
        cells = survey.suspects(population.rules).oddness[places[:, None], chosen]
        return np.where(np.isnan(cells).all(1), np.nan, np.nansum(cells, 1, np.float64))

    return evaluate


@expression("ROW DISTANCE")
def row_distance(reader: QueryReader) -> Evaluate:
    """`ROW DISTANCE TO (condition) [IN THE CONTEXT OF variables]`."""
    reader.require_context(QueryContext.ROW)
    reader.expect("TO")
    population = reader.population
    rowid, chosen = matching_rowids(population, reader.group())[:1], read_context(reader)

    def evaluate(batch: EntryBatch) -> Floats:
        return distances(population.dataset, chosen, batch.cells(chosen), int(rowid[0]))

    return evaluate


@expression("ROW MATCHES")
def row_matches(reader: QueryReader) -> Evaluate:
    """`ROW MATCHES (conditions)`."""
    reader.require_context(QueryContext.ROW)
    given, population = GivenClause(reader.population), reader.population
    given.add(reader, reader.group())
    given.require_values(reader.start)

    def evaluate(batch: EntryBatch) -> "pd.Series[Any]":
        is_match = np.zeros(len(batch.keys), bool)
        for places, cells, event, _ in given.group_entries(batch, given.cells(batch, ())):
            rows = {j: column[places] for j, column in batch.cells([*cells, *event]).items()}
            is_match[places] = matches(population.dataset, rows, cells, event)
        return pd.Series(is_match)

    return evaluate
