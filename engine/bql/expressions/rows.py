"""Expressions about rows: which of them belong together."""

from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.expressions.densities import read_values
from bayesloom.engine.bql.given import Given
from bayesloom.engine.bql.reader import Reader, expression
from bayesloom.engine.bql.scope import Batch, Evaluate
from bayesloom.engine.bql.selection import matching_rowids
from bayesloom.engine.bql.sources.base import Context
from bayesloom.engine.bql.sources.rows import Rows
from bayesloom.engine.errors import Error
from bayesloom.engine.inference import similarity as inference
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.consensus import consensus_clusters


def _first_row(reader: Reader, word: str) -> Ints | None:
    """Read `[word (condition)]`."""
    return matching_rowids(reader.subject, reader.group())[:1] if reader.accept(word) else None


def _context(reader: Reader) -> int:
    reader.expect("IN THE CONTEXT OF")
    if (variables := reader.variables()) is None or len(variables) > 1:
        raise Error(f"{reader.opening} takes one variable as its context.", reader.start)
    return variables[0]


def require_own_rows(reader: Reader) -> None:
    if isinstance(source := reader.scope.source, Rows) and not source.is_own:
        raise Error(f"{reader.opening} needs rows that the models were fitted to, and these are others.", reader.start)


@expression("SIMILARITY")
def similarity(reader: Reader) -> Evaluate:
    reader.require(Context.CONSTANT, Context.ROW, Context.ROW_PAIR)
    first, second = _first_row(reader, "OF"), _first_row(reader, "TO")
    if reader.context is Context.ROW_PAIR and (first is not None or second is not None):
        raise reader.misplaced("without OF or TO")
    if reader.context is Context.ROW and second is None:
        raise reader.misplaced("TO (condition)")
    if reader.context is Context.CONSTANT and (first is None or second is None):
        raise reader.misplaced("OF (condition) TO (condition)")
    if first is None:
        require_own_rows(reader)
    is_everywhere = reader.skip("IN THE CONTEXT OF *") or not reader.sees("IN THE")
    context = None if is_everywhere else _context(reader)

    def evaluate(batch: Batch) -> Floats:
        left, right = batch.keys.T if second is None else (batch.keys if first is None else first, second)
        return inference.similarity(batch.plain, reader.subject.dataset, left, right, context)

    return evaluate


@expression("PREDICTIVE RELEVANCE", clauses=["TO/AND EXISTING ROWS", "TO/AND HYPOTHETICAL ROWS WITH VALUES"])
def predictive_relevance(reader: Reader) -> Evaluate:
    reader.require(Context.CONSTANT, Context.ROW)
    subject, row = reader.subject, _first_row(reader, "OF")
    if (row is None) != (reader.context is Context.ROW):
        raise reader.misplaced("TO rows" if row is not None else "OF (condition) TO rows")
    if row is None:
        require_own_rows(reader)
    reader.expect("TO")
    existing, hypothetical = np.empty(0, np.int64), list[Given]()
    while True:
        if reader.expect("EXISTING ROWS", "HYPOTHETICAL ROWS WITH VALUES") == "EXISTING ROWS":
            existing = np.union1d(existing, matching_rowids(subject, reader.group()))
        else:
            for part in reader.parts(reader.group()):
                hypothetical.append(Given(subject, read_values(part, part.group())))
                part.finish(",", ")")
        if not reader.accept("AND"):
            break
    for argument in (argument for given in hypothetical for argument in given.values.values() if argument.items):
        raise Error("A hypothetical row's values cannot come from the current row.", argument.offset)
    context, n_variables = _context(reader), len(subject.variables)

    def evaluate(batch: Batch) -> Floats:
        imagined = np.array([as_rows(given.cells(batch, ()), n_variables)[0] for given in hypothetical])
        rowids = batch.keys if row is None else row
        return inference.relevance(
            batch.plain, rowids, existing, imagined.reshape(-1, n_variables), context, batch.rng(evaluate)
        )

    return evaluate


@expression("CONSENSUS CLUSTER", "CONSENSUS CONFIDENCE")
def consensus(reader: Reader) -> Evaluate:
    reader.require(Context.ROW)
    require_own_rows(reader)
    context, subject, is_cluster = _context(reader), reader.subject, reader.opening.endswith("CLUSTER")

    def evaluate(batch: Batch) -> "Floats | pd.Series[Any]":
        # The groups are those of the whole table, whichever rows are shown.
        rowids = subject.dataset.rowids
        agreed, places = consensus_clusters(batch.plain, rowids, context), np.searchsorted(rowids, batch.keys)
        return pd.Series(agreed.groups[places], dtype="Int64") if is_cluster else agreed.confidence[places]

    return evaluate
