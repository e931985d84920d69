"""SIMULATE: new rows, or each model's own answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from lark import Token

from bayesloom.engine.bql.given import Given
from bayesloom.engine.bql.reader import Reader, opening
from bayesloom.engine.bql.row_sources import ArrowRows
from bayesloom.engine.bql.scope import Batch, Scope
from bayesloom.engine.bql.selection import Selection, named, read_columns
from bayesloom.engine.bql.sources import Context, Listed
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Column, Cursor, Data, Group, Items, is_name, names_in, offset_of, tokens_of
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.inference.densities import simulate as draw
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.database import quote
from bayesloom.engine.store.frames import to_arrow
from bayesloom.engine.store.tables import ROWID

_BYTES_A_CELL = 32


@form("SIMULATE")
def simulate(compiler: Compiler, cursor: Cursor) -> Items:
    listed, end = cursor.until({"FROM"}), cursor.offset
    cursor.expect("FROM")
    is_by_model = cursor.accept("MODELS OF", "ANALYSES OF")
    subject = Subject.read(compiler, cursor).read_models(cursor)
    constants = Scope(Listed(subject, Context.CONSTANT, {}))
    heading, columns = read_columns(constants, listed, end)
    if is_by_model:
        return _by_model(constants, heading, columns, cursor.rest())

    shown = [Column.read(items) for items in columns]
    plain = [(column, name) for column in shown if column.is_bare and is_name(name := column.items[-1])]
    names = {unquote(column.alias or name): subject.position(name) for column, name in plain}
    tokens = tokens_of([item for items in columns for item in items])
    mentioned = names_in(tokens)
    is_starred = any(column.is_many for column in shown)
    targets = [j for name, j in subject.positions.items() if is_starred or name in mentioned]
    # A model expression may read any cell of the new rows.
    is_asking = any(opening(Cursor(tokens[place : place + 4])) for place in range(len(tokens)))
    drawn = list(range(len(subject.variables))) if is_asking else targets or [0]
    frame = _draw(Reader(constants, cursor.rest(), cursor.offset), targets, drawn, subject.fresh_rng(cursor.items))
    compiler.statement.tables_read.append(subject.population.table)

    if not heading and not compiler.shares_tail and not any(map(subject.cast, targets)):
        # Most simulations only list variables, and have no need of DuckDB.
        if len({*map(str.lower, names)}) == len(shown):
            return [
                "FROM",
                Data(frame[[subject.variables[j].name for j in names.values()]].set_axis(list(names), axis=1)),
            ]
        if [column.items for column in shown] == [["*"]]:
            return ["FROM", Data(frame)]
    scope = Scope(ArrowRows(subject, subject.population.table, to_arrow(frame).table))
    casts: dict[str, Items] = {
        subject.variables[j].name: [quote(subject.variables[j].name) + subject.cast(j)] for j in targets
    }
    return Selection(
        scope, [named(scope, items, keeps_spelling=True) for items in columns], (), heading, casts
    ).compile()


def _draw(reader: Reader, targets: list[int], drawn: list[int], rng: np.random.Generator) -> pd.DataFrame:
    """Read `[GIVEN conditions] LIMIT n [ACCURACY k]`, and draw some variables, among them the targets."""
    subject, given, start = reader.subject, Given(reader.subject), reader.offset
    if reader.accept("GIVEN"):
        conditions = reader.until({"LIMIT"})
        given.add(reader, Group(Token("SYMBOL", "(", start), conditions, Token("SYMBOL", ")", reader.offset)))
        given.require_values(start)
    elif not reader.sees("LIMIT"):
        raise reader.expected("GIVEN", "LIMIT")
    reader.expect("LIMIT")
    limit = reader.argument(reader.until({"ACCURACY"}))
    n_rows = reader.count(limit, "The LIMIT", 0, 2**62)
    if reader.accept("ACCURACY"):
        reader.count(reader.term(), "The ACCURACY", 0, 2**62)
    reader.finish()
    what = f"Simulating {n_rows:,} rows"
    require_memory(n_rows * len(drawn) * _BYTES_A_CELL, what, "Lower the LIMIT.", limit.offset)

    for argument in reader.scope.outer:
        raise Error("The conditions of a SIMULATE cannot come from an outer query's row.", argument.offset)
    batch = reader.scope.answer(Batch(reader.scope.source, np.zeros(1, np.intp)))
    [(_, cells, event, _)] = given.cases(batch, given.cells(batch, targets))
    with located(start):
        columns = draw(subject.ensemble, len(subject.variables), n_rows, drawn, cells, event, rng)
    variables = [subject.variables[j] for j in drawn]
    return pd.DataFrame({v.name: v.decode(values) for v, values in zip(variables, columns, strict=True)}, copy=False)


def _by_model(constants: Scope, heading: Items, listed: list[Items], tail: Items) -> Items:
    subject = constants.subject
    source = Listed(subject, Context.CONSTANT, {ROWID: np.arange(len(subject.ensemble.models))})
    scope = Scope(source)
    columns = [named(scope, items, "mi" if len(listed) == 1 else None) for items in listed]
    if not scope.columns:
        raise Error(
            "Expected an expression built on MUTUAL INFORMATION, for each model to answer.", offset_of(*listed[0])
        )

    def answer(batch: Batch) -> Batch:
        each = [pa.table(scope.answer(alone).answers) for alone in Batch(source, np.zeros(1, np.intp)).by_model()]
        table = pa.concat_tables(each).take(batch.keys)
        return replace(batch, answers=dict(zip(table.column_names, table.columns, strict=True)))

    return Selection(scope, columns, tail, heading, answer=answer).compile()
