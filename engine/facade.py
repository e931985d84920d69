"""All that the magics and widgets may know of a database, beyond what BQL tells them.

Things are named by text, and described by plain values. This module also passes on the few functions of the store
that a front end needs, so that none imports the store or the workspace.
"""

import io
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import pandas as pd

from bayesloom.engine.arrays import Bools
from bayesloom.engine.bql.commands.dump import dump_models
from bayesloom.engine.bql.dot_registry import DotCall
from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.connection import Connection, progress_listener
from bayesloom.engine.families import has_views, listing
from bayesloom.engine.notes import pass_on
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.threads import count_threads
from bayesloom.engine.store.catalog import Generator, Population, prefer_whole_models
from bayesloom.engine.store.frames import to_arrow
from bayesloom.engine.store.quoting import literal as literal
from bayesloom.engine.store.quoting import quote as quote
from bayesloom.engine.store.tables import ROWS, TABLES
from bayesloom.engine.variables.variable import Variable

T = TypeVar("T")


class PopulationInfo(NamedTuple):
    # It stays the same through a renaming.
    id: int
    name: str
    table: str
    # Grows whenever its variables or their cells change.
    revision: int


class GeneratorInfo(NamedTuple):
    name: str
    population: str
    family: str
    # Whether its models have views and clusters, as CrossCat's do.
    has_views: bool
    settings: Mapping[str, Any]


class ModelsByState(NamedTuple):
    """A generator's models, by how far they have come."""

    initialized: tuple[int, ...] = ()
    # They hold some work, if only a draft.
    saved: tuple[int, ...] = ()
    # They have had all of their first fit.
    whole: tuple[int, ...] = ()
    # A query that does not wait can be answered from these.
    answering: tuple[int, ...] = ()


class Listener(NamedTuple):
    """Hears what the statements of one cell, or one click, have to say."""

    on_note: Callable[[str], None] = lambda note: None
    on_job: Callable[[Job], None] = lambda job: None
    # It is told the share of a long query that is done, and stops the query by raising.
    on_progress: Callable[[float], None] = lambda fraction: None


_NO_LISTENER = Listener(pass_on)
_listener: ContextVar[Listener] = ContextVar("listener", default=_NO_LISTENER)


class DatabaseFacade:
    """A front end's view of a connection. Names ignore case; an unknown one is an error that points at `offset`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._workspace = workspace = connection.workspace
        self._tables, self._catalog = workspace.tables, workspace.catalog

    @classmethod
    def for_dot_command(cls, call: DotCall) -> Self:
        """The database on which a dot command is being run."""
        return cls(Connection(call.statement.workspace))

    # The database as a whole

    @property
    def path(self) -> Path | None:
        """None for a database in memory."""
        return self._workspace.path

    @property
    def is_new(self) -> bool:
        """Whether this connection created it."""
        return self._workspace.database.is_new

    @property
    def seed(self) -> int:
        return self._workspace.seed

    @property
    def revision(self) -> int:
        """Starts at 0, and grows whenever a table, population, generator or model changes."""
        return self._workspace.revision

    def use_threads(self, n_jobs: int | None) -> None:
        """Limit analyses and queries to so many threads; None for one a core."""
        self._workspace.n_threads = count_threads(n_jobs)

    def use_cluster(self, client: Any) -> None:
        """Fit models on a Dask client's cluster from now on; None to fit them here."""
        self._workspace.analyses.client = client

    # Tables

    def table_names(self) -> list[str]:
        return self._tables.names()

    def find_table(self, name: str) -> str | None:
        """The table's name as it was first spelt; None if there is no such table."""
        return self._tables.find(name)

    def columns(self, table: str) -> dict[str, str]:
        """Each column's SQL type, in order."""
        return self._tables.columns(table)

    def column_name(self, table: str, name: str, offset: int | None = None) -> str:
        """The column's name as the table spells it."""
        return self._tables.column(table, name, offset)

    def count_rows(self, table: str) -> int:
        return self._tables.count(table)

    def stores_index(self, table: str) -> bool:
        """Whether some of its columns are the index of the DataFrame that it was made from."""
        return bool(self._tables.origin(table).index)

    def cached_for_table(self, table: str, key: str, compute: Callable[[], T]) -> T:
        """Keep a value under `key` until the table changes. Changes to models leave it be."""
        return self._workspace.database.cached(
            ("front end", key, table.lower()), [TABLES, (ROWS, table.lower())], compute
        )

    @contextmanager
    def import_once(self, name: str, create: Callable[[str], object]) -> Iterator[str]:
        """Have `create` make a table under a free name: `name`, or else name_2, name_3 and so on.

        Gives that table's name or, if an earlier one of those names holds the same data, drops it and gives the
        earlier one's. The new table is also dropped if the block fails.
        """
        names = (name if number == 1 else f"{name}_{number}" for number in itertools.count(1))
        earlier = list(itertools.takewhile(self.find_table, names))
        create(table := f"{name}_{len(earlier) + 1}" if earlier else name)
        is_kept = False
        try:
            fingerprint = self._tables.fingerprint(table) if earlier else None
            twin = next((known for known in earlier if self._tables.fingerprint(known) == fingerprint), None)
            yield self._tables.require(twin or table)
            is_kept = twin is None
        finally:
            if not is_kept:
                self.connection.execute(f"DROP TABLE IF EXISTS {quote(table)}")

    # Populations, generators and models

    def populations(self, table: str | None = None) -> list[PopulationInfo]:
        """All of them, or those of one table, from the oldest on."""
        return [_describe_population(population) for population in self._catalog.populations(table)]

    def find_population(self, name: str) -> PopulationInfo | None:
        return self.population(name) if self._catalog.find_population(name) else None

    def population(self, name: str) -> PopulationInfo:
        return _describe_population(self._catalog.population(name))

    def variables(self, population: str) -> list[Variable]:
        """The modelled columns, in table order."""
        return list(self._catalog.variables(self._catalog.population(population)))

    def generators(self, population: str | None = None) -> list[GeneratorInfo]:
        """All of them, or those of one population, from the oldest on."""
        owner = None if population is None else self._catalog.population(population)
        return [self._describe_generator(generator) for generator in self._catalog.generators(owner)]

    def generator(self, name: str, offset: int | None = None) -> GeneratorInfo:
        return self._describe_generator(self._catalog.generator(name, offset))

    def _describe_generator(self, generator: Generator) -> GeneratorInfo:
        population, settings = self._catalog.population_of(generator).name, generator.settings._asdict()
        return GeneratorInfo(generator.name, population, generator.family, has_views(generator), settings)

    def models(self, generator: str) -> ModelsByState:
        found = self._catalog.generator(generator)
        statuses, revision = self._catalog.models(found), self._catalog.population_of(found).revision
        saved = [number for number, status in statuses.items() if status.revision is not None]
        whole = [number for number, status in statuses.items() if status.iterations]
        # A query brings outdated models up to date, unless an analysis is running.
        is_idle = self._workspace.jobs.running_for(found) is None
        usable = [number for number in saved if is_idle or statuses[number].revision == revision]
        return ModelsByState(tuple(statuses), tuple(saved), tuple(whole), tuple(prefer_whole_models(statuses, usable)))

    def list_first_model(self, generator: str, part: str) -> pd.DataFrame:
        """The "edges" or "states" of a generator's first model."""
        found = self._catalog.generator(generator)
        population = self._catalog.population_of(found)
        return listing(found, part, lambda: self._workspace.ensembles.of(population, found, None, plain=True))

    def dump_models(self, population: str) -> dict[str, Any]:
        """A population's stattypes, labels, partitions and hyperparameters, ready for `json.dump`."""
        return dump_models(self._workspace, population)

    def predictor_names(self) -> list[str]:
        """What has been registered for OVERRIDE ... USING."""
        return list(self._workspace.overrides.names)

    # Queries, analyses and notes

    def query(self, bql: str, params: Parameters = None) -> pd.DataFrame:
        """A query's result under the tables' own column names, with no column made its index."""
        with self._tables.without_index():
            result = self.connection.execute(bql, params)
        assert result is not None
        return result

    def without_waiting(self) -> AbstractContextManager[None]:
        """In this block and thread, queries go before any analysis, and answer from the models saved so far."""
        return self._workspace.jobs.without_waiting()

    def running_jobs(self) -> list[Job]:
        return self._workspace.jobs.running()

    def running_job(self, generator: str) -> Job | None:
        return self._workspace.jobs.running_for(self._catalog.generator(generator))

    @contextmanager
    def listen(self, listener: Listener) -> Iterator[None]:
        """Tell `listener` of the notes, jobs and progress of the statements that this thread runs in the block.

        A click can be answered while a cell runs, so each thread has its own listener.
        """
        listeners = self._workspace.listeners
        listeners.on_note = lambda note: _listener.get().on_note(note)
        listeners.on_job = lambda job: _listener.get().on_job(job)
        token, progress_token = _listener.set(listener), progress_listener.set(listener.on_progress)
        try:
            yield
        finally:
            _listener.reset(token)
            progress_listener.reset(progress_token)

    def notify(self, note: str) -> None:
        """Tell the user something beside a statement's result."""
        self._workspace.notify(note)


def _describe_population(population: Population) -> PopulationInfo:
    return PopulationInfo(population.id, population.name, population.table, population.revision)


# Files. Their readers and writers are imported on first use, so that loading the extension stays quick.


def is_data_file(path: Path) -> bool:
    """Whether the path has an ending that tables usually have."""
    from bayesloom.engine.store.files import reading

    return reading.is_data_file(path)


def sheets_of(path: Path) -> dict[str, int]:
    """The number of lines in each sheet of a workbook that has several; nothing for any other file."""
    from bayesloom.engine.store.files import reading

    return reading.sheets_of(path)


def to_xlsx(frame: pd.DataFrame, marked: Bools | None = None) -> bytes:
    """A workbook of the frame's columns, in which text stays text, and the `marked` cells are tinted."""
    from bayesloom.engine.store.files.writing import workbook_bytes

    return workbook_bytes(_columns_as_arrow(frame), marked=marked)


def to_csv(frame: pd.DataFrame) -> tuple[bytes, str]:
    """A CSV file of the frame's columns, whose text no spreadsheet runs; and a remark if that changed a cell."""
    from bayesloom.engine.store.files.writing import guarded_csv

    return guarded_csv(frame)


def to_parquet(frame: pd.DataFrame) -> bytes:
    """A Parquet file of the frame's columns."""
    from pyarrow import parquet

    parquet.write_table(_columns_as_arrow(frame), content := io.BytesIO())
    return content.getvalue()


def _columns_as_arrow(frame: pd.DataFrame) -> Any:
    # A result's names may clash, as a table's cannot.
    numbered = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    return to_arrow(numbered).table.rename_columns([str(name) for name in frame.columns])
