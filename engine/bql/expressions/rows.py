"""Expressions about rows: which of them belong together."""

from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.expressions.densities import read_values
from bayesloom.engine.bql.given_clause import GivenClause
from bayesloom.engine.bql.query_reader import QueryReader, expression
from bayesloom.engine.bql.scope import EntryBatch, Evaluate
from bayesloom.engine.bql.selection import matching_rowids
from bayesloom.engine.bql.sources.base import QueryContext
from bayesloom.engine.bql.sources.rows import RowSource
from bayesloom.engine.errors import Error
from bayesloom.engine.inference import similarity as inference
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.consensus import consensus_clusters


def _read_first_row(reader: QueryReader, word: str) -> Ints | None:
    """Read `[word (condition)]`."""
    return matching_rowids(reader.population, reader.group())[:1] if reader.accept(word) else None


def _read_context_variable(reader: QueryReader) -> int:
    reader.expect("IN THE CONTEXT OF")
    if (variables := reader.variables()) is None or len(variables) > 1:
        raise Error(f"{reader.opening} takes one variable as its context.", reader.start)
    return variables[0]


def require_own_rows(reader: QueryReader) -> None:
    """Refuse the expression in a query over rows other than those of the population's table."""
    if isinstance(source := reader.scope.source, RowSource) and not source.is_own:
        raise Error(f"{reader.opening} needs rows that the models were fitted to, and these are others.", reader.start)


@expression("SIMILARITY")
def similarity(reader: QueryReader) -> Evaluate:
    """`SIMILARITY [OF (condition)] [TO (condition)] [IN THE CONTEXT OF a]`."""
    reader.require_context(QueryContext.CONSTANT, QueryContext.ROW, QueryContext.ROW_PAIR)
    first, second = _read_first_row(reader, "OF"), _read_first_row(reader, "TO")
    if reader.context is QueryContext.ROW_PAIR and (first is not None or second is not None):
        raise reader.wrong_form_error("without OF or TO")
    if reader.context is QueryContext.ROW and second is None:
        raise reader.wrong_form_error("TO (condition)")
    if reader.context is QueryContext.CONSTANT and (first is None or second is None):
        raise reader.wrong_form_error("OF (condition) TO (condition)")
    if first is None:
        require_own_rows(reader)
    is_everywhere = reader.skip("IN THE CONTEXT OF *") or not reader.sees("IN THE")
    context = None if is_everywhere else _read_context_variable(reader)

    def evaluate(batch: EntryBatch) -> Floats:
        left, right = batch.keys.T if second is None else (batch.keys if first is None else first, second)
        return inference.similarity(batch.unrefined, reader.population.dataset, left, right, context)

    return evaluate


@expression("PREDICTIVE RELEVANCE", clauses=["TO/AND EXISTING ROWS", "TO/AND HYPOTHETICAL ROWS WITH VALUES"])
def predictive_relevance(reader: QueryReader) -> Evaluate:
    """`PREDICTIVE RELEVANCE [OF (condition)] TO rows [AND rows] IN THE CONTEXT OF a`."""
    reader.require_context(QueryContext.CONSTANT, QueryContext.ROW)
    population, row = reader.population, _read_first_row(reader, "OF")
    if (row is None) != (reader.context is QueryContext.ROW):
        raise reader.wrong_form_error("TO rows" if row is not None else "OF (condition) TO rows")
    if row is None:
        require_own_rows(reader)
    reader.expect("TO")
    existing, hypothetical = np.empty(0, np.int64), list[GivenClause]()
    while True:
        if reader.expect("EXISTING ROWS", "HYPOTHETICAL ROWS WITH VALUES") == "EXISTING ROWS":
            existing = np.union1d(existing, matching_rowids(population, reader.group()))
        else:
            for part in reader.parts(reader.group()):
                hypothetical.append(GivenClause(population, read_values(part, part.group())))
                part.finish(",", ")")
        if not reader.accept("AND"):
            break
    for argument in (argument for given in hypothetical for argument in given.values.values() if argument.items):
        raise Error("A hypothetical row's values cannot come from the current row.", argument.offset)
    context, n_variables = _read_context_variable(reader), len(population.variables)

    def evaluate(batch: EntryBatch) -> Floats:
        imagined = np.array([as_rows(given.cells(batch, ()), n_variables)[0] for given in hypothetical])
        rowids = batch.keys if row is None else row
        return inference.relevance(
            batch.unrefined, rowids, existing, imagined.reshape(-1, n_variables), context, batch.rng(evaluate)
        )

    return evaluate


@expression("CONSENSUS CLUSTER", "CONSENSUS CONFIDENCE")
def consensus(reader: QueryReader) -> Evaluate:
    """`CONSENSUS CLUSTER/CONFIDENCE IN THE CONTEXT OF a`."""
    reader.require_context(QueryContext.ROW)
    require_own_rows(reader)
    context, population, is_cluster = (
        _read_context_variable(reader),
        reader.population,
        reader.opening.endswith("CLUSTER"),
    )

    def evaluate(batch: EntryBatch) -> "Floats | pd.Series[Any]":
        # The groups are those of the whole table, whichever rows are shown.
        rowids = population.dataset.rowids
        agreed, places = consensus_clusters(batch.unrefined, rowids, context), np.searchsorted(rowids, batch.keys)
        return pd.Series(agreed.groups[places], dtype="Int64") if is_cluster else agreed.confidence[places]

    return evaluate
