"""The parts of CREATE and ALTER GENERATOR that are about overrides, and LIST OVERRIDES."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from bayesloom.engine.bql.commands.arguments import (
    CommandArguments,
    name_and_offset,
    position_of,
    read_arguments,
    read_names,
)
from bayesloom.engine.bql.commands.schemas import read_stattype
from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.items import Items, TableItem
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located, suggest
from bayesloom.engine.overrides.fitting import FittedOverrides
from bayesloom.engine.overrides.predictors import BUILT_IN, is_usable
from bayesloom.engine.store.catalog import Generator
from bayesloom.engine.variables.variable import Variable

_INSTEAD = "Write the law as a Python function, and name that after USING. Its noise is learnt."


class OverrideClause(NamedTuple):
    offset: int | None
    targets: Sequence[Token]
    inputs: Sequence[Token]
    # It has an AND EXPOSE, as only BayesDB's VentureScript models do.
    exposes: bool
    predictor: Token
    arguments: CommandArguments


# To add an override, or to drop that of the variable named.
OverrideChange = OverrideClause | Token


def read_override(cursor: Cursor) -> OverrideClause | None:
    """Read `OVERRIDE MODEL FOR y GIVEN a, b USING predictor[(arguments)]`, if it comes next."""
    offset = cursor.offset
    if not cursor.accept("OVERRIDE [GENERATIVE] MODEL FOR"):
        return None
    targets = read_names(cursor, "variable")
    inputs = read_names(cursor, "variable") if cursor.accept("GIVEN") else []
    if exposes := bool(cursor.accept("AND EXPOSE")):
        for _ in cursor.separated():
            cursor.name()
            read_stattype(cursor)
    cursor.expect("USING")
    return OverrideClause(offset, targets, inputs, exposes, cursor.name("predictor"), read_arguments(cursor))


def refuse_latent(offset: int | None) -> NoReturn:
    raise Error(f"LATENT variables belong to VentureScript, which is not run. {_INSTEAD}", offset)


def register_predictors(statement: Statement, changes: Sequence[OverrideChange]) -> None:
    """Register each function or estimator that an OVERRIDE names, from the notebook's variables or from `params`."""
    for name in (unquote(change.predictor) for change in changes if isinstance(change, OverrideClause)):
        if name.lower() not in BUILT_IN and is_usable(using := statement.variable(name)):
            statement.workspace.overrides.register(name, using)


def with_overrides(statement: Statement, generator: Generator, changes: Sequence[OverrideChange]) -> Generator:
    """The generator after some changes. New overrides are fitted now, to show any mistake."""
    if not changes:
        return generator
    workspace, declared = statement.workspace, {known["target"]: known for known in generator.settings.overrides}
    variables = workspace.catalog.variables(workspace.catalog.population_of(generator))
    for change in changes:
        if isinstance(change, OverrideClause):
            override = _as_stored(statement, variables, change)
            declared[override["target"]] = override
        elif declared.pop(variables[position_of(variables, change)].key, None) is None:
            raise Error(f"Generator {generator.name!r} has no override for {unquote(change)!r}.", change.start_pos)
    generator = generator._replace(settings=generator.settings._replace(overrides=list(declared.values())))
    if added := [change for change in changes if isinstance(change, OverrideClause)]:
        with located(added[0].offset):
            workspace.overrides.of(generator)
    return generator


def _as_stored(statement: Statement, variables: Sequence[Variable], clause: OverrideClause) -> dict[str, Any]:
    """Check an override, and give it as the catalog keeps it, with variables by their keys."""
    (name, offset), known = name_and_offset(clause.predictor), statement.workspace.overrides.names
    if clause.exposes or name.lower() in ("venturescript", "inline_venturescript"):
        raise Error(f"VentureScript is not run, so it can expose no variable. {_INSTEAD}", offset)
    if len(clause.targets) > 1:
        raise Error("Give each variable an OVERRIDE of its own.", clause.targets[1].start_pos)
    if not clause.inputs:
        raise Error("Say what the variable is GIVEN. SET CATEGORY MODEL chooses a distribution of its own.", offset)
    if name.lower() not in known:
        raise Error(
            f"There is no model named {name!r}.{suggest(name, known, are_all=False)} Name linear_regression, "
            "random_forest, or a function or scikit-learn estimator: a notebook's variable, or a registered one.",
            offset,
        )
    positional, keywords = clause.arguments.values(statement)
    try:
        json.dumps(keywords)
    except TypeError:
        raise Error("An argument is saved, so it must be a number, text, a truth value or a list.", offset) from None
    if positional:
        raise Error("Each argument needs its name, as in random_forest(n_estimators = 200).", offset)
    target, *inputs = (variables[position_of(variables, token)].key for token in (*clause.targets, *clause.inputs))
    return {"target": target, "inputs": list(dict.fromkeys(inputs)), "name": name, "arguments": keywords}


@form("LIST OVERRIDES", then="OF <generator>")
def list_overrides(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("OF")
    workspace, token = compiler.execution.workspace, cursor.name("generator")
    with located(token.start_pos):
        fitted = workspace.overrides.of(workspace.catalog.generator(unquote(token))) or FittedOverrides((), (), {}, {})
    return ["SELECT * FROM", TableItem(fitted.table()), *compiler.expression(cursor.rest())]
