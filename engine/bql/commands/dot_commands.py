"""The dot commands that work on data."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.bql.commands.arguments import DotArgumentParser
from bayesloom.engine.bql.dot_registry import DOT_COMMANDS, DotCall, dot_command
from bayesloom.engine.errors import Error, located
from bayesloom.engine.notes import Caution, Printout, with_cautions
from bayesloom.engine.store import table_changes
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.engine.store.tables import ROWID

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(.*\)")


@dot_command("help")
def list_commands(call: DotCall) -> None:
    call.statement.workspace.notify(Printout(f"The dot commands are .{', .'.join(sorted(DOT_COMMANDS))}."))


@dot_command("nullify")
def nullify(call: DotCall) -> None:
    workspace = call.statement.workspace
    # The value may be anything, such as -999 or --, so it is not left to argparse.
    if len(call.words) != 2:
        raise Error("The form is: .nullify table 'value'", call.offset)
    tables, value = workspace.tables, call.words[1]
    with located(call.offset), workspace.database.transaction():
        table = tables.require(call.words[0])
        tests = {name: _matches(name, sql_type, value) for name, sql_type in tables.columns(table).items()}
        [counts] = workspace.database.rows(
            f"SELECT {', '.join(f'count(*) FILTER ({test})' for test in tests.values())} FROM {tables.stored(table)}"
        )
        changed = [name for name, count in zip(tests, counts, strict=True) if count]
        if changed:
            blanked = [f"{quote(name)} = if({tests[name]}, NULL, {quote(name)})" for name in changed]
            tables.edit(table, f"UPDATE {tables.stored(table)} SET {', '.join(blanked)}")
        changes = table_changes.retype(workspace.catalog, table, changed)
    workspace.notify(with_cautions(f"Nullified {sum(counts):,} cell{'s' * (sum(counts) != 1)}.", changes))


def _matches(name: str, sql_type: str, value: str) -> str:
    column, text = quote(name), literal(value)
    if sql_type.startswith(("FLOAT", "DOUBLE", "TIMESTAMP")) and not sql_type.endswith("]"):
        return f"{column} = try_cast({text} AS {sql_type})"
    # A cast to the column's type alone would round 1.5 to 2, and one to a float would merge long whole numbers.
    if _EXACT_NUMBER.fullmatch(sql_type):
        return f"{column} = try_cast({text} AS {sql_type}) AND {column} = try_cast({text} AS DOUBLE)"
    return f"{column}::VARCHAR = {text}"


@dot_command("save")
def save(call: DotCall) -> None:
    path = DotArgumentParser(call, ".save 'file.bdb'", "path").read().path
    with located(call.offset):
        call.statement.workspace.save(path)
    call.statement.workspace.notify(f"Saved a copy of the database as {path}.")


@dot_command("table")
def list_columns(call: DotCall) -> pd.DataFrame:
    tables = call.statement.workspace.tables
    columns = tables.columns(tables.require(DotArgumentParser(call, ".table t", "table").read().table, call.offset))
    return pd.DataFrame({"colno": range(len(columns)), "name": list(columns), "type": list(columns.values())})


@dot_command("population")
def list_population(call: DotCall) -> pd.DataFrame:
    catalog = call.statement.workspace.catalog
    population = catalog.population(
        DotArgumentParser(call, ".population p", "population").read().population, call.offset
    )
    rows: list[tuple[str, str, str | None]]
    rows = [("variable", variable.name, variable.stattype) for variable in catalog.variables(population)]
    rows += [(role, name, None) for role, name in population.design._asdict().items() if name is not None]
    rows += [("generator", generator.name, generator.family) for generator in catalog.generators(population)]
    return pd.DataFrame(rows, columns=["type", "name", "value"])


@dot_command("subsample_columns", options=["keep", "drop", "seed"])
def subsample_columns(call: DotCall) -> None:
    words = DotArgumentParser(call, ".subsample_columns t u n [--keep a b] [--drop c] [--seed 1]", "table", "new_table")
    words.add_argument("n", type=int)
    for option in ("--keep", "--drop"):
        words.add_argument(option, nargs="+", action="extend", default=[])
    words.add_argument("--seed", type=int, default=call.statement.workspace.seed)
    arguments, tables = words.read(), call.statement.workspace.tables
    with located(call.offset):
        table = tables.require(arguments.table)
        kept, dropped = ({tables.column(table, name) for name in names} for names in (arguments.keep, arguments.drop))
        if both := kept & dropped:
            raise Error(f"Column {both.pop()!r} cannot be both kept and dropped.")
        others = [name for name in tables.columns(table) if name not in kept | dropped]
        if not max(len(kept), 1) <= arguments.n <= len(kept) + len(others):
            raise Error(f"The number of columns must be from {max(len(kept), 1)} to {len(kept) + len(others)}.")
        drawn = np.random.default_rng(abs(arguments.seed)).permutation(len(others))[: arguments.n - len(kept)]
        chosen = kept | {others[position] for position in drawn}
        columns = ", ".join(quote(name) for name in tables.columns(table) if name in chosen)
        query = f"SELECT {columns}, row_number() OVER () AS {ROWID} FROM {tables.stored(table)}"
        tables.create(arguments.new_table, False, f"AS {query}")


@dot_command("assert", takes_query=True)
def check(call: DotCall) -> None:
    result = call.query()
    value: Any = result.iat[0, 0] if result.shape == (1, 1) else None
    if not isinstance(value, bool | int | float | np.number | np.bool_) or value not in (0, 1):
        found = f"{value!r}" if result.size == 1 else f"{result.shape[0]} rows of {result.shape[1]} columns"
        raise Error(f".assert needs a query that gives a single 1 or 0, but this gave {found}.", call.offset)
    call.statement.workspace.notify(Printout("Test passed.") if value else Caution("Test failed."))


@dot_command("regress_sql", takes_query=True, options=["table"])
def regress_sql(call: DotCall) -> None:
    tables = call.statement.workspace.tables
    if call.options.keys() != {"table"} or len(call.tokens) < 2 or call.tokens[0].upper() != "REGRESS":
        raise Error("The form is: .regress_sql --table=t REGRESS y GIVEN (a, b) BY p", call.offset)
    table = tables.require(call.options["table"], call.offset)
    fit = call.query()
    terms = [
        f"{coefficient!r}{_factor(str(term), list(tables.columns(table)), call.offset)}"
        for term, coefficient in zip(fit["variable"], map(float, fit["coefficient"]), strict=True)
    ]
    total = "\n    + ".join(terms)
    call.statement.workspace.notify(Printout(f"SELECT\n    {total}\n    AS {call.tokens[1]}\nFROM {quote(table)};"))


def _factor(term: str, columns: list[str], offset: int) -> str:
    """What a coefficient is multiplied by: nothing, a column, or whether a column has a label."""
    if term == "intercept":
        return ""
    # The longest name first, in case one column's name starts with another's.
    for name in sorted(columns, key=len, reverse=True):
        if term.lower() == name.lower():
            return f" * {quote(name)}"
        if term.lower().startswith(prefix := f"{name.lower()}_dum_"):
            return f" * ({quote(name)} = {literal(term[len(prefix) :])})::INTEGER"
    raise Error(f"The table has no column for {term!r}.", offset)
