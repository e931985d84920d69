"""ESTIMATE, over one row of constants, rows, variables, or pairs of either."""

from dataclasses import replace

from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.scope import Scope
from bayesloom.engine.bql.selection import Selection, named, read_columns
from bayesloom.engine.bql.sources.base import Source
from bayesloom.engine.bql.sources.listed import constants, variable_pairs, variables
from bayesloom.engine.bql.sources.pairs import RowPairs
from bayesloom.engine.bql.sources.rows import ArrowRows, Rows, table_rows
from bayesloom.engine.bql.sql import TAIL_WORDS, Compiler, form
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Group, Items, is_name, offset_of, spelling, spellings
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import located


@form(
    "ESTIMATE",
    then="DISTINCT/<value>",
    clauses=[
        "FROM VARIABLES/COLUMNS OF <population>",
        "FROM PAIRWISE <population>",
        "FROM PAIRWISE VARIABLES/COLUMNS/VALUES OF <population>",
    ],
)
def estimate(compiler: Compiler, cursor: Cursor) -> Items:
    listed, end = cursor.until({"FROM", "BY", "WITHIN"}), cursor.offset
    scope = Scope(_read_source(compiler, cursor))
    heading, columns = read_columns(scope, listed, end)
    if leading := scope.source.leading:
        columns = [items for items in columns if " ".join(spellings(items)).lower() not in ("*", *leading)]
    default = "value" if leading and len(columns) == 1 else None
    return Selection(scope, [named(scope, items, default) for items in columns], cursor.rest(), heading).compile()


def _read_source(compiler: Compiler, cursor: Cursor) -> Source:
    if cursor.expect("FROM", "BY", "WITHIN") != "FROM":
        return constants(Subject.read(compiler, cursor).read_models(cursor))
    if cursor.accept("VARIABLES/COLUMNS OF"):
        return variables(Subject.read(compiler, cursor).read_models(cursor))
    if not cursor.sees("PAIRWISE") or not is_name(cursor.peek(1)) or spelling(cursor.peek(1)) in TAIL_WORDS:
        return read_rows(compiler, cursor)
    cursor.take()
    if not cursor.accept("VARIABLES/COLUMNS/VALUES OF"):
        return RowPairs(Subject.read(compiler, cursor).read_models(cursor))
    subject, chosen = Subject.read(compiler, cursor), set[int]()
    while cursor.accept("," if chosen else "FOR"):
        names = compiler.column_names(cursor.group()) if cursor.sees("(") else [cursor.name("variable")]
        chosen.update(map(subject.position, names))
    return variable_pairs(subject.read_models(cursor), sorted(chosen) or range(len(subject.variables)))


def read_rows(compiler: Compiler, cursor: Cursor) -> Rows:
    """Read what follows FROM: a population, or other rows and then `BY population`."""
    if not cursor.sees("(") and spelling(cursor.peek(3 if spelling(cursor.peek(1)) == "AS" else 1)) != "BY":
        subject, alias = Subject.read(compiler, cursor), unquote(cursor.name()) if cursor.accept("AS") else None
        return table_rows(subject.read_models(cursor), alias)
    other = cursor.group() if cursor.sees("(") else cursor.name("table")
    alias = unquote(cursor.name()) if cursor.accept("AS") else None
    cursor.expect("BY")
    return read_other(Subject.read(compiler, cursor).read_models(cursor), other, alias)


def read_other(subject: Subject, other: Group | Token, alias: str | None = None) -> Rows:
    """The rows of a table, a view, a DataFrame or a query."""
    compiler = replace(subject.compiler, shares_tail=False)
    name = "" if isinstance(other, Group) else unquote(other)
    with located(offset_of(other)):
        if name.lower() not in compiler.defined and (stored := subject.workspace.tables.find(name)):
            return table_rows(subject, alias, stored)
        if not isinstance(other, Group) and (frame := compiler.frame_named(other)) is not None:
            table = compiler.execution.read_frame(frame).table
        else:
            table = compiler.fetch(["SELECT * FROM", *compiler.expression([other])])
        return ArrowRows(subject, alias or name or subject.population.table, table)
