"""Populations, generators and their models."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store import blobs
from bayesloom.engine.store.database import Database
from bayesloom.engine.variables.variable import Variable


class Population(NamedTuple):
    id: int
    name: str
    table: str
    # It was given no name, and so goes by its table's.
    implicit: bool


class Generator(NamedTuple):
    id: int
    population_id: int
    name: str
    family: str
    options: Mapping[str, Any]
    implicit: bool


class ModelStatus(NamedTuple):
    # 0 for a model that has not been fitted.
    iterations: int
    # The user stopped its first fit, so queries go on without it.
    stopped: bool


class Catalog:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows
        self._transaction = database.transaction

    def populations(self) -> list[Population]:
        return [Population(*row) for row in self._rows("FROM bayesloom_catalog.populations ORDER BY id")]

    def population(self, name: str, offset: int | None = None) -> Population:
        populations = {population.name.lower(): population for population in self.populations()}
        if name.lower() not in populations:
            raise unknown("population", name, (known.name for known in populations.values()), offset)
        return populations[name.lower()]

    def population_of(self, generator: Generator) -> Population:
        return next(population for population in self.populations() if population.id == generator.population_id)

    def create_population(self, name: str, table: str, implicit: bool, variables: Sequence[Variable]) -> None:
        if any(population.name.lower() == name.lower() for population in self.populations()):
            raise Error(f"There is already a population named {name!r}. Drop it, or choose another name.")
        [(population_id,)] = self._rows("SELECT nextval('bayesloom_catalog.ids')")
        self._rows(
            "INSERT INTO bayesloom_catalog.populations VALUES (?, ?, ?, ?)",
            (population_id, name, table, implicit),
        )
        described = [
            (variable.key, variable.name, variable.stattype, blobs.variable_to_bytes(variable))
            for variable in variables
        ]
        self._rows(
            "INSERT INTO bayesloom_catalog.variables SELECT ?, unnest(?), unnest(?), unnest(?), unnest(?)",
            (population_id, *map(list, zip(*described, strict=True))),
        )

    def variables(self, population: Population) -> list[Variable]:
        """In table order."""
        query = """SELECT name, stattype, colno, description FROM bayesloom_catalog.variables
            WHERE population_id = ? ORDER BY colno"""
        return [blobs.variable_from_bytes(*row) for row in self._rows(query, (population.id,))]

    def generators(self) -> list[Generator]:
        rows = self._rows("FROM bayesloom_catalog.generators ORDER BY id")
        return [
            Generator(id_, population, name, family, json.loads(options), implicit)
            for id_, population, name, family, options, implicit in rows
        ]

    def generator(self, name: str, offset: int | None = None) -> Generator:
        generators = {generator.name.lower(): generator for generator in self.generators()}
        if name.lower() not in generators:
            raise unknown("generator", name, (known.name for known in generators.values()), offset)
        return generators[name.lower()]

    def create_generator(
        self, name: str, population: Population, family: str, options: Mapping[str, Any], implicit: bool
    ) -> None:
        if any(generator.name.lower() == name.lower() for generator in self.generators()):
            raise Error(f"There is already a generator named {name!r}. Drop it, or choose another name.")
        self._rows(
            "INSERT INTO bayesloom_catalog.generators VALUES (nextval('bayesloom_catalog.ids'), ?, ?, ?, ?, ?)",
            (population.id, name, family, json.dumps(options), implicit),
        )

    def models(self, generator: Generator) -> dict[int, ModelStatus]:
        query = (
            "SELECT number, iterations, stopped FROM bayesloom_catalog.models WHERE generator_id = ? ORDER BY number"
        )
        return {number: ModelStatus(*status) for number, *status in self._rows(query, (generator.id,))}

    def create_models(self, generator: Generator, numbers: Sequence[int]) -> None:
        self._rows(
            "INSERT INTO bayesloom_catalog.models SELECT ?, unnest(?::INTEGER[]), 0, false, NULL",
            (generator.id, list(numbers)),
        )

    def read_model(self, generator: Generator, number: int) -> Arrays | None:
        [(blob,)] = self._rows(
            "SELECT arrays FROM bayesloom_catalog.models WHERE generator_id = ? AND number = ?",
            (generator.id, number),
        )
        return blob and blobs.arrays_from_bytes(blob)

    def write_model(self, generator: Generator, number: int, arrays: Arrays, new_iterations: int) -> None:
        blob = blobs.arrays_to_bytes(arrays)
        # Deleting and inserting a large BLOB is twice as fast as updating it.
        with self._transaction():
            where = "WHERE generator_id = ? AND number = ? RETURNING iterations"
            for (iterations,) in self._rows(f"DELETE FROM bayesloom_catalog.models {where}", (generator.id, number)):
                self._rows(
                    "INSERT INTO bayesloom_catalog.models VALUES (?, ?, ?, false, ?)",
                    (generator.id, number, iterations + new_iterations, blob),
                )

    def mark_stopped(self, generator: Generator, numbers: Sequence[int]) -> None:
        self._rows(
            """UPDATE bayesloom_catalog.models SET stopped = true
            WHERE generator_id = ? AND number IN ? AND iterations = 0""",
            (generator.id, list(numbers)),
        )
