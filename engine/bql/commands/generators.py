"""CREATE, CONVERT and DROP GENERATOR; INITIALIZE and DROP MODELS."""

from collections.abc import Sequence
from typing import Any

from lark import Token

from bayesloom.engine.bql.commands.overrides import register_named, with_overrides
from bayesloom.engine.bql.commands.reading import bracketed_arguments, command, named, position_of, whole
from bayesloom.engine.bql.commands.replacing import Heading, minding_losses
from bayesloom.engine.bql.parser import Node, model_numbers
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, located, unknown
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES, SYNONYMS
from bayesloom.engine.limits import MAX_MODELS
from bayesloom.engine.store.catalog import Settings
from bayesloom.engine.variables.categories import CATEGORY_MODELS, with_category_model
from bayesloom.engine.variables.variable import Variable
from bayesloom.engine.workspace.selection import select_models


@command
def create_generator(statement: Statement, or_replace: Node | None, head: Node, token: Token, definition: Any) -> None:
    workspace, catalog = statement.workspace, statement.workspace.catalog
    heading = Heading.read("generator", head, bool(or_replace), catalog.population(*named(token)).name, token)
    # Even if the generator is kept as it is, so that running a notebook again brings back its functions.
    register_named(statement, definition.children)
    with minding_losses(workspace, heading):
        if heading.gives_way_to(old := catalog.find_generator(heading.name)):
            return
        population = catalog.population(*named(token))
        family, settings = _read_definition(statement, definition, catalog.variables(population))
        if old:
            catalog.drop_generator(old)
        heading.require_room(population.name, catalog.generators(population))
        generator = catalog.create_generator(heading.name, population, family, heading.implicit, settings)
        catalog.save_generator(with_overrides(statement, generator, definition.children))


def _read_family(token: Token) -> str:
    name = unquote(token).lower()
    if (family := SYNONYMS.get(name, name)) not in FAMILIES:
        raise unknown("kind of generator", unquote(token), [*FAMILIES, *SYNONYMS], token.start_pos)
    return family


def _read_definition(statement: Statement, definition: Any, variables: Sequence[Variable]) -> tuple[str, Settings]:
    family, offset, arguments, settings = DEFAULT_FAMILY, None, None, Settings()
    for part in definition.children:
        match part.data:
            case "baseline" | "family":
                family, offset = _read_family(part.children[0]), part.children[0].start_pos
            case "arguments":
                arguments = part
            case "subsample":
                settings = settings._replace(subsample=whole(statement, part.children[0], least=1))
            case "category_model":
                settings = _with_category_model(settings, variables, *part.children)
    with located(offset):
        options = FAMILIES[family].configure(*bracketed_arguments(statement, arguments), variables)
    return family, settings._replace(options=options)


def _with_category_model(
    settings: Settings, variables: Sequence[Variable], token: Token, distribution: Token
) -> Settings:
    variable, (name, offset) = variables[position_of(variables, token)], named(distribution)
    if name.lower() not in CATEGORY_MODELS:
        raise unknown("distribution", name, CATEGORY_MODELS, offset)
    if variable.key in dict(settings.category_models):
        raise Error(f"{variable.name!r} is given two category models.", offset)
    if with_category_model(variable, name.lower()) is None:
        fitting = [other for other in CATEGORY_MODELS if with_category_model(variable, other)]
        raise Error(
            f"{variable.name!r} is {variable.stattype}, and has values that a {name} cannot give. "
            f"Choose from {', '.join(fitting)}.",
            offset,
        )
    return settings._replace(category_models=[*settings.category_models, (variable.key, name.lower())])


@command
def convert(statement: Statement, token: Token, new_name: Token, using: Any) -> None:
    workspace, catalog = statement.workspace, statement.workspace.catalog
    source = catalog.generator(*named(token))
    if using and _read_family(using.children[0]) != source.family:
        raise Error(
            f"The models of {source.name!r} are {source.family}, and cannot become another kind.", using.meta.start_pos
        )
    workspace.jobs.wait_for(source)
    with workspace.jobs.idle(source), workspace.database.transaction(), located(new_name.start_pos):
        population = catalog.population_of(source)
        Heading("generator", *named(new_name)).require_room(population.name, catalog.generators(population))
        copy = catalog.create_generator(unquote(new_name), population, source.family, False, source.settings)
        catalog.copy_models(source, copy)


@command
def drop_generator(statement: Statement, if_exists: Node | None, token: Token) -> None:
    catalog = statement.workspace.catalog
    if not if_exists or catalog.find_generator(unquote(token)):
        catalog.drop_generator(catalog.generator(*named(token)))
        statement.workspace.jobs.stop_orphans()


@command
def initialize(statement: Statement, count: Token, if_not_exists: Node | None, token: Token) -> None:
    catalog, wanted = statement.workspace.catalog, range(whole(statement, count, least=1, most=MAX_MODELS))
    with statement.workspace.database.transaction():
        generator = catalog.generator(*named(token))
        existing = catalog.models(generator)
        if not if_not_exists and any(number in existing for number in wanted):
            raise Error(
                f"Generator {generator.name!r} has models already. Say INITIALIZE {len(wanted)} MODELS IF NOT EXISTS "
                f"to keep them, or first DROP MODELS FROM {generator.name} to start again.",
                token.start_pos,
            )
        if new := [number for number in wanted if number not in existing]:
            catalog.create_models(generator, new)
            catalog.outdate_refinement(generator)


@command
def drop_models(statement: Statement, models: Node | None, token: Token) -> None:
    workspace, numbers = statement.workspace, model_numbers(models)
    generator = workspace.catalog.generator(*named(token))
    if models is not None:
        select_models(workspace.catalog, generator, numbers, models.meta.start_pos)
    # An analysis is worth waiting for only if some of its models are to stay.
    with workspace.jobs.idle(generator, stop=numbers is None), workspace.database.transaction():
        catalog = workspace.catalog
        catalog.drop_models(generator, numbers or list(catalog.models(generator)))
        (catalog.outdate_refinement if catalog.models(generator) else catalog.drop_refinement)(generator)
