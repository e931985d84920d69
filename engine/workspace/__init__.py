"""An open database with its running analyses: everything that a statement acts on."""

import atexit
import os
import weakref
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.running.jobs import checked_client
from bayesloom.engine.running.threads import count_threads
from bayesloom.engine.store.catalog import Catalog
from bayesloom.engine.store.database import Database
from bayesloom.engine.store.opening import as_path
from bayesloom.engine.store.tables import Tables
from bayesloom.engine.workspace.analyses import Analyses
from bayesloom.engine.workspace.datasets import Datasets
from bayesloom.engine.workspace.ensembles import Ensembles
from bayesloom.engine.workspace.jobs import JobRegistry
from bayesloom.engine.workspace.listeners import Listeners
from bayesloom.engine.workspace.model_cache import ModelCache
from bayesloom.engine.workspace.overrides import GeneratorOverrides
from bayesloom.engine.workspace.refitting import Refitter
from bayesloom.engine.workspace.rules import PopulationRules

_SECONDS_TO_STOP = 5

_open: "weakref.WeakSet[Workspace]" = weakref.WeakSet()


class Workspace:
    """Puts the parts together, and saves and closes them. Each part has one job, and a module that says what it is.

    Workers need the database's lock to save, so nothing that waits for a job may be called while holding it.
    """

    def __init__(self, path: str | os.PathLike[str] | None, seed: int, n_jobs: int | None, client: Any = None) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise Error(f"The seed must be a whole number, 0 or more; it is {seed!r}.")
        self.seed, client = int(seed), checked_client(client)
        self.database = Database(path, count_threads(n_jobs))
        self.path = self.database.path
        self.tables = Tables(self.database)
        self.catalog = Catalog(self.database, self.tables)
        self.listeners = Listeners()
        self.jobs = JobRegistry(self.catalog)
        self.datasets = Datasets(self.catalog)
        self.rules = PopulationRules(self.catalog)
        self.overrides = GeneratorOverrides(self.catalog)
        cache = ModelCache(self.catalog)
        self.analyses = Analyses(self.catalog, self.datasets, self.jobs, cache, self.listeners, self.seed, client)
        self.refitter = Refitter(self.catalog, self.jobs, self.analyses)
        self.ensembles = Ensembles(
            self.catalog, self.jobs, self.refitter, cache, self.rules, self.overrides, self.listeners
        )
        _open.add(self)

    @property
    def n_threads(self) -> int:
        """For analyses, queries and DuckDB alike."""
        return self.database.n_threads

    @n_threads.setter
    def n_threads(self, n_threads: int) -> None:
        self.database.n_threads = n_threads

    @property
    def revision(self) -> int:
        """Grows whenever a table, the catalog or a model changes."""
        return self.database.revision

    def notify(self, note: str) -> None:
        """Tell the user something beside a statement's result."""
        self.listeners.on_note(note)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy everything to a new file, once the running analyses have ended."""
        with self.jobs.idle():
            if self.database.in_transaction:
                raise Error("A transaction is open. COMMIT or ROLLBACK it before saving.")
            self.tables.save(as_path(path))

    def close(self) -> None:
        """Stop the analyses and close the database. A worker that is slow to stop can save nothing more."""
        self.jobs.stop(timeout=_SECONDS_TO_STOP)
        self.database.close()


@atexit.register
def _close_files() -> None:
    """Python may exit without freeing a connection, which would leave a file's latest changes in its log."""
    for workspace in list(_open):
        if workspace.path:
            workspace.close()
