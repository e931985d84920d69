"""Expressions that the table answers by itself, whichever generators it has."""

from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.expressions.rows import require_own_rows
from bayesloom.engine.bql.expressions.variables import Operands
from bayesloom.engine.bql.given import Given
from bayesloom.engine.bql.reader import Reader, expression
from bayesloom.engine.bql.scope import Batch, Evaluate
from bayesloom.engine.bql.selection import matching_rowids
from bayesloom.engine.bql.sources.base import Context
from bayesloom.engine.bql.sources.rows import Rows
from bayesloom.engine.inference.findings.matching import matches
from bayesloom.engine.inference.findings.segments import MOST_SEGMENTS
from bayesloom.engine.inference.findings.space import distances


def read_context(reader: Reader) -> list[int]:
    """Read `[IN THE CONTEXT OF variables]`. The default is all."""
    chosen = reader.variables() if reader.accept("IN THE CONTEXT OF") else None
    return chosen or list(range(len(reader.subject.variables)))


def read_segment_count(reader: Reader) -> int | None:
    """Read `[USING n SEGMENTS]`."""
    if not reader.accept("USING"):
        return None
    n_segments = reader.count("The number of segments", 1, MOST_SEGMENTS)
    reader.expect("SEGMENTS/SEGMENT")
    return n_segments


@expression("STRENGTH", "SHARED ROWS")
def strength(reader: Reader) -> Evaluate:
    operands, subject, is_count = Operands.read(reader), reader.subject, reader.opening != "STRENGTH"
    key = ("strength", repr(operands))

    def evaluate(batch: Batch) -> "Floats | pd.Series[Any]":
        found = batch.shared(key, lambda: subject.survey.strength(*operands.pairs(batch)))
        return pd.Series(found.n_rows) if is_count else found.strength

    return evaluate


@expression("DIRECT STRENGTH")
def direct_strength(reader: Reader) -> Evaluate:
    operands, subject = Operands.read(reader), reader.subject
    return lambda batch: subject.survey.direct_strength(*operands.pairs(batch))


@expression("SEGMENT NUMBER", clauses=["SEGMENT/SEGMENTS"])
def segment_number(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    chosen, n_segments, subject = read_context(reader), read_segment_count(reader), reader.subject

    def evaluate(batch: Batch) -> "pd.Series[Any]":
        survey, segmentation = subject.survey, subject.survey.segmentation(chosen)
        if isinstance(batch.source, Rows) and batch.source.is_own:
            segments = segmentation.segments(n_segments)[np.searchsorted(survey.dataset.rowids, batch.keys)]
        else:
            segments = segmentation.segments(n_segments, batch.cells(chosen).__getitem__)
        return pd.Series(segments, dtype="Int64")

    return evaluate


@expression("ODDNESS")
def oddness(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    require_own_rows(reader)
    subject = reader.subject
    chosen = (reader.variables() if reader.accept("OF") else None) or list(range(len(subject.variables)))

    def evaluate(batch: Batch) -> Floats:
        survey = subject.survey
        places = np.searchsorted(survey.dataset.rowids, batch.keys)
        cells = survey.suspects(subject.rules).oddness[places[:, None], chosen]
        return np.where(np.isnan(cells).all(1), np.nan, np.nansum(cells, 1, np.float64))

    return evaluate


@expression("ROW DISTANCE")
def row_distance(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    reader.expect("TO")
    subject = reader.subject
    rowid, chosen = matching_rowids(subject, reader.group())[:1], read_context(reader)

    def evaluate(batch: Batch) -> Floats:
        return distances(subject.dataset, chosen, batch.cells(chosen), int(rowid[0]))

    return evaluate


@expression("ROW MATCHES")
def row_matches(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    given, subject = Given(reader.subject), reader.subject
    given.add(reader, reader.group())
    given.require_values(reader.start)

    def evaluate(batch: Batch) -> "pd.Series[Any]":
        is_match = np.zeros(len(batch.keys), bool)
        for places, cells, event, _ in given.cases(batch, given.cells(batch, ())):
            rows = {j: column[places] for j, column in batch.cells([*cells, *event]).items()}
            is_match[places] = matches(subject.dataset, rows, cells, event)
        return pd.Series(is_match)

    return evaluate
