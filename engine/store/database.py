"""The DuckDB connection: transactions, and a cache of what has been read from it."""

import gc
import os
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import free_memory
from bayesloom.engine.running.progress import wait_for
from bayesloom.engine.store.opening import open_database
from bayesloom.engine.store.quoting import literal

Parameters = Sequence[Any] | Mapping[str, Any]
T = TypeVar("T")

_LARGE = 50_000_000
_LEAST_MEMORY = 2**30

_open_files: "weakref.WeakValueDictionary[Path, Database]" = weakref.WeakValueDictionary()


class Write(NamedTuple):
    """A change, with all that it takes to make it again."""

    sql: str
    parameters: Parameters = ()
    frames: Mapping[str, Any] = {}


class Database:
    """One connection, which statements and workers take turns on.

    DuckDB has no savepoints, and any error ends its transaction. So between BEGIN and COMMIT each
    change is also noted in a journal, from which the transaction is rebuilt when a statement fails.
    """

    def __init__(self, path: str | os.PathLike[str] | None, n_threads: int) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise Error(f"A database's path must be text; this is a {type(path).__name__}.")
        self.path = None if path in (None, "", ":memory:") else Path(path or "").expanduser().resolve()
        if self.path in _open_files:
            gc.collect()
        if self.path in _open_files:
            raise Error(f"{str(self.path)!r} is already open in this program. Call close() on that connection first.")
        self._n_threads = n_threads
        self._connection: duckdb.DuckDBPyConnection | None = self._open()
        if self.path:
            _open_files[self.path] = self
        self.lock = threading.RLock()
        # Grows with each change.
        self.revision = 0
        self._cache: dict[Hashable, tuple[Collection[Hashable], Any]] = {}
        self._journal: list[Write] | None = None
        self._in_statement = self._is_atomic = False

    def _open(self) -> duckdb.DuckDBPyConnection:
        connection = open_database(self.path).execute(f"SET threads = {self._n_threads}")
        # Left alone, DuckDB caches a file's pages in up to 80% of all memory, whatever the models need.
        if self.path:
            connection.execute(f"SET memory_limit = '{max(free_memory() // 4, _LEAST_MEMORY)}B'")
        return connection

    @property
    def n_threads(self) -> int:
        return self._n_threads

    @n_threads.setter
    def n_threads(self, n_threads: int) -> None:
        self.rows(f"SET threads = {n_threads}")
        self._n_threads = n_threads

    @property
    def sql(self) -> duckdb.DuckDBPyConnection:
        if self._connection is None:
            raise Error("This database has been closed.")
        return self._connection

    def cached(self, key: Hashable, topics: Collection[Hashable], compute: Callable[[], T]) -> T:
        """Keep a value until something is written about one of its topics."""
        if (entry := self._cache.get(key)) is None:
            with self.lock:
                entry = self._cache[key] = self._cache.get(key) or (topics, compute())
        value: T = entry[1]
        return value

    def rows(self, query: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        with self.guard():
            return self.sql.execute(query, parameters).fetchall()

    def frame(self, query: str, parameters: Parameters = ()) -> pd.DataFrame:
        """For SQL that may take long: it reports its progress, and Ctrl-C stops it."""
        with self.guard():
            sql = self.sql
            return wait_for(
                lambda: sql.execute(query, parameters).df(), sql.interrupt, lambda: sql.query_progress() / 100
            )

    def arrow(self, query: str) -> Any:
        with self.guard():
            return self.sql.sql(query).to_arrow_table()

    @contextmanager
    def registered(self, **frames: Any) -> Iterator[None]:
        """Let SQL read DataFrames or Arrow tables by name."""
        with self.guard():
            for name, frame in frames.items():
                self.sql.register(name, frame)
            try:
                yield
            finally:
                # In a transaction that an error has ended, the rollback takes them away.
                with suppress(duckdb.Error):
                    for name in frames:
                        self.sql.unregister(name)

    @contextmanager
    def frugal(self, n_cells: int, width: int = 1) -> Iterator[None]:
        """DuckDB would fill most of the memory with the pages of a large stored table, and leave none for models.

        `n_cells` is the table's size, and `width` how many of its columns are handled at once.
        """
        with self.lock:
            if self.path is None or n_cells < _LARGE:
                yield
                return
            # The setting is global, and a cursor of its own keeps a refusal out of any open transaction.
            with self.sql.cursor() as cursor:
                [(usual,)] = cursor.execute("SELECT current_setting('memory_limit')").fetchall()
                # Each thread needs room for a row group.
                with suppress(duckdb.OutOfMemoryException):
                    cursor.execute(f"SET memory_limit = '{(200 + 4 * width) * (self.n_threads + 1)}MB'")
                try:
                    yield
                finally:
                    with suppress(duckdb.Error):
                        cursor.execute(f"SET memory_limit = {literal(usual)}")

    def write(
        self,
        sql: str,
        parameters: Parameters = (),
        *,
        about: Collection[Hashable] | None = None,
        frames: Mapping[str, Any] | None = None,
        redo: Callable[[], Sequence[Write]] | None = None,
    ) -> pd.DataFrame:
        """Make a change to the topics in `about`, by default to anything.

        Where running `sql` again might have another effect, `redo` gives changes that have the same.
        """
        change = Write(sql, parameters, frames or {})
        with self.guard():
            result = self._apply(change)
            self._forget(about)
            if self._journal is not None:
                self._journal += redo() if redo else [change]
        return result

    def record(self, sql: str, parameters: Parameters = (), *, about: Collection[Hashable] = ()) -> None:
        """Like `write`, for bookkeeping: too brief to need progress or Ctrl-C, which would double its time."""
        with self.guard():
            self.sql.execute(sql, parameters).fetchall()
            self._forget(about)
            if self._journal is not None:
                self._journal.append(Write(sql, parameters))

    def _apply(self, change: Write) -> pd.DataFrame:
        with self.registered(**change.frames):
            return self.frame(change.sql, change.parameters)

    def _forget(self, topics: Collection[Hashable] | None = None) -> None:
        self.revision += 1
        self._cache = {
            key: entry
            for key, entry in self._cache.items()
            if topics is not None and not any(topic in entry[0] for topic in topics)
        }

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Hold the connection for one statement. If that fails, an open transaction is as it was before."""
        with self.lock:
            if self._in_statement:
                yield
                return
            revision, n_changes = self.revision, len(self._journal or ())
            self._in_statement = True
            try:
                yield
            except BaseException:
                self._recover(n_changes, has_written=self.revision != revision)
                raise
            finally:
                self._in_statement = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside happens, or nothing does."""
        with self.guard():
            if self._journal is not None or self._is_atomic:
                yield
                return
            self.sql.begin()
            self._is_atomic = True
            try:
                yield
                self._commit()
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._is_atomic = False

    def _commit(self) -> None:
        try:
            self.sql.commit()
        except (duckdb.TransactionException, duckdb.IOException, duckdb.FatalException) as error:
            self._forget()
            raise Error(f"Could not save to {str(self.path)!r}; is the disk full? {error}") from None

    def _roll_back(self) -> None:
        with suppress(duckdb.Error):
            self.sql.rollback()
        self._forget()

    def _recover(self, n_changes: int, has_written: bool) -> None:
        if self._connection is None:
            return
        try:
            self.sql.execute("SELECT 1").fetchall()
            if not has_written:
                return
        except duckdb.FatalException:
            # After a failed write DuckDB refuses all work, until the file is opened again.
            self.sql.close()
            self._connection = None
            self._connection = self._open()
        except duckdb.Error:
            pass
        self._roll_back()
        if self._journal is not None:
            self._replay(self._journal[:n_changes])

    def _replay(self, journal: list[Write]) -> None:
        """Half a transaction must never be left open, for a COMMIT to save."""
        self._journal = None
        try:
            self.sql.begin()
            for change in journal:
                self._apply(change)
            self._journal = journal
        except duckdb.Error as error:
            raise Error(f"The statement failed, and the whole transaction had to be rolled back: {error}") from None
        finally:
            if self._journal is None:
                self._roll_back()

    @property
    def in_transaction(self) -> bool:
        """Whether the user's BEGIN is open."""
        return self._journal is not None

    def begin(self) -> None:
        with self.guard():
            self.sql.begin()
            self._journal = []

    def commit(self) -> None:
        """If this fails the transaction stays open, so that it can be tried again."""
        with self.guard():
            self._commit()
            self._journal = None

    def rollback(self) -> None:
        with self.guard():
            self._journal = None
            self._roll_back()

    def flush(self) -> None:
        """Move what is committed from the log into the file, so that a copy of the file alone holds it."""
        # If this cannot be done now, the log still has it all.
        with suppress(duckdb.Error), self.guard():
            if self.path and self._connection and not self.in_transaction and not self._is_atomic:
                self.sql.execute("CHECKPOINT").fetchall()

    def close(self) -> None:
        """An open transaction is rolled back."""
        if self._connection is not None:
            self._connection.interrupt()
        with self.lock:
            if self._connection is not None:
                connection, self._connection, self._cache = self._connection, None, {}
                if self.path:
                    del _open_files[self.path]
                connection.close()
