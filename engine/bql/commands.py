"""Statements that change the database. Each function is named after its rule in commands.lark."""

from collections.abc import Callable
from typing import Any

from lark import Token

from bayesloom.engine.bql.parser import Node, model_numbers, whole_number
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.families import FAMILIES, SYNONYMS
from bayesloom.engine.jobs import Checkpoint, Job
from bayesloom.engine.protocol import Plan
from bayesloom.engine.store.catalog import Settings
from bayesloom.engine.store.files import read_file
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.guess import IGNORE, guess_stattype
from bayesloom.engine.variables.stattypes import canonical, describe

COMMANDS: dict[str, Callable[..., Job | None]] = {}


def command(function: Callable[..., Job | None]) -> Callable[..., Job | None]:
    COMMANDS[function.__name__] = function
    return function


@command
def create_table_from_file(statement: Statement, if_not_exists: Node | None, name: Token, path: Token) -> None:
    tables = statement.workspace.tables
    if not (if_not_exists and tables.find(unquote(name))):
        tables.create_from(unquote(name), Imported(read_file(unquote(path))))


@command
def create_table_as(statement: Statement, if_not_exists: Node | None, name: Token, query: Node) -> None:
    tables = statement.workspace.tables
    if not (if_not_exists and tables.find(unquote(name))):
        with statement.compiled(query) as sql:
            query_text = f"SELECT *, row_number() OVER () AS {ROWID} FROM ({sql.text})"
            creation = tables.creation(unquote(name), False)
            tables.create(unquote(name), False, f"{creation} AS {query_text}", sql.parameters)


@command
def create_population(
    statement: Statement, if_not_exists: Node | None, name: Any, table_name: Token, schema: Any
) -> None:
    workspace = statement.workspace
    table = workspace.tables.require(unquote(table_name), table_name.start_pos)
    population = unquote(name.children[0]) if name else table
    if if_not_exists and any(known.name.lower() == population.lower() for known in workspace.catalog.populations()):
        return
    frame = workspace.tables.read(table, list(workspace.tables.columns(table))).drop(ROWID).to_pandas()
    if frame.empty:
        raise Error(f"Table {table!r} is empty, so there is nothing to model.", table_name.start_pos)
    chosen = _read_schema(schema, list(frame.columns))
    variables = []
    for key, column in enumerate(frame.columns):
        if (stattype := chosen[column] or guess_stattype(column, frame[column]).stattype) != IGNORE:
            variables.append(describe(column, stattype, frame[column], key))
    if not variables:
        raise Error(f"Every column of {table!r} is ignored, constant, empty or a key. Set a stattype for some.")
    with workspace.database.transaction():
        workspace.catalog.create_population(population, table, name is None, variables)


def _read_schema(schema: Any, columns: list[str]) -> dict[str, str | None]:
    """Each column's stattype, or None where it is to be guessed."""
    spellings = {column.lower(): column for column in columns}
    chosen: dict[str, str | None] = {}
    for clause in schema.children:
        stattype = IGNORE if clause.data == "ignore" else None
        if clause.data == "set_stattypes":
            stattype = canonical(unquote(clause.children[1]), clause.children[1].start_pos)
        for token in clause.children[0].children if clause.children else ():
            if (column := spellings.get(unquote(token).lower())) is None:
                raise unknown("column", unquote(token), columns, token.start_pos)
            if column in chosen:
                raise Error(f"Column {column!r} is named twice in the schema.", token.start_pos)
            chosen[column] = stattype
    rest = [column for column in columns if column not in chosen]
    if rest and all(clause.children for clause in schema.children):
        raise Error(
            f"The schema leaves out {', '.join(map(repr, rest[:5]))}. Add IGNORE for it, or GUESS (*).",
            schema.meta.start_pos,
        )
    return chosen | dict.fromkeys(rest)


@command
def create_generator(statement: Statement, heading: Any, population_name: Token, using: Any) -> None:
    catalog = statement.workspace.catalog
    population = catalog.population(unquote(population_name), population_name.start_pos)
    names = [unquote(node.children[0]) for node in heading.find_data("name")]
    name = names[0] if names else population.name
    family = unquote(using.children[0]).lower() if using else "crosscat"
    if (family := SYNONYMS.get(family, family)) not in FAMILIES:
        raise unknown("kind of generator", family, [*FAMILIES, *SYNONYMS], using.meta.start_pos)
    if not (
        any(heading.find_data("if_not_exists")) and any(g.name.lower() == name.lower() for g in catalog.generators())
    ):
        catalog.create_generator(name, population, family, not names, Settings())


@command
def initialize(statement: Statement, count: Token, if_not_exists: Node | None, name: Token) -> None:
    catalog = statement.workspace.catalog
    generator = catalog.generator(unquote(name), name.start_pos)
    existing, wanted = catalog.models(generator), range(whole_number(count))
    if not if_not_exists and any(number in existing for number in wanted):
        raise Error(
            f"Generator {generator.name!r} has models already. Add IF NOT EXISTS to keep them.",
            name.start_pos,
        )
    catalog.create_models(generator, [number for number in wanted if number not in existing])


@command
def analyze(
    statement: Statement,
    name: Token,
    models: Node | None,
    limits: Node | None,
    checkpoint: Node | None,
    wait: Node | None,
    options: Node | None,
) -> Job:
    workspace = statement.workspace
    job = workspace.analyze(
        workspace.catalog.generator(unquote(name), name.start_pos),
        model_numbers(models),
        Plan(**_read_limits(limits)),
        Checkpoint(**_read_limits(checkpoint)),
        quiet=bool(options and any(options.find_data("quiet"))),
    )
    if wait:
        job.wait()
    return job


def _read_limits(limits: Any) -> dict[str, Any]:
    read: dict[str, Any] = {}
    for limit in limits.children if limits else ():
        amount, unit = limit.children[0], limit.children[1].children[0].upper().removesuffix("S")
        if unit == "ITERATION":
            read["iterations"] = whole_number(amount, 10**9)
        else:
            read["seconds"] = float(amount) * (60 if unit == "MINUTE" else 1)
    return read
