"""GUESS SCHEMA and .guess_schema."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bayesloom.engine.bql.commands.arguments import DotArgumentParser, name_and_offset
from bayesloom.engine.bql.compiler import TAIL_WORDS, Compiler, form
from bayesloom.engine.bql.dot_registry import DotCall, dot_command
from bayesloom.engine.bql.items import Items, TableItem
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.notes import Printout
from bayesloom.engine.store.columns import series_reader
from bayesloom.engine.store.frames import FrameOrigin
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import Tables
from bayesloom.engine.variables.guess import IGNORE, ColumnSummary, Guess, guess_stattype


def guess_stored(origin: FrameOrigin, name: str, evidence: ColumnSummary) -> Guess:
    """Guess a stored column's stattype, judging it as it was in the DataFrame that it came from."""
    if name in origin.index:
        return Guess(IGNORE, "it is the DataFrame's index")
    return guess_stattype(name, evidence._replace(cells=origin.restore_column(name, evidence.cells)))


def _guess_table(tables: Tables, table: str) -> Iterator[tuple[str, ColumnSummary, Guess]]:
    column_of, origin = series_reader(tables, table), tables.origin(table)
    for position, name in enumerate(tables.columns(table)):
        evidence = ColumnSummary.of(column_of(position))
        yield name, evidence, guess_stored(origin, name, evidence)


def _guess_frame(frame: pd.DataFrame) -> Iterator[tuple[str, ColumnSummary, Guess]]:
    for label, column in frame.items():
        evidence = ColumnSummary.of(column)
        yield str(label), evidence, guess_stattype(str(label), evidence)


@form("GUESS SCHEMA", then="FOR <table>")
def guess_schema(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("FOR")
    token, tables = cursor.name("table"), compiler.execution.workspace.tables
    if not cursor.sees(*TAIL_WORDS):
        cursor.finish("WHERE", "ORDER BY", "the end of the statement")
    frame = compiler.frame_named(token)
    guesses = _guess_table(tables, tables.require(*name_and_offset(token))) if frame is None else _guess_frame(frame)
    rows = [(name, guess.stattype, _count_distinct(evidence.cells), guess.reason) for name, evidence, guess in guesses]
    guessed = pd.DataFrame(rows, columns=["column", "stattype", "num_distinct", "reason"])
    return ["SELECT * FROM", TableItem(guessed), *compiler.expression(cursor.rest())]


def _count_distinct(column: "pd.Series[Any]") -> int:
    """The number of distinct values, counting a blank as one."""
    hashable = column.map(repr, na_action="ignore") if column.dtype == object else column
    return int(hashable.nunique() + column.hasnans)


@dot_command("guess_schema", options=["reasons"])
def print_schema(call: DotCall) -> None:
    words = DotArgumentParser(call, ".guess_schema [--reasons] t", "table")
    words.add_argument("--reasons", action="store_true")
    arguments, tables = words.read(), call.statement.workspace.tables
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, _, (stattype, reason) in _guess_table(tables, tables.require(arguments.table, call.offset)):
        groups.setdefault(stattype, []).append((quote(name), f"  -- {' '.join(reason.split())}" * arguments.reasons))
    lines = []
    for stattype, columns in sorted(groups.items(), key=lambda group: group[0] == IGNORE):
        lines.append("IGNORE" if stattype == IGNORE else "SET STATTYPES OF")
        lines += [f"    {name},{remark}" for name, remark in columns[:-1]]
        name, remark = columns[-1]
        lines += [f"    {name};{remark}"] if stattype == IGNORE else [f"    {name}{remark}", f"TO {stattype.upper()};"]
    call.statement.workspace.notify(Printout("\n".join(lines)))
