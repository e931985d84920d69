"""Expressions about variables: how they depend on each other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.given import Given
from bayesloom.engine.bql.reader import Reader, expression
from bayesloom.engine.bql.scope import Batch, Evaluate
from bayesloom.engine.bql.sources.base import Context
from bayesloom.engine.bql.sources.listed import Listed
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, count_rows, select
from bayesloom.engine.inference.consensus import consensus_views
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability, shared_view_probability
from bayesloom.engine.inference.diagnostics import advise
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.running.progress import steps

_FORMS = {Context.VARIABLE: "WITH a", Context.VARIABLE_PAIR: "without OF or WITH"}


class Operands(NamedTuple):
    """The two sides of a measure. One that is None is the current entry's."""

    left: Sequence[int] | None
    right: Sequence[int] | None

    @classmethod
    def read(cls, reader: Reader, takes_lists: bool = False) -> "Operands":
        reader.require(Context.CONSTANT, Context.ROW, Context.VARIABLE, Context.VARIABLE_PAIR)
        left, right = (_side(reader, takes_lists) if reader.accept(word) else None for word in ("OF", "WITH"))
        if (left is None, right is None) != (reader.context in _FORMS, reader.context is Context.VARIABLE_PAIR):
            raise reader.misplaced(_FORMS.get(reader.context, "OF a WITH b"))
        return cls(left, right)

    def pairs(self, batch: Batch) -> tuple[Ints, Ints]:
        """For sides of one variable each."""
        current = [side[batch.keys] for side in batch.source.operands] if isinstance(batch.source, Listed) else []
        left = current[0] if self.left is None else np.array(self.left)
        right = current[-1] if self.right is None else np.array(self.right)
        return left, np.broadcast_to(right, left.shape)


def _side(reader: Reader, takes_lists: bool) -> list[int]:
    offset, variables = reader.offset, reader.variables()
    if variables is None or (len(variables) > 1 and not takes_lists):
        raise Error(f"{reader.opening} takes {'named variables' if takes_lists else 'one variable'} here.", offset)
    return variables


@expression("DEPENDENCE PROBABILITY", "COLUMN DEPENDENCY", "SHARED VIEW PROBABILITY")
def dependence(reader: Reader) -> Evaluate:
    operands, workspace = Operands.read(reader), reader.subject.workspace
    probability = shared_view_probability if reader.opening.startswith("SHARED") else dependence_probability

    def measure(batch: Batch) -> Floats:
        shares = probability(batch.plain)
        if advice := advise(shares, len(batch.plain.models)):
            workspace.notify(advice)
        return shares

    return lambda batch: batch.shared(probability, lambda: measure(batch))[operands.pairs(batch)]


@expression("CORRELATION", "CORRELATION PVALUE")
def correlation(reader: Reader) -> Evaluate:
    operands, subject, is_test = Operands.read(reader), reader.subject, reader.opening.endswith("PVALUE")
    key = ("correlation", repr(operands))
    return lambda batch: batch.shared(key, lambda: correlate(subject.dataset, *operands.pairs(batch)))[is_test]


@expression("MUTUAL INFORMATION")
def mutual_information(reader: Reader) -> Evaluate:
    return _information(reader, Operands.read(reader, takes_lists=True))


@expression("ENTROPY")
def entropy(reader: Reader) -> Evaluate:
    reader.require(Context.CONSTANT, Context.ROW, Context.VARIABLE)
    variables = _side(reader, takes_lists=True) if reader.accept("OF") else None
    if variables is None and reader.context is not Context.VARIABLE:
        raise reader.misplaced("OF a")
    return _information(reader, Operands(variables, variables))


def _information(reader: Reader, operands: Operands) -> Evaluate:
    given, n_draws, subject = Given.read(reader), reader.samples(DEFAULT_DRAWS), reader.subject
    named = [*(operands.left or ()), *(operands.right or ())]
    if (averaged := given.bare) is None:
        raise Error("Name the variables to average over.", reader.start)
    # A range may narrow a variable that is being measured.
    replace(given, ranges=[]).require_apart(named, reader.start)

    def measure(information: Information, batch: Batch, places: Ints) -> Floats | float:
        left, right = operands
        if left is not None and right is not None:
            return information.between(left, right)
        if right is None or len(right) == 1:
            return information.pairwise(*(side[places] for side in operands.pairs(batch)))
        # Only a query FROM VARIABLES gets here, and its keys are variables.
        current = batch.keys[places].tolist()
        return np.array([np.nan if j in right else information.between([j], right) for j in steps(current)])

    def evaluate(batch: Batch) -> Floats:
        values, rng = np.full(len(batch.keys), np.nan), batch.rng(evaluate)
        for places, cells, event, _ in given.cases(batch, given.cells(batch, named)):
            entries = np.arange(len(values))[places]
            for rows in steps(_alike(cells, len(entries))):
                conditions = select(cells, rows[:1])
                information = Information(batch.ensemble, subject.variables, rng, n_draws, conditions, event, averaged)
                with given.excusing():
                    values[entries[rows]] = measure(information, batch, entries[rows])
        return values

    return evaluate


def _alike(cells: Cells, n_rows: int) -> list[Ints]:
    """The places of each set of rows that have the same cells."""
    if count_rows(cells) <= 1:
        return [np.arange(n_rows)] if n_rows else []
    table = pd.DataFrame({j: np.broadcast_to(column, n_rows) for j, column in cells.items()})
    return [np.asarray(places) for places in table.groupby(list(cells), dropna=False).indices.values()]


@expression("CONSENSUS VIEW")
def consensus_view(reader: Reader) -> Evaluate:
    reader.require(Context.VARIABLE)
    return lambda batch: pd.Series(consensus_views(batch.plain).groups[batch.keys], dtype="Int64")
