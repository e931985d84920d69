"""What a query is about: a population, and the models that answer for it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.bql.compiler import Compiler
from bayesloom.engine.bql.items import Items, tokens_of
from bayesloom.engine.bql.model_numbers import MODELS, read_model_numbers
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, Outdated, located, unknown
from bayesloom.engine.findings_cache import FindingsCache
from bayesloom.engine.inference.prediction import tolerance_of
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import CATALOG, VARIABLES, Generator, Population
from bayesloom.engine.store.tables import ROWS, TABLES
from bayesloom.engine.variables.variable import Variable
from bayesloom.engine.workspace import Workspace
from bayesloom.engine.workspace.selection import select_generators, select_models

T = TypeVar("T")

MOST_CELLS_KEPT = 40_000_000


@dataclass
class QueryPopulation:
    """A population as one query sees it: its table, its variables, and the models that the query chose."""

    compiler: Compiler
    # What the catalog holds of it.
    record: Population
    # Where the population is named.
    offset: int | None
    generator: Generator | None = None
    numbers: Sequence[int] | None = None

    @classmethod
    def read(cls, compiler: Compiler, cursor: Cursor) -> "QueryPopulation":
        """Read a population's name. A generator's stands for its population, modelled by it alone."""
        name, catalog = cursor.name("population"), compiler.execution.workspace.catalog
        if not catalog.find_population(unquote(name)) and (generator := catalog.find_generator(unquote(name))):
            return cls(compiler, catalog.population_of(generator), name.start_pos, generator)
        return cls(compiler, catalog.population(unquote(name), name.start_pos), name.start_pos)

    def read_models(self, cursor: Cursor) -> "QueryPopulation":
        """Read `[MODELED BY g] [USING MODELS set]`, and check it even if no model turns out to be needed."""
        if cursor.accept("MODELED/MODELLED"):
            cursor.expect("BY")
            name = cursor.name("generator")
            self.generator = self.workspace.catalog.generator(unquote(name), name.start_pos)
            with located(name.start_pos):
                select_generators(self.workspace.catalog, self.record, self.generator)
        if cursor.accept(f"USING {MODELS}"):
            self.numbers, offset = read_model_numbers(cursor)
            with located(offset):
                for generator in select_generators(self.workspace.catalog, self.record, self.generator):
                    select_models(self.workspace.catalog, generator, self.numbers)
        return self

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def table(self) -> str:
        return self.record.table

    @property
    def workspace(self) -> Workspace:
        return self.compiler.execution.workspace

    @cached_property
    def variables(self) -> Sequence[Variable]:
        return self.workspace.catalog.variables(self.record)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The chosen models together. Any that are unfitted or out of date are fitted first."""
        with located(self.offset):
            return self._read_consistently(
                lambda: self.workspace.ensembles.of(self.record, self.generator, self.numbers)
            )

    @cached_property
    def unrefined(self) -> Ensemble:
        """The models without their refinement, for questions about views and clusters."""
        with located(self.offset):
            return self._read_consistently(
                lambda: self.workspace.ensembles.of(self.record, self.generator, self.numbers, True)
            )

    @cached_property
    def dataset(self) -> Dataset:
        """The table, encoded. A large one's columns are read one at a time, and not kept."""
        if not self.is_large:
            return self._read_consistently(lambda: self.workspace.datasets.of(self.record))
        read = partial(datasets.read, self.workspace.tables, self.table)
        rows = read([], design=self.record.design)
        return replace(rows, variables=self.variables, column=lambda j: read([self.variables[j]]).column(0))

    @property
    def rules(self) -> list[Rule]:
        return self.workspace.rules.of(self.record)

    @cached_property
    def survey(self) -> FindingsCache:
        """The findings worked out from the table so far. They outlast changes to the models."""
        topics = [(VARIABLES, self.record.id), TABLES, (ROWS, self.table.lower())]
        key, dataset = ("survey", self.record.id), self.dataset
        return self.workspace.database.cached(key, topics, lambda: FindingsCache(dataset, self.workspace.seed))

    def read_ahead(self) -> None:
        """Get ready to answer from DuckDB's threads, which cannot use the database while a query holds it."""

        def refuse(variable: int) -> Floats:
            raise Error("This table is too large to be read by a subquery that depends on an outer row.", self.offset)

        _ = self.ensemble, self.unrefined, self.columns, self.survey
        self.dataset = replace(self.dataset, column=refuse) if self.is_large else self.dataset

    def _read_consistently(self, read: Callable[[], T]) -> T:
        """Call `read`. If another thread changes the variables meanwhile, the query has to start again."""
        variables, value = self.variables, read()
        now = self.workspace.catalog.variables(self.record)
        if now is not variables and (len(now) != len(variables) or not all(map(Variable.matches, now, variables))):
            raise Outdated("The population changed while the query was being read. Run it again.", self.offset)
        return value

    @property
    def is_large(self) -> bool:
        """Whether the table has too many cells to keep encoded in memory."""
        return self.workspace.tables.count(self.table) * len(self.variables) > MOST_CELLS_KEPT

    @cached_property
    def columns(self) -> dict[str, str]:
        """The SQL type of each of the table's columns, modelled or not."""
        return self.workspace.tables.columns(self.table)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each variable's position, by its name in small letters."""
        return {variable.name.lower(): position for position, variable in enumerate(self.variables)}

    def position(self, name: Token) -> int:
        """The position of the variable that a token names; an error if there is none."""
        if (position := self.positions.get(unquote(name).lower())) is not None:
            return position
        if unquote(name).lower() in map(str.lower, self.columns):
            raise Error(
                f"Population {self.name!r} does not model {unquote(name)!r}. "
                f"ALTER POPULATION {self.name} ADD VARIABLE {name} adds it.",
                name.start_pos,
            )
        raise unknown("variable", unquote(name), (variable.name for variable in self.variables), name.start_pos)

    def cast(self, position: int) -> str:
        """What makes a variable's value, which has been through pandas, one of its column's SQL type again."""
        variable = self.variables[position]
        sql_type = self.columns[variable.name]
        is_kept = sql_type in ("VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN")
        return f"::{sql_type}" if sql_type == "DATE" or (variable.labels is not None and not is_kept) else ""

    def tolerance(self, position: int) -> float:
        """How near a number's prediction must be to count as right, for its confidence."""
        topics = [CATALOG, TABLES, (ROWS, self.table.lower())]
        key = ("tolerance", self.record.id, position)
        return self.workspace.database.cached(key, topics, lambda: tolerance_of(self.dataset, position))

    def repeatable_rng(self) -> np.random.Generator:
        """A generator for an estimate, which should come out the same each time that it is asked for."""
        return np.random.default_rng(self.workspace.seed)

    def fresh_rng(self, query: Items) -> np.random.Generator:
        """A generator for new rows. It depends only on the seed, the query, and how often the connection has run it."""
        stream = zlib.crc32(" ".join(tokens_of(query)).lower().encode(errors="replace"))
        draws = self.compiler.execution.draws
        draws[stream] += 1
        return np.random.default_rng([self.workspace.seed, stream, draws[stream]])
