"""The Python door to BQL."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import duckdb
import numpy as np
import pandas as pd

from bayesloom.engine.bql import commands, forms  # noqa: F401 - importing them registers their statements.
from bayesloom.engine.bql.execution import STREAM_IT
from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.bql.script import split_script
from bayesloom.engine.bql.sql_text import plain_message
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import Frame
from bayesloom.engine.inference.diagnostics import Diagnostics, diagnose
from bayesloom.engine.running.bar import progress_bar
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.progress import Watch, report, watched
from bayesloom.engine.running.threads import limited_to
from bayesloom.engine.workspace import Workspace

_SECONDS_BETWEEN_POLLS = 0.1

# While a cell or a click runs statements, its front end is told of their progress in place of `on_progress`.
progress_listener: ContextVar[Callable[[float], None] | None] = ContextVar("progress_listener", default=None)


class Connection:
    """An open database of tables, populations and models, which runs BQL. Make one with `bayesloom.connect`.

    Used in a `with` block, it is closed at the block's end.

    Parameters
    ----------
    workspace : Workspace
        The open database, which `connect` supplies.
    progress : bool, default False
        Whether `execute` draws a bar while it waits for an analysis.

    Attributes
    ----------
    on_progress : callable
        Set it to a function of one number, to be told what share of a long query is done, and 1 when it has ended.
    """

    def __init__(self, workspace: Workspace, progress: bool = False) -> None:
        self.workspace, self._shows_bar = workspace, progress
        self.on_progress: Callable[[float], None] = lambda fraction: None
        self._watches: list[Watch] = []
        self._draws: Counter[int] = Counter()

    def import_frame(self, name: str, frame: Frame) -> None:
        """Copy a DataFrame into a new table. Queries give its dtypes, labels and index back.

        Parameters
        ----------
        name : str
            The table's name, which no other table may have. Case is ignored.
        frame : DataFrame
            A pandas or Polars DataFrame, or an Arrow table.
        """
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
        """Run statements in order, waiting for each ANALYZE to end.

        Parameters
        ----------
        text : str
            BQL or SQL statements with semicolons between them, and dot commands.
        params : dict or sequence, optional
            Values for the placeholders: by name for `:x`, or in order for `?`. A DataFrame in a dict can be queried
            by its key, like a table.

        Returns
        -------
        DataFrame or None
            The last statement's table, if it has one.

        Raises
        ------
        Error
            If a statement is wrong or fails. Those that ran before it keep their effect.
        """
        result = None
        for result in self.run(text, params):
            if isinstance(result, Job):
                self._wait_for(result)
        return result if isinstance(result, pd.DataFrame) else None

    def _wait_for(self, job: Job) -> None:
        with progress_bar(f"Analyzing {job.title}", self._shows_bar):
            while not job.wait(_SECONDS_BETWEEN_POLLS if self._shows_bar else None):
                report(job.progress.fraction)

    def start(self, text: str, params: Parameters = None) -> Job:
        """Run statements that end in an ANALYZE, and leave that going on in the background.

        Parameters
        ----------
        text : str
            As for `execute`. The last statement must be an ANALYZE.
        params : dict or sequence, optional
            Values for the placeholders: by name for `:x`, or in order for `?`. A DataFrame in a dict can be queried
            by its key, like a table.

        Returns
        -------
        Job
            The analysis. It has `progress`, `done`, `wait()` and `cancel()`.
        """
        results = list(self.run(text, params))
        if not results or not isinstance(results[-1], Job):
            raise Error("start() needs statements that end in an ANALYZE; use execute() for others.")
        return results[-1]

    def run(self, text: str, params: Parameters = None, plain_sql: bool = False) -> Iterator[object]:
        """Run statements one at a time, each when its result is asked for.

        Parameters
        ----------
        text : str
            As for `execute`.
        params : dict or sequence, optional
            Values for the placeholders: by name for `:x`, or in order for `?`. A DataFrame in a dict can be queried
            by its key, like a table.
        plain_sql : bool, default False
            Read queries as DuckDB's SQL, with no model expressions.

        Yields
        ------
        object
            Each statement's result: a DataFrame, None, whatever a dot command returns, or the job of an ANALYZE,
            which goes on in the background.
        """
        if not isinstance(text, str):
            raise Error(f"A statement must be text; this is a {type(text).__name__}.")
        with _explain_errors(text):
            steps = split_script(text)
            statement = Statement(self.workspace, text, [step.tokens for step in steps], params, plain_sql, self._draws)
        for step in steps:
            self._watches.append(watch := Watch(progress_listener.get() or self.on_progress))
            was_open = self.workspace.database.state == "open"
            try:
                with _explain_errors(text), watched(watch), limited_to(self.workspace.n_threads):
                    result = step.run(statement)
            except Error as error:
                if was_open and self.workspace.database.state == "aborted":
                    error.message += "\nThis has aborted the transaction, and undone all of it. Run ROLLBACK to go on."
                raise
            finally:
                self._watches.remove(watch)
            yield result

    def diagnostics(self, generator: str) -> Diagnostics:
        """Tell whether a CrossCat generator's analysis has settled. Models that never were fitted are fitted first.

        Parameters
        ----------
        generator : str
            Its name.

        Returns
        -------
        Diagnostics
            The DataFrames `traces` (each model's score as it was fitted), `models` (a summary of each) and `agreement`
            (between each two), and `advice` if the analysis falls short. `charts.diagnostics_chart` draws it.
        """
        workspace = self.workspace
        found = workspace.catalog.generator(str(generator))
        numbers = workspace.refitter.update_models(found, None)
        ensemble = workspace.ensembles.of(workspace.catalog.population_of(found), found, numbers)
        return diagnose(
            ensemble, workspace.datasets.for_training(found), np.random.default_rng(workspace.seed), numbers
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy the whole database to a new file, once running analyses have ended. This connection stays as it is.

        Parameters
        ----------
        path : str or path
            The new file.

        Raises
        ------
        Error
            If the file exists, or a transaction is open.
        """
        with _explain_errors(""):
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
def _explain_errors(text: str) -> Iterator[None]:
    """Turn whatever a statement raises into an `Error` that shows its place in `text`."""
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
    """Open a database, or create it.

    Parameters
    ----------
    path : str or path, optional
        The database's file, which one connection can have open at a time. By default, or with ":memory:", the
        database lives in memory.
    seed : int, default 0
        Decides every random draw.
    n_jobs : int, optional
        How many threads analyses and queries may use; by default one for each core.
    client : dask.distributed.Client, optional
        The cluster on which ANALYZE fits models.
    progress : bool, default False
        Have `execute` draw a bar on standard error while it waits for an ANALYZE.

    Returns
    -------
    Connection

    Raises
    ------
    Error
        If the file is open elsewhere, is damaged, or is no bayesloom database. It is left as it was.

    Examples
    --------
    >>> with bayesloom.connect() as db:
    ...     db.execute("SELECT :x + 1 AS answer", {"x": 1})
       answer
    0       2
    """
    return Connection(Workspace(path, seed, n_jobs, client), progress)
