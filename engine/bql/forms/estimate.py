"""ESTIMATE, over one row of constants, rows, variables, or pairs of either."""

from dataclasses import replace

from bayesloom.engine.bql.compiler import TAIL_WORDS, Compiler, form
from bayesloom.engine.bql.items import Brackets, Items, is_name, offset_of, word_of, words_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.scope import QueryScope
from bayesloom.engine.bql.selection import Selection, name_column, read_columns
from bayesloom.engine.bql.sources.base import QuerySource
from bayesloom.engine.bql.sources.lists import constant_row, variable_list, variable_pairs
from bayesloom.engine.bql.sources.pairs import RowPairSource
from bayesloom.engine.bql.sources.rows import ArrowRowSource, RowSource, table_rows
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
    """`ESTIMATE columns FROM source`, or `BY population`; then WHERE and SQL's other clauses."""
    listed, end = cursor.until({"FROM", "BY", "WITHIN"}), cursor.offset
    scope = QueryScope(_read_source(compiler, cursor))
    distinct, columns = read_columns(scope, listed, end)
    if leading := scope.source.leading:
        columns = [items for items in columns if " ".join(words_of(items)).lower() not in ("*", *leading)]
    default = "value" if leading and len(columns) == 1 else None
    return Selection(
        scope, [name_column(scope, items, default) for items in columns], cursor.rest(), distinct
    ).compile()


def _read_source(compiler: Compiler, cursor: Cursor) -> QuerySource:
    if cursor.expect("FROM", "BY", "WITHIN") != "FROM":
        return constant_row(QueryPopulation.read(compiler, cursor).read_models(cursor))
    if cursor.accept("VARIABLES/COLUMNS OF"):
        return variable_list(QueryPopulation.read(compiler, cursor).read_models(cursor))
    if not cursor.sees("PAIRWISE") or not is_name(cursor.peek(1)) or word_of(cursor.peek(1)) in TAIL_WORDS:
        return read_rows(compiler, cursor)
    cursor.take()
    if not cursor.accept("VARIABLES/COLUMNS/VALUES OF"):
        return RowPairSource(QueryPopulation.read(compiler, cursor).read_models(cursor))
    population, chosen = QueryPopulation.read(compiler, cursor), set[int]()
    while cursor.accept("," if chosen else "FOR"):
        names = compiler.column_names(cursor.group()) if cursor.sees("(") else [cursor.name("variable")]
        chosen.update(map(population.position, names))
    return variable_pairs(population.read_models(cursor), sorted(chosen) or range(len(population.variables)))


def read_rows(compiler: Compiler, cursor: Cursor) -> RowSource:
    """Read what follows FROM: a population, or other rows and then `BY population`."""
    if not cursor.sees("(") and word_of(cursor.peek(3 if word_of(cursor.peek(1)) == "AS" else 1)) != "BY":
        population, alias = (
            QueryPopulation.read(compiler, cursor),
            unquote(cursor.name()) if cursor.accept("AS") else None,
        )
        return table_rows(population.read_models(cursor), alias)
    other = cursor.group() if cursor.sees("(") else cursor.name("table")
    alias = unquote(cursor.name()) if cursor.accept("AS") else None
    cursor.expect("BY")
    return open_other_rows(QueryPopulation.read(compiler, cursor).read_models(cursor), other, alias)


def open_other_rows(population: QueryPopulation, other: Brackets | Token, alias: str | None = None) -> RowSource:
    """The rows of a table, a view, a DataFrame or a query."""
    compiler = replace(population.compiler, shares_tail=False)
    name = "" if isinstance(other, Brackets) else unquote(other)
    with located(offset_of(other)):
        if name.lower() not in compiler.defined and (stored := population.workspace.tables.find(name)):
            return table_rows(population, alias, stored)
        if not isinstance(other, Brackets) and (frame := compiler.frame_named(other)) is not None:
            table = compiler.execution.read_frame(frame).table
        else:
            table = compiler.fetch(["SELECT * FROM", *compiler.expression([other])])
        return ArrowRowSource(population, alias or name or population.table, table)
