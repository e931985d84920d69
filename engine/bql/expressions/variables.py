"""Expressions about variables: how they depend on each other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.given_clause import GivenClause
from bayesloom.engine.bql.query_reader import QueryReader, expression
from bayesloom.engine.bql.scope import EntryBatch, Evaluate
from bayesloom.engine.bql.sources.base import QueryContext
from bayesloom.engine.bql.sources.lists import ListSource
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, count_rows, select
from bayesloom.engine.inference.consensus import consensus_views
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability, shared_view_probability
from bayesloom.engine.inference.diagnostics import advise
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.running.progress import steps

_FORMS = {QueryContext.VARIABLE: "WITH a", QueryContext.VARIABLE_PAIR: "without OF or WITH"}


class VariableOperands(NamedTuple):
    """The two sides of a measure. One that is None is the current entry's."""

    left: Sequence[int] | None
    right: Sequence[int] | None

    @classmethod
    def read(cls, reader: QueryReader, takes_lists: bool = False) -> "VariableOperands":
        """Read `[OF a] [WITH b]`. The query's context decides which of the two must be there."""
        reader.require_context(
            QueryContext.CONSTANT, QueryContext.ROW, QueryContext.VARIABLE, QueryContext.VARIABLE_PAIR
        )
        left, right = (_read_side(reader, takes_lists) if reader.accept(word) else None for word in ("OF", "WITH"))
        if (left is None, right is None) != (reader.context in _FORMS, reader.context is QueryContext.VARIABLE_PAIR):
            raise reader.wrong_form_error(_FORMS.get(reader.context, "OF a WITH b"))
        return cls(left, right)

    def pairs(self, batch: EntryBatch) -> tuple[Ints, Ints]:
        """The left and the right variable of each entry, for sides of one variable each."""
        current = [side[batch.keys] for side in batch.source.operands] if isinstance(batch.source, ListSource) else []
        left = current[0] if self.left is None else np.array(self.left)
        right = current[-1] if self.right is None else np.array(self.right)
        return left, np.broadcast_to(right, left.shape)


def _read_side(reader: QueryReader, takes_lists: bool) -> list[int]:
    offset, variables = reader.offset, reader.variables()
    if variables is None or (len(variables) > 1 and not takes_lists):
        raise Error(f"{reader.opening} takes {'named variables' if takes_lists else 'one variable'} here.", offset)
    return variables


@expression("DEPENDENCE PROBABILITY", "COLUMN DEPENDENCY", "SHARED VIEW PROBABILITY")
def dependence(reader: QueryReader) -> Evaluate:
    """`DEPENDENCE PROBABILITY [OF a] [WITH b]`, and likewise SHARED VIEW PROBABILITY."""
    operands, workspace = VariableOperands.read(reader), reader.population.workspace
    probability = shared_view_probability if reader.opening.startswith("SHARED") else dependence_probability

    def measure(batch: EntryBatch) -> Floats:
        shares = probability(batch.unrefined)
        if advice := advise(shares, len(batch.unrefined.models)):
            workspace.notify(advice)
        return shares

    return lambda batch: batch.compute_once(probability, lambda: measure(batch))[operands.pairs(batch)]


@expression("CORRELATION", "CORRELATION PVALUE")
def correlation(reader: QueryReader) -> Evaluate:
    """`CORRELATION [PVALUE] [OF a] [WITH b]`."""
    operands, population, is_test = VariableOperands.read(reader), reader.population, reader.opening.endswith("PVALUE")
    key = ("correlation", repr(operands))
    return lambda batch: batch.compute_once(key, lambda: correlate(population.dataset, *operands.pairs(batch)))[is_test]


@expression("MUTUAL INFORMATION")
def mutual_information(reader: QueryReader) -> Evaluate:
    """`MUTUAL INFORMATION [OF variables] [WITH variables] [GIVEN (conditions)] [USING n SAMPLES]`."""
    return _read_information(reader, VariableOperands.read(reader, takes_lists=True))


@expression("ENTROPY")
def entropy(reader: QueryReader) -> Evaluate:
    """`ENTROPY [OF variables] [GIVEN (conditions)] [USING n SAMPLES]`."""
    reader.require_context(QueryContext.CONSTANT, QueryContext.ROW, QueryContext.VARIABLE)
    variables = _read_side(reader, takes_lists=True) if reader.accept("OF") else None
    if variables is None and reader.context is not QueryContext.VARIABLE:
        raise reader.wrong_form_error("OF a")
    return _read_information(reader, VariableOperands(variables, variables))


def _read_information(reader: QueryReader, operands: VariableOperands) -> Evaluate:
    given, n_draws, population = GivenClause.read(reader), reader.samples(DEFAULT_DRAWS), reader.population
    named = [*(operands.left or ()), *(operands.right or ())]
    if (averaged := given.unvalued) is None:
        raise Error("Name the variables to average over.", reader.start)
    # A range may narrow a variable that is being measured.
    replace(given, ranges=[]).require_disjoint(named, reader.start)

    def measure(information: Information, batch: EntryBatch, places: Ints) -> Floats | float:
        left, right = operands
        if left is not None and right is not None:
            return information.between(left, right)
        if right is None or len(right) == 1:
            return information.pairwise(*(side[places] for side in operands.pairs(batch)))
        # Only a query FROM VARIABLES gets here, and its keys are variables.
        current = batch.keys[places].tolist()
        return np.array([np.nan if j in right else information.between([j], right) for j in steps(current)])

    def evaluate(batch: EntryBatch) -> Floats:
        values, rng = np.full(len(batch.keys), np.nan), batch.rng(evaluate)
        for places, cells, event, _ in given.group_entries(batch, given.cells(batch, named)):
            entries = np.arange(len(values))[places]
            for rows in steps(_group_equal_rows(cells, len(entries))):
                conditions = select(cells, rows[:1])
                information = Information(
                    batch.ensemble, population.variables, rng, n_draws, conditions, event, averaged
                )
                with given.tolerate_impossible():
                    values[entries[rows]] = measure(information, batch, entries[rows])
        return values

    return evaluate


def _group_equal_rows(cells: Cells, n_rows: int) -> list[Ints]:
    """The places of each set of rows that have the same cells."""
    if count_rows(cells) <= 1:
        return [np.arange(n_rows)] if n_rows else []
    table = pd.DataFrame({j: np.broadcast_to(column, n_rows) for j, column in cells.items()})
    return [np.asarray(places) for places in table.groupby(list(cells), dropna=False).indices.values()]


@expression("CONSENSUS VIEW")
def consensus_view(reader: QueryReader) -> Evaluate:
    """`CONSENSUS VIEW`, in a query FROM VARIABLES."""
    reader.require_context(QueryContext.VARIABLE)
    return lambda batch: pd.Series(consensus_views(batch.unrefined).groups[batch.keys], dtype="Int64")
