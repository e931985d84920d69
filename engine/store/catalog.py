"""Populations, generators and their models. Reads come from memory until a write changes them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store import blobs
from bayesloom.engine.store.database import Database
from bayesloom.engine.store.designs import DesignColumns
from bayesloom.engine.store.tables import Tables, name_taken
from bayesloom.engine.variables.variable import Variable

# The cache's topic for populations and generators. (VARIABLES, id) and (MODELS, id) are those for what is in one.
CATALOG, VARIABLES, MODELS = "catalog", "variables", "models"
# That of a population whose table and variables are as they were when it was made.
FIRST_REVISION = 1
_BYTES_BETWEEN_SWEEPS = 2**25


class Population(NamedTuple):
    id: int
    name: str
    table: str
    # It was given no name, and so goes by its table's.
    implicit: bool
    # Grows whenever its variables or their cells change, so that models must be laid over the table again.
    revision: int
    # Keys are never used twice, since stored models know variables by them.
    last_key: int
    # The columns that hold its rows' weights and sampled groups.
    weights: str | None = None
    groups: str | None = None
    # The columns that guessing left unmodelled, as against those that the user ignored.
    set_aside: tuple[str, ...] = ()

    @property
    def design(self) -> DesignColumns:
        return DesignColumns(self.weights, self.groups)

    def with_design(self, design: DesignColumns) -> "Population":
        return self._replace(weights=design.weights, groups=design.groups)


class GeneratorSettings(NamedTuple):
    """What CREATE GENERATOR said."""

    # From the family's `configure`.
    options: Mapping[str, Any] = {}
    subsample: int | None = None
    # (variable's key, distribution's name).
    category_models: Sequence[tuple[int, str]] = ()
    # Each has the keys of its `target` and `inputs`, and the `name` and `arguments` of what predicts it.
    overrides: Sequence[Mapping[str, Any]] = ()


class Generator(NamedTuple):
    id: int
    population_id: int
    name: str
    family: str
    implicit: bool
    settings: GeneratorSettings


class ModelStatus(NamedTuple):
    iterations: int
    # The user stopped its first fit, so no query starts that again.
    stopped: bool
    # That of the population when the model was saved; None for a model that has not been fitted.
    revision: int | None

    @property
    def is_draft(self) -> bool:
        """Whether it was saved in the course of its first fit."""
        return self.revision is not None and not self.iterations


def prefer_whole_models(statuses: Mapping[int, ModelStatus], numbers: Sequence[int]) -> list[int]:
    """Those of these models that are whole or, if none is, all of them. Drafts would blur whole models' answers."""
    return [number for number in numbers if not statuses[number].is_draft] or list(numbers)


class RefinementStatus(NamedTuple):
    # That of the population when it was saved; None once the models have changed in a way that it must follow.
    revision: int | None
    # The share of its training that a time limit left room for; 0 for a checkpoint, which cannot answer.
    effort: float


def _require_own_name(kind: str, saved: Population | Generator, holder: Population | Generator | None) -> None:
    if not saved.name:
        raise Error(f"A {kind} needs a name.")
    if holder and holder.id != saved.id:
        raise name_taken(kind, holder.name)


class Catalog:
    """The database's populations, generators and models.

    Names ignore case. `find_x` gives None for an unknown one, and `x` an error.
    """

    def __init__(self, database: Database, tables: Tables) -> None:
        self.database = database
        self.tables = tables
        self._last_ids = {"populations": 0, "generators": 0}
        # The bytes written to each table since it was last rebuilt.
        self._garbage: Counter[str] = Counter()

    def _new_id(self, kind: str) -> int:
        """An id that this connection has never given out, since a dropped generator's analysis may still be saving."""
        [(highest,)] = self.database.rows(f"SELECT coalesce(max(id), 0) FROM bayesloom_catalog.{kind}")
        self._last_ids[kind] = max(self._last_ids[kind], highest) + 1
        return self._last_ids[kind]

    def _delete(self, kind: str, id_column: str, id_: int, *about: Any) -> None:
        self.database.record(f"DELETE FROM bayesloom_catalog.{kind} WHERE {id_column} = ?", [id_], about=about)

    def populations(self, table: str | None = None) -> list[Population]:
        def read() -> list[Population]:
            stored = (Population(*row) for row in self.database.rows("FROM bayesloom_catalog.populations ORDER BY id"))
            return [each._replace(set_aside=tuple(each.set_aside)) for each in stored]

        populations = self.database.cached("populations", [CATALOG], read)
        return [known for known in populations if table is None or known.table.lower() == table.lower()]

    def find_population(self, name: str) -> Population | None:
        return next((known for known in self.populations() if known.name.lower() == name.lower()), None)

    def population(self, name: str, offset: int | None = None) -> Population:
        if (population := self.find_population(name)) is None:
            raise unknown("population", name, (known.name for known in self.populations()), offset)
        return population

    def population_of(self, generator: Generator) -> Population:
        for population in self.populations():
            if population.id == generator.population_id:
                return population
        raise Error(f"The population of generator {generator.name!r} has been dropped.")

    def create_population(
        self, name: str, table: str, implicit: bool, variables: Sequence[Variable], design: DesignColumns
    ) -> None:
        # Giving it its variables raises the revision.
        empty = Population(self._new_id("populations"), name, table, implicit, FIRST_REVISION - 1, -1, *design)
        self.set_variables(empty, variables)

    def save_population(self, population: Population) -> None:
        _require_own_name("population", population, self.find_population(population.name))
        with self.database.transaction():
            self._delete("populations", "id", population.id)
            self.database.record(
                "INSERT INTO bayesloom_catalog.populations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [*population[:-1], list(population.set_aside)],
                about=[CATALOG],
            )

    def outdate(self, population: Population) -> None:
        """Raise the population's revision, because its cells have changed."""
        sql = "UPDATE bayesloom_catalog.populations SET revision = revision + 1 WHERE id = ?"
        self.database.record(sql, [population.id], about=[CATALOG])

    def drop_population(self, population: Population) -> None:
        """Drop a population with its generators."""
        with self.database.transaction():
            for generator in self.generators(population):
                self.drop_generator(generator)
            self._delete("rules", "population_id", population.id)
            self._delete("variables", "population_id", population.id, (VARIABLES, population.id))
            self._delete("populations", "id", population.id, CATALOG)

    def drop_table(self, table: str) -> None:
        """Drop a table with its populations."""
        with self.database.transaction():
            for population in self.populations(table):
                self.drop_population(population)
            self.tables.drop(table)

    def variables(self, population: Population) -> list[Variable]:
        """The population's variables, in table order. The list is shared: do not change it."""

        def read() -> list[Variable]:
            query = """SELECT name, stattype, key, description FROM bayesloom_catalog.variables
                WHERE population_id = ? ORDER BY colno"""
            return [
                blobs.variable_from_bytes(
                    name, stattype, key, blob, partial(self.tables.is_blank, population.table, name)
                )
                for name, stattype, key, blob in self.database.rows(query, [population.id])
            ]

        return self.database.cached((VARIABLES, population.id), [(VARIABLES, population.id)], read)

    def set_variables(self, population: Population, variables: Sequence[Variable]) -> None:
        """Save the population with these variables, under a new revision if its models no longer match them."""
        colnos = {name: colno for colno, name in enumerate(self.tables.columns(population.table))}
        before = {variable.key: variable for variable in self.variables(population)}
        is_match = len(before) == len(variables) and all(
            variable.key in before and variable.matches(replace(before[variable.key], name=variable.name))
            for variable in variables
        )
        described = [
            (variable.key, colnos[variable.name], variable.name, variable.stattype, blobs.variable_to_bytes(variable))
            for variable in variables
        ]
        last_key = max(population.last_key, *(variable.key for variable in variables))
        with self.database.transaction():
            self.save_population(population._replace(revision=population.revision + (not is_match), last_key=last_key))
            self._delete("variables", "population_id", population.id)
            self.database.record(
                f"INSERT INTO bayesloom_catalog.variables SELECT ?{', unnest(?)' * 5}",
                [population.id, *map(list, zip(*described, strict=True))],
                about=[(VARIABLES, population.id)],
            )

    def rule_choices(self, population: Population) -> str | None:
        """The rules that the user has added or dropped, as JSON; None if there are no such choices."""
        query = "SELECT choices FROM bayesloom_catalog.rules WHERE population_id = ?"
        return next((choices for (choices,) in self.database.rows(query, [population.id])), None)

    def save_rule_choices(self, population: Population, choices: str) -> None:
        with self.database.transaction():
            self._delete("rules", "population_id", population.id)
            sql = "INSERT INTO bayesloom_catalog.rules VALUES (?, ?)"
            self.database.record(sql, [population.id, choices], about=[CATALOG])

    def generators(self, population: Population | None = None) -> list[Generator]:
        def read() -> list[Generator]:
            rows = self.database.rows("FROM bayesloom_catalog.generators ORDER BY id")
            return [Generator._make([*fields, GeneratorSettings(**json.loads(settings))]) for *fields, settings in rows]

        generators = self.database.cached("generators", [CATALOG], read)
        return [known for known in generators if population is None or known.population_id == population.id]

    def find_generator(self, name: str) -> Generator | None:
        return next((known for known in self.generators() if known.name.lower() == name.lower()), None)

    def generator(self, name: str, offset: int | None = None) -> Generator:
        if (generator := self.find_generator(name)) is None:
            raise unknown("generator", name, (known.name for known in self.generators()), offset)
        return generator

    def create_generator(
        self, name: str, population: Population, family: str, implicit: bool, settings: GeneratorSettings
    ) -> Generator:
        generator = Generator(self._new_id("generators"), population.id, name, family, implicit, settings)
        self.save_generator(generator)
        return generator

    def save_generator(self, generator: Generator) -> None:
        _require_own_name("generator", generator, self.find_generator(generator.name))
        with self.database.transaction():
            self._delete("generators", "id", generator.id)
            self.database.record(
                "INSERT INTO bayesloom_catalog.generators VALUES (?, ?, ?, ?, ?, ?)",
                [*generator[:-1], json.dumps(generator.settings._asdict())],
                about=[CATALOG],
            )

    def drop_generator(self, generator: Generator) -> None:
        with self.database.transaction():
            self.drop_refinement(generator)
            self._delete("models", "generator_id", generator.id, (MODELS, generator.id))
            self._delete("generators", "id", generator.id, CATALOG)

    def models(self, generator: Generator) -> dict[int, ModelStatus]:
        def read() -> dict[int, ModelStatus]:
            query = """SELECT number, iterations, stopped, revision FROM bayesloom_catalog.models
                WHERE generator_id = ? ORDER BY number"""
            return {number: ModelStatus(*status) for number, *status in self.database.rows(query, [generator.id])}

        return self.database.cached((MODELS, generator.id), [(MODELS, generator.id)], read)

    def _change_models(self, generator: Generator, sql: str, *parameters: Any) -> None:
        with self.database.transaction():
            self.database.record(sql, [generator.id, *parameters], about=[(MODELS, generator.id)])

    def create_models(self, generator: Generator, numbers: Sequence[int]) -> None:
        sql = "INSERT INTO bayesloom_catalog.models SELECT ?, unnest(?::INTEGER[]), 0, false, NULL, NULL"
        self._change_models(generator, sql, list(numbers))

    def copy_models(self, source: Generator, target: Generator) -> None:
        sql = """INSERT INTO bayesloom_catalog.models
            SELECT ?, * EXCLUDE (generator_id) FROM bayesloom_catalog.models WHERE generator_id = ?"""
        with self.database.transaction():
            self._change_models(target, sql, source.id)
            self._change_models(target, sql.replace(".models", ".refinements"), source.id)

    def drop_models(self, generator: Generator, numbers: Sequence[int]) -> None:
        sql = "DELETE FROM bayesloom_catalog.models WHERE generator_id = ? AND number IN ?::INTEGER[]"
        self._change_models(generator, sql, list(numbers))

    def mark_stopped(self, generator: Generator, numbers: Sequence[int]) -> None:
        sql = """UPDATE bayesloom_catalog.models SET stopped = true
            WHERE generator_id = ? AND number IN ?::INTEGER[] AND iterations = 0"""
        self._change_models(generator, sql, list(numbers))

    def read_models(self, generator: Generator, numbers: Sequence[int]) -> dict[int, Arrays]:
        """The arrays of those of these models that have been fitted, by number and in that order."""
        query = """SELECT number, arrays FROM bayesloom_catalog.models
            WHERE generator_id = ? AND number IN ?::INTEGER[] AND revision IS NOT NULL"""
        found = sorted(self.database.rows(query, [generator.id, list(numbers)]))
        return {number: blobs.arrays_from_bytes(blob) for number, blob in found}

    def read_model(self, generator: Generator, number: int) -> Arrays | None:
        """One model's arrays; None if it has not been fitted."""
        return self.read_models(generator, [number]).get(number)

    def write_model(
        self, generator: Generator, revision: int, number: int, arrays: Arrays, new_iterations: int
    ) -> None:
        """Save a model, unless it has been dropped meanwhile."""
        blob = blobs.arrays_to_bytes(arrays)
        with self.database.transaction():
            if status := self.models(generator).get(number):
                # Deleting and inserting a large BLOB is twice as fast as updating it.
                self.drop_models(generator, [number])
                sql = "INSERT INTO bayesloom_catalog.models VALUES (?, ?, ?, ?, ?, ?)"
                iterations = status.iterations + new_iterations
                is_stopped = status.stopped and not iterations
                self._change_models(generator, sql, number, iterations, is_stopped, revision, blob)
                self._compact_if_due("models", len(blob), len(blob) * len(self.models(generator)))

    def refinement(self, generator: Generator) -> RefinementStatus | None:
        def read() -> list[RefinementStatus]:
            query = "SELECT revision, effort FROM bayesloom_catalog.refinements WHERE generator_id = ?"
            return [RefinementStatus(*row) for row in self.database.rows(query, [generator.id])]

        return next(iter(self.database.cached(("refinement", generator.id), [(MODELS, generator.id)], read)), None)

    def read_refinement(self, generator: Generator) -> Arrays | None:
        query = "SELECT arrays FROM bayesloom_catalog.refinements WHERE generator_id = ?"
        return next((blobs.arrays_from_bytes(blob) for (blob,) in self.database.rows(query, [generator.id])), None)

    def write_refinement(self, generator: Generator, revision: int, arrays: Arrays) -> None:
        """Save a generator's refinement, unless its models have been dropped meanwhile."""
        blob = blobs.arrays_to_bytes(arrays)
        with self.database.transaction():
            if self.models(generator):
                self.drop_refinement(generator)
                sql = "INSERT INTO bayesloom_catalog.refinements VALUES (?, ?, ?, ?)"
                self._change_models(generator, sql, revision, float(arrays["effort"]), blob)
                self._compact_if_due("refinements", len(blob), len(blob))

    def outdate_refinement(self, generator: Generator) -> None:
        self._change_models(
            generator, "UPDATE bayesloom_catalog.refinements SET revision = NULL WHERE generator_id = ?"
        )

    def drop_refinement(self, generator: Generator) -> None:
        self._change_models(generator, "DELETE FROM bayesloom_catalog.refinements WHERE generator_id = ?")

    def _compact_if_due(self, table: str, n_written: int, n_living: int) -> None:
        """Rebuild a catalog table once enough has been written to it. In memory, DuckDB never frees a deleted row."""
        self._garbage[table] += n_written
        if self.database.path is None and self._garbage[table] > max(_BYTES_BETWEEN_SWEEPS, n_living):
            self.database.record(f"CREATE OR REPLACE TABLE bayesloom_catalog.{table} AS FROM bayesloom_catalog.{table}")
            self._garbage[table] = 0
