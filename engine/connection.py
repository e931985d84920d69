"""The Python door to BQL."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import duckdb
import numpy as np
import pandas as pd

from bayesloom.engine.bql import commands, forms  # noqa: F401 - importing them registers their statements.
from bayesloom.engine.bql.execution import STREAM_IT
from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.bql.rendering import plain_message
from bayesloom.engine.bql.script import split_script
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import Frame
from bayesloom.engine.inference.diagnostics import Diagnostics, diagnose
from bayesloom.engine.running.bar import progress_bar
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.progress import Watch, report, watched
from bayesloom.engine.running.threads import limited_to
from bayesloom.engine.workspace import Workspace

_SECONDS_BETWEEN_LOOKS = 0.1


class Connection:
    """A database of tables, populations and models. Make one with `bayesloom.connect`."""

    def __init__(self, workspace: Workspace, progress: bool = False) -> None:
        self.workspace, self._shows_bar = workspace, progress
        # A front end replaces this. It is told how far a long query has got, and 1 when that has ended.
        self.on_progress: Callable[[float], None] = lambda fraction: None
        self._watches: list[Watch] = []
        self._draws: Counter[int] = Counter()

    def import_frame(self, name: str, frame: Frame) -> None:
        """Copy a pandas or Polars DataFrame, or an Arrow table, into a new table."""
        self.workspace.tables.create_from(name, frame)

    def register(self, name: str, using: Any) -> None:
        """Let `OVERRIDE ... USING name` mean a function or an estimator, for as long as this connection is open.

        A database file keeps only the name, so this is needed again each time that the file is opened.

        Parameters
        ----------
        name : str
            As it is written after USING. Case is ignored.
        using : function or scikit-learn estimator
            A function takes a Series for each given variable, and returns the overridden one's values.
        """
        self.workspace.overrides.register(str(name), using)

    def execute(self, text: str, params: Parameters = None) -> pd.DataFrame | None:
        """Run statements in order, waiting for each ANALYZE. Returns the last one's table, if it has one."""
        result = None
        for result in self.run(text, params):
            if isinstance(result, Job):
                self._wait_for(result)
        return result if isinstance(result, pd.DataFrame) else None

    def _wait_for(self, job: Job) -> None:
        with progress_bar(f"Analyzing {job.title}", self._shows_bar):
            while not job.wait(_SECONDS_BETWEEN_LOOKS if self._shows_bar else None):
                report(job.progress.fraction)

    def start(self, text: str, params: Parameters = None) -> Job:
        """Run statements that end in an ANALYZE, and return its job without waiting for it."""
        results = list(self.run(text, params))
        if not results or not isinstance(results[-1], Job):
            raise Error("start() needs statements that end in an ANALYZE; use execute() for others.")
        return results[-1]

    def run(self, text: str, params: Parameters = None, plain_sql: bool = False) -> Iterator[object]:
        """Run one statement for each item taken, and yield its result.

        That is a DataFrame, None, whatever a dot command returns, or the job of an ANALYZE, which goes
        on in the background. A dict of `params` also gives DataFrames that can be queried by name.
        """
        if not isinstance(text, str):
            raise Error(f"A statement must be text; this is a {type(text).__name__}.")
        with _explained(text):
            steps = split_script(text)
            statement = Statement(self.workspace, text, [step.tokens for step in steps], params, plain_sql, self._draws)
        for step in steps:
            self._watches.append(watch := Watch(self.on_progress))
            was_open = self.workspace.database.state == "open"
            try:
                with _explained(text), watched(watch), limited_to(self.workspace.n_threads):
                    result = step.run(statement)
            except Error as error:
                if was_open and self.workspace.database.state == "aborted":
                    error.message += "\nThis has aborted the transaction, and undone all of it. Run ROLLBACK to go on."
                raise
            finally:
                self._watches.remove(watch)
            yield result

    def diagnostics(self, generator: str) -> Diagnostics:
        """A generator's `traces`, a summary of its `models`, their `agreement`, and `advice` if it falls short."""
        workspace = self.workspace
        found = workspace.catalog.generator(str(generator))
        numbers = workspace.refitter.update_models(found, None)
        ensemble = workspace.ensembles.of(workspace.catalog.population_of(found), found, numbers)
        return diagnose(
            ensemble, workspace.datasets.for_training(found), np.random.default_rng(workspace.seed), numbers
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy the whole database to a new file, once running analyses have ended. This connection stays as it is."""
        with _explained(""):
            self.workspace.save(path)

    def interrupt(self) -> None:
        """Stop the running query, from another thread. An analysis goes on; its job has `cancel`."""
        for watch in list(self._watches):
            watch.stop()

    def close(self) -> None:
        """Stop any analysis, keeping what it has finished, and close the database."""
        self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def _explained(text: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise error.within(text) from None
    except duckdb.Error as error:
        raise Error(plain_message(error)) from None
    except MemoryError:
        raise Error(f"The statement ran out of memory. {STREAM_IT}") from None
    except RuntimeError as error:
        # This is how DuckDB passes on Ctrl-C.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def connect(
    path: str | os.PathLike[str] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Connection:
    """Open or create a database file; with no path, the database lives in memory.

    With a `dask.distributed.Client`, ANALYZE runs on its cluster. With `progress`, `execute` draws a bar on standard
    error while it waits for one.
    """
    return Connection(Workspace(path, seed, n_jobs, client), progress)
