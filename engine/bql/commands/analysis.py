"""ANALYZE."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.arguments import (
    name_and_offset,
    nonnegative_number,
    position_of,
    read_one_or_list,
    whole_number,
)
from bayesloom.engine.bql.model_numbers import MODELS, ModelNumbers, read_model_numbers
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error, located
from bayesloom.engine.protocol import Dataset, Plan
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.runs import Checkpoint
from bayesloom.engine.workspace.selection import select_models

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600}


class _Limit(NamedTuple):
    number: Token
    # ITERATION, or a key of _SECONDS.
    unit: str


@command("ANALYZE")
def analyze(cursor: Cursor) -> Action:
    """`ANALYZE g [MODELS 0, 2-5] [FOR limit [OR limit]] [CHECKPOINT limit] [WAIT] [(option; ...)]`."""
    name = cursor.name("generator")
    models = read_model_numbers(cursor) if cursor.accept(MODELS) else ModelNumbers(None, name.start_pos)
    limits = [_read_limit(cursor) for _ in cursor.separated("OR")] if cursor.accept("FOR") else []
    checkpoint = [_read_limit(cursor)] if cursor.accept("CHECKPOINT") else []
    waits = cursor.accept("WAIT")
    options = _AnalysisOptions()
    if cursor.sees_brackets():
        with cursor.brackets():
            for _ in cursor.clauses(";"):
                options.read_option(cursor)

    def run(statement: Statement) -> Job:
        workspace = statement.workspace
        generator = workspace.catalog.generator(*name_and_offset(name))
        numbers = select_models(workspace.catalog, generator, *models)
        plan, interval = Plan(**_tightest(statement, limits)), Checkpoint(**_tightest(statement, checkpoint))
        with located(name.start_pos):
            job = workspace.analyses.start(
                generator,
                numbers,
                lambda dataset: options.restrict(plan, statement, dataset),
                interval,
                quiet=options.is_quiet,
            )
        workspace.rules.stop_waiting(workspace.catalog.population_of(generator))
        if waits:
            job.wait()
        return job

    return run


def _read_limit(cursor: Cursor) -> _Limit:
    number = cursor.number_token()
    unit = cursor.expect("ITERATION/ITERATIONS", "SECOND/SECONDS", "MINUTE/MINUTES", "HOUR/HOURS")
    return _Limit(number, unit.removesuffix("S"))


def _tightest(statement: Statement, limits: Sequence[_Limit]) -> dict[str, Any]:
    """The fewest "iterations" and the fewest "seconds" among some limits, if they have any."""
    iterations = [whole_number(statement, number, most=10**12) for number, unit in limits if unit not in _SECONDS]
    seconds = [nonnegative_number(statement, number) * _SECONDS[unit] for number, unit in limits if unit in _SECONDS]
    by_field: dict[str, Sequence[float]] = {"iterations": iterations, "seconds": seconds}
    return {name: min(values) for name, values in by_field.items() if values}


@dataclass
class _AnalysisOptions:
    """What is in an ANALYZE's brackets. An option that is given twice adds up."""

    variables: list[Token] = field(default_factory=list)
    skipped: list[Token] = field(default_factory=list)
    rowids: list[Token] = field(default_factory=list)
    subproblems: list[str] = field(default_factory=list)
    is_quiet: bool = False

    def read_option(self, cursor: Cursor) -> None:
        if cursor.accept("VARIABLE/VARIABLES"):
            self.variables += cursor.names("variable")
        elif cursor.accept("SKIP"):
            self.skipped += cursor.names("variable")
        elif cursor.accept("ROW/ROWS"):
            self.rowids += [cursor.number_token() for _ in cursor.separated()]
        elif cursor.accept("SUBPROBLEM/SUBPROBLEMS"):
            self.subproblems += read_one_or_list(cursor, _read_subproblem)
        elif cursor.accept("QUIET"):
            self.is_quiet = True
        else:
            # BayesDB chose its backend with these. Here they have no effect.
            cursor.expect("OPTIMIZED", "LOOM")

    def restrict(self, plan: Plan, statement: Statement, dataset: Dataset) -> Plan:
        """The plan, with only what the options allow free to move."""
        if self.variables and self.skipped:
            raise Error("Give VARIABLES or SKIP, not both.", self.skipped[0].start_pos)
        if listed := {position_of(dataset.variables, name) for name in self.variables or self.skipped}:
            free = listed if self.variables else set(range(len(dataset.variables))) - listed
            plan = replace(plan, variables=sorted(free))
        if self.rowids:
            plan = replace(plan, rowids=read_rowids(statement, self.rowids, dataset))
        return replace(plan, subproblems=frozenset(self.subproblems)) if self.subproblems else plan


def _read_subproblem(cursor: Cursor) -> str:
    return cursor.expect("VARIABLE HYPERPARAMETERS", "VARIABLE/ROW CLUSTERING [CONCENTRATION]").lower()


def read_rowids(statement: Statement, tokens: Sequence[Token], dataset: Dataset) -> Ints:
    """The rowids that some numbers or parameters give, all of which must be in the dataset."""
    rowids = np.array([whole_number(statement, token) for token in tokens], np.int64)
    for position in np.flatnonzero(~np.isin(rowids, dataset.rowids)).tolist():
        raise Error(f"The generator has no row {rowids[position]}.", tokens[position].start_pos)
    return rowids
