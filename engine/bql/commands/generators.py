"""CREATE, CONVERT and DROP GENERATOR; INITIALIZE and DROP MODELS."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.arguments import (
    CommandArguments,
    name_and_offset,
    position_of,
    read_arguments,
    whole_number,
)
from bayesloom.engine.bql.commands.creation import Creation, guard_against_lost_work
from bayesloom.engine.bql.commands.overrides import (
    OverrideClause,
    read_override,
    refuse_latent,
    register_predictors,
    with_overrides,
)
from bayesloom.engine.bql.items import Brackets
from bayesloom.engine.bql.model_numbers import MODELS, ModelNumbers, read_model_numbers
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located, unknown
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES, SYNONYMS
from bayesloom.engine.limits import MAX_MODELS
from bayesloom.engine.store.catalog import GeneratorSettings
from bayesloom.engine.variables.categories import CATEGORY_MODELS, with_category_model
from bayesloom.engine.variables.variable import Variable
from bayesloom.engine.workspace.selection import select_models


@command("CREATE [OR REPLACE] GENERATOR/METAMODEL", "CREATE [OR REPLACE] ANALYSIS SCHEMA")
def create_generator(cursor: Cursor) -> Action:
    """`CREATE GENERATOR [IF NOT EXISTS] [g] FOR p [USING family[(arguments)]] [(clause; ...)]`."""
    typed_creation, parent = Creation.read(cursor, "generator", "population")
    definition = _GeneratorDefinition.read(cursor)

    def run(statement: Statement) -> None:
        workspace, catalog = statement.workspace, statement.workspace.catalog
        creation = typed_creation.with_parent(catalog.population(*name_and_offset(parent)).name)
        # Even if the generator is kept as it is, so that running a notebook again brings back its functions.
        register_predictors(statement, definition.overrides)
        with guard_against_lost_work(workspace, creation):
            if creation.keeps_existing(old := catalog.find_generator(creation.name)):
                return
            population = catalog.population(*name_and_offset(parent))
            family, settings = definition.resolve(statement, catalog.variables(population))
            if old:
                catalog.drop_generator(old)
            creation.require_no_clash(population.name, catalog.generators(population))
            generator = catalog.create_generator(creation.name, population, family, creation.implicit, settings)
            catalog.save_generator(with_overrides(statement, generator, definition.overrides))

    return run


@dataclass
class _GeneratorDefinition:
    """All that follows the population's name in a CREATE GENERATOR."""

    # After WITH BASELINE, and then after USING. The last counts.
    families: list[Token] = field(default_factory=list)
    arguments: CommandArguments = field(default_factory=CommandArguments)
    subsample: Token | None = None
    # Each variable with its distribution.
    category_models: list[tuple[Token, Token]] = field(default_factory=list)
    overrides: list[OverrideClause] = field(default_factory=list)

    @classmethod
    def read(cls, cursor: Cursor) -> "_GeneratorDefinition":
        """Read `[WITH BASELINE family[()]] [USING family[(arguments)]] [(clause; ...)]`."""
        definition = cls()
        if cursor.accept("WITH BASELINE"):
            definition.families.append(cursor.name("family"))
        if isinstance(brackets := cursor.peek(), Brackets) and not brackets.items:
            cursor.skip("(")
        if cursor.accept("USING"):
            definition.families.append(cursor.name("family"))
            # Brackets that hold no arguments may hold clauses.
            definition.arguments = (
                cursor.attempt(lambda cursor: read_arguments(cursor, "argument")) or CommandArguments()
            )
        if cursor.sees_brackets():
            with cursor.brackets():
                for _ in cursor.clauses(";", ","):
                    definition._read_clause(cursor)
        return definition

    def _read_clause(self, cursor: Cursor) -> None:
        offset = cursor.offset
        if cursor.accept("SUBSAMPLE"):
            with cursor.brackets() if cursor.sees("(") else nullcontext():
                self.subsample = cursor.number_token()
        elif cursor.accept("SET CATEGORY MODEL FOR"):
            variable = cursor.name("variable")
            cursor.expect("TO/USING")
            self.category_models.append((variable, cursor.name("distribution")))
        elif override := read_override(cursor):
            self.overrides.append(override)
        else:
            cursor.expect("LATENT")
            refuse_latent(offset)

    def resolve(self, statement: Statement, variables: Sequence[Variable]) -> tuple[str, GeneratorSettings]:
        """The family's name, and the generator's settings without its overrides."""
        family, settings = [DEFAULT_FAMILY, *map(_family_named, self.families)][-1], GeneratorSettings()
        if self.subsample is not None:
            settings = settings._replace(subsample=whole_number(statement, self.subsample, least=1))
        for variable, distribution in self.category_models:
            settings = _with_category_model(settings, variables, variable, distribution)
        with located(self.families[-1].start_pos if self.families else None):
            options = FAMILIES[family].configure(*self.arguments.values(statement), variables)
        return family, settings._replace(options=options)


def _family_named(token: Token) -> str:
    name = unquote(token).lower()
    if (family := SYNONYMS.get(name, name)) not in FAMILIES:
        raise unknown("kind of generator", unquote(token), [*FAMILIES, *SYNONYMS], token.start_pos)
    return family


def _with_category_model(
    settings: GeneratorSettings, variables: Sequence[Variable], token: Token, distribution: Token
) -> GeneratorSettings:
    variable, (name, offset) = variables[position_of(variables, token)], name_and_offset(distribution)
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


@command("CONVERT")
def convert(cursor: Cursor) -> Action:
    name = cursor.name("generator")
    cursor.expect("TO")
    new_name = cursor.name()
    family = cursor.name("family") if cursor.accept("USING") else None

    def run(statement: Statement) -> None:
        workspace, catalog = statement.workspace, statement.workspace.catalog
        source = catalog.generator(*name_and_offset(name))
        if family and _family_named(family) != source.family:
            raise Error(
                f"The models of {source.name!r} are {source.family}, and cannot become another kind.", family.start_pos
            )
        workspace.jobs.wait_for(source)
        with workspace.jobs.idle(source), workspace.database.transaction(), located(new_name.start_pos):
            population = catalog.population_of(source)
            Creation("generator", *name_and_offset(new_name)).require_no_clash(
                population.name, catalog.generators(population)
            )
            copy = catalog.create_generator(unquote(new_name), population, source.family, False, source.settings)
            catalog.copy_models(source, copy)

    return run


@command("DROP GENERATOR/METAMODEL", "DROP ANALYSIS SCHEMA")
def drop_generator(cursor: Cursor) -> Action:
    if_exists, name = cursor.accept("IF EXISTS"), cursor.name("generator")

    def run(statement: Statement) -> None:
        catalog = statement.workspace.catalog
        if not if_exists or catalog.find_generator(unquote(name)):
            catalog.drop_generator(catalog.generator(*name_and_offset(name)))
            statement.workspace.jobs.stop_orphans()

    return run


@command("INITIALIZE")
def initialize_models(cursor: Cursor) -> Action:
    count = cursor.number_token()
    cursor.expect(MODELS)
    if_not_exists = cursor.accept("IF NOT EXISTS")
    cursor.expect("FOR")
    name = cursor.name("generator")

    def run(statement: Statement) -> None:
        catalog, wanted = statement.workspace.catalog, range(whole_number(statement, count, least=1, most=MAX_MODELS))
        with statement.workspace.database.transaction():
            generator = catalog.generator(*name_and_offset(name))
            existing = catalog.models(generator)
            if not if_not_exists and any(number in existing for number in wanted):
                raise Error(
                    f"Generator {generator.name!r} has models already. Say INITIALIZE {len(wanted)} MODELS IF NOT "
                    f"EXISTS to keep them, or first DROP MODELS FROM {generator.name} to start again.",
                    name.start_pos,
                )
            if new := [number for number in wanted if number not in existing]:
                catalog.create_models(generator, new)
                catalog.outdate_refinement(generator)

    return run


@command(f"DROP {MODELS}")
def drop_models(cursor: Cursor) -> Action:
    numbers, offset = cursor.attempt(read_model_numbers) or ModelNumbers(None, None)
    cursor.expect("FROM")
    name = cursor.name("generator")

    def run(statement: Statement) -> None:
        workspace, catalog = statement.workspace, statement.workspace.catalog
        generator = catalog.generator(*name_and_offset(name))
        if numbers is not None:
            select_models(catalog, generator, numbers, offset)
        # An analysis is worth waiting for only if some of its models are to stay.
        with workspace.jobs.idle(generator, stop=numbers is None), workspace.database.transaction():
            catalog.drop_models(generator, numbers or list(catalog.models(generator)))
            (catalog.outdate_refinement if catalog.models(generator) else catalog.drop_refinement)(generator)

    return run
