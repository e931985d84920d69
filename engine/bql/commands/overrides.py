"""The parts of CREATE and ALTER GENERATOR that are about overrides, and LIST OVERRIDES."""

import json
from collections.abc import Sequence
from typing import Any

from lark import Token

from bayesloom.engine.bql.commands.reading import bracketed_arguments, named, position_of
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.syntax import Cursor, Data, Items
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located, suggest
from bayesloom.engine.overrides.fitting import Fitted
from bayesloom.engine.overrides.predictors import BUILT_IN, is_usable
from bayesloom.engine.store.catalog import Generator
from bayesloom.engine.variables.variable import Variable

OVERRIDE_CHANGES = ("override", "drop_override", "latent")
_INSTEAD = "Write the law as a Python function, and name that after USING. Its noise is learnt."


def register_named(statement: Statement, changes: Sequence[Any]) -> None:
    """A function or estimator that an OVERRIDE names is taken from the notebook's variables, or from `params`."""
    for change in changes:
        name = unquote(change.children[3]) if change.data == "override" else ""
        if name and name.lower() not in BUILT_IN and is_usable(using := statement.variable(name)):
            statement.workspace.overrides.register(name, using)


def with_overrides(statement: Statement, generator: Generator, changes: Sequence[Any]) -> Generator:
    """The generator after those of the changes that are about overrides. They are fitted now, to show any mistake."""
    if not (changes := [change for change in changes if change.data in OVERRIDE_CHANGES]):
        return generator
    workspace, declared = statement.workspace, {known["target"]: known for known in generator.settings.overrides}
    variables = workspace.catalog.variables(workspace.catalog.population_of(generator))
    for change in changes:
        if change.data == "latent":
            raise Error(
                f"LATENT variables belong to VentureScript, which is not run. {_INSTEAD}", change.meta.start_pos
            )
        if change.data == "override":
            override = _read_override(statement, variables, *change.children)
            declared[override["target"]] = override
        elif declared.pop(variables[position_of(variables, token := change.children[0])].key, None) is None:
            raise Error(f"Generator {generator.name!r} has no override for {unquote(token)!r}.", token.start_pos)
    generator = generator._replace(settings=generator.settings._replace(overrides=list(declared.values())))
    if added := [change for change in changes if change.data == "override"]:
        with located(added[0].meta.start_pos):
            workspace.overrides.of(generator)
    return generator


def _read_override(
    statement: Statement,
    variables: Sequence[Variable],
    targets: Any,
    given: Any,
    exposed: Any,
    using: Token,
    arguments: Any,
) -> dict[str, Any]:
    """As it is stored, with variables by their keys."""
    (name, offset), known = named(using), statement.workspace.overrides.names
    if exposed is not None or name.lower() in ("venturescript", "inline_venturescript"):
        raise Error(f"VentureScript is not run, so it can expose no variable. {_INSTEAD}", offset)
    if len(targets.children) > 1:
        raise Error("Give each variable an OVERRIDE of its own.", targets.children[1].start_pos)
    if given is None:
        raise Error("Say what the variable is GIVEN. SET CATEGORY MODEL chooses a distribution of its own.", offset)
    if name.lower() not in known:
        raise Error(
            f"There is no model named {name!r}.{suggest(name, known, are_all=False)} Name linear_regression, "
            "random_forest, or a function or scikit-learn estimator: a notebook's variable, or a registered one.",
            offset,
        )
    positional, keywords = bracketed_arguments(statement, arguments)
    try:
        json.dumps(keywords)
    except TypeError:
        raise Error("An argument is saved, so it must be a number, text, a truth value or a list.", offset) from None
    if positional:
        raise Error("Each argument needs its name, as in random_forest(n_estimators = 200).", offset)
    target, *inputs = (variables[position_of(variables, token)].key for token in (*targets.children, *given.children))
    return {"target": target, "inputs": list(dict.fromkeys(inputs)), "name": name, "arguments": keywords}


@form("LIST OVERRIDES")
def list_overrides(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("OF")
    workspace, token = compiler.execution.workspace, cursor.name("a generator")
    with located(token.start_pos):
        fitted = workspace.overrides.of(workspace.catalog.generator(unquote(token))) or Fitted((), (), {}, {})
    return ["SELECT * FROM", Data(fitted.table()), *compiler.expression(cursor.rest())]
