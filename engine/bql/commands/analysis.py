"""ANALYZE."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lark import Token

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.commands.reading import amount, command, named, position_of, whole
from bayesloom.engine.bql.parser import Node, model_numbers
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import Error, located
from bayesloom.engine.protocol import Dataset, Plan
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.runs import Checkpoint
from bayesloom.engine.workspace.selection import select_models

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600}


@command
def analyze(
    statement: Statement,
    token: Token,
    models: Node | None,
    limits: Node | None,
    checkpoint: Node | None,
    wait: Node | None,
    options: Any,
) -> Job:
    workspace, chosen = statement.workspace, options.children if options else []
    generator = workspace.catalog.generator(*named(token))
    numbers = select_models(
        workspace.catalog, generator, model_numbers(models), models.meta.start_pos if models else token.start_pos
    )
    plan, interval = Plan(**_read_limits(statement, limits)), Checkpoint(**_read_limits(statement, checkpoint))
    with located(token.start_pos):
        job = workspace.analyses.start(
            generator,
            numbers,
            lambda dataset: replace(plan, **_read_freedom(statement, chosen, dataset)),
            interval,
            quiet=any(option.data == "quiet" for option in chosen),
        )
    workspace.rules.stop_waiting(workspace.catalog.population_of(generator))
    if wait:
        job.wait()
    return job


def _read_limits(statement: Statement, limits: Any) -> dict[str, Any]:
    read: dict[str, Any] = {}
    for limit in limits.children if limits else ():
        number, unit = limit.children[0], limit.children[1].children[0].upper().removesuffix("S")
        if unit == "ITERATION":
            kind, value = "iterations", float(whole(statement, number, most=10**12))
        else:
            kind, value = "seconds", amount(statement, number) * _SECONDS[unit]
        read[kind] = min(int(value) if kind == "iterations" else value, read.get(kind, np.inf))
    return read


def _read_freedom(statement: Statement, options: Sequence[Any], dataset: Dataset) -> dict[str, Any]:
    """What may move. An option that is given twice adds up."""
    given: dict[str, list[Any]] = {}
    for option in options:
        parts = option.children[0].children if option.data in ("only", "skip") else option.children
        given.setdefault(option.data, []).extend(parts)
    freedom: dict[str, Any] = {}
    if "only" in given and "skip" in given:
        raise Error("Give VARIABLES or SKIP, not both.", given["skip"][0].start_pos)
    if tokens := given.get("only") or given.get("skip"):
        listed = {position_of(dataset.variables, token) for token in tokens}
        freedom["variables"] = sorted(listed if "only" in given else set(range(len(dataset.variables))) - listed)
    if tokens := given.get("only_rows"):
        freedom["rowids"] = read_rowids(statement, tokens, dataset)
    if nodes := given.get("subproblems"):
        freedom["subproblems"] = frozenset(" ".join(node.children).lower() for node in nodes)
    return freedom


def read_rowids(statement: Statement, tokens: Sequence[Token], dataset: Dataset) -> Ints:
    rowids = np.array([whole(statement, token) for token in tokens], np.int64)
    for position in np.flatnonzero(~np.isin(rowids, dataset.rowids)).tolist():
        raise Error(f"The generator has no row {rowids[position]}.", tokens[position].start_pos)
    return rowids
