"""The DuckDB connection: transactions, and a cache of what has been read from it."""

import gc
import os
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import duckdb
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import free_memory
from bayesloom.engine.running.progress import wait_for
from bayesloom.engine.store import corruption, locking
from bayesloom.engine.store.macros import MacroShield
from bayesloom.engine.store.opening import IN_MEMORY, as_path, database_name, is_vacant, open_database
from bayesloom.engine.store.quoting import literal

Parameters = Sequence[Any] | Mapping[str, Any]
T = TypeVar("T")

_LARGE = 50_000_000
_LEAST_MEMORY = 2**30

_open_files: "weakref.WeakValueDictionary[Path, Database]" = weakref.WeakValueDictionary()


class Aborted(Error):
    """Work was asked of a transaction that an error has undone."""

    def __init__(self) -> None:
        super().__init__("The transaction was aborted by an error, which undid all of it. Run ROLLBACK to go on.")


class Database:
    """One connection, which statements and workers take turns on."""

    def __init__(self, path: str | os.PathLike[str] | None, n_threads: int) -> None:
        self.path = None if path in IN_MEMORY else as_path(path)
        if self.path in _open_files:
            gc.collect()
        if self.path in _open_files:
            raise Error(f"{str(self.path)!r} is already open in this program. Call close() on that connection first.")
        self._n_threads = n_threads
        self.is_new = self.path is None or is_vacant(self.path)
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._closing = ExitStack()
        # Not at exit, when running analyses must get to save first.
        weakref.finalize(self, self._closing.close).atexit = False
        self.lock = threading.RLock()
        # Grows with each change.
        self.revision = 0
        self._cache: dict[Hashable, tuple[Collection[Hashable], Any]] = {}
        # The user's transaction. One whose COMMIT failed is over, but a ROLLBACK may still follow it.
        self.state: Literal["none", "open", "aborted", "not committed"] = "none"
        self._in_statement = self._is_atomic = False
        self._open(may_have_macros=not self.is_new)

    def _open(self, may_have_macros: bool) -> None:
        connection = open_database(self.path)
        # Closing writes to the file, so the lock is let go after that.
        if self.path:
            self._closing.enter_context(locking.hold(self.path))
        self._closing.callback(connection.close)
        connection.execute(f"SET threads = {self._n_threads}")
        if self.path:
            _open_files[self.path] = self
            # Left alone, DuckDB caches a file's pages in up to 80% of all memory, whatever the models need.
            connection.execute(f"SET memory_limit = '{max(free_memory() // 4, _LEAST_MEMORY)}B'")
        self._connection, self.name = connection, database_name(connection)
        self.macros = MacroShield(connection, may_have_macros)
        self._protect_built_ins()

    def _protect_built_ins(self) -> None:
        if self.macros.is_due:
            self.macros.protect_built_ins(in_transaction=self.state == "open")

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
        """Run SQL that may take long, and fetch its result. It reports its progress, and Ctrl-C stops it."""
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
    def capped_memory(self, n_cells: int, width: int = 1) -> Iterator[None]:
        """Lower DuckDB's memory limit for the block, if it handles a large table in a file.

        DuckDB would fill most of the memory with that table's pages, and leave none for models. `n_cells` is the
        table's size, and `width` how many of its columns are handled at once.
        """
        with self.lock:
            if self.path is None or n_cells < _LARGE:
                yield
                return
            # The setting is global, and a cursor of its own keeps a refusal out of any open transaction.
            with self.sql.cursor() as cursor:
                [(usual,)] = cursor.execute("SELECT system.main.current_setting('memory_limit')").fetchall()
                # Each thread needs room for a row group.
                with suppress(duckdb.OutOfMemoryException):
                    cursor.execute(f"SET memory_limit = '{(200 + 4 * width) * (self.n_threads + 1)}MB'")
                try:
                    yield
                finally:
                    with suppress(duckdb.Error):
                        cursor.execute(f"SET memory_limit = {literal(usual)}")

    def write(
        self, sql: str, parameters: Parameters = (), *, about: Collection[Hashable] | None = None
    ) -> pd.DataFrame:
        """Make a change to the topics in `about`, by default to anything."""
        with self.guard():
            result = self.frame(sql, parameters)
            self._invalidate(about)
        return result

    def record(self, sql: str, parameters: Parameters = (), *, about: Collection[Hashable] = ()) -> None:
        """Like `write`, for bookkeeping: too brief to need progress or Ctrl-C, which would double its time."""
        with self.guard():
            self.sql.execute(sql, parameters).fetchall()
            self._invalidate(about)

    def _invalidate(self, topics: Collection[Hashable] | None = None) -> None:
        self.revision += 1
        self._cache = {
            key: entry
            for key, entry in self._cache.items()
            if topics is not None and not any(topic in entry[0] for topic in topics)
        }

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Hold the connection for one statement, and clear up if it fails."""
        with self.lock:
            if self._in_statement:
                yield
                return
            if self.state == "aborted":
                raise Aborted
            revision, self._in_statement = self.revision, True
            try:
                self._protect_built_ins()
                yield
            except BaseException as error:
                self._clean_up_after(error, has_written=self.revision != revision)
                raise
            finally:
                self._in_statement = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside happens, or nothing does."""
        with self.guard():
            if self.in_transaction or self._is_atomic:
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
            self._invalidate()
            raise Error(f"Could not save to {str(self.path)!r}; is the disk full? {error}") from None

    def _roll_back(self) -> None:
        with suppress(duckdb.Error):
            self.sql.rollback()
        self._invalidate()

    def _clean_up_after(self, error: BaseException, has_written: bool) -> None:
        """Make the connection usable after a failed statement, and undo what that wrote.

        DuckDB has no savepoints, so undoing part of a statement takes the user's whole transaction with it.
        """
        if self._connection is None:
            return
        if (
            self.path
            and corruption.is_corruption(cause := error.__cause__ or error)
            and corruption.wrong_checksums(self.path)
        ):
            with suppress(duckdb.Error):
                self._roll_back()
                self.sql.execute("PRAGMA disable_checkpoint_on_shutdown")
            self.close()
            raise corruption.corruption_error(self.path, cause) from None
        is_fatal = False
        try:
            self.sql.execute("SELECT 1").fetchall()
            if not has_written:
                return
        except duckdb.Error as refusal:
            is_fatal = isinstance(refusal, duckdb.FatalException)
        self._roll_back()
        if self.in_transaction:
            self.state = "aborted"
        if is_fatal:
            # After a failed write DuckDB refuses all work, until the file is opened again.
            self.close()
            self._open(may_have_macros=True)

    @property
    def in_transaction(self) -> bool:
        """Whether the user's BEGIN has yet to be ended."""
        return self.state in ("open", "aborted")

    def begin(self) -> None:
        with self.guard():
            self.sql.begin()
            self.state = "open"

    def commit(self) -> None:
        with self.lock:
            try:
                if self.state == "aborted":
                    raise Error("Nothing was saved: an error had aborted the transaction. It has now been rolled back.")
                with self.guard():
                    self.macros.restore_search_path()
                    self._commit()
            except Error:
                self.rollback()
                self.state = "not committed"
                raise
            self.state = "none"

    def rollback(self) -> None:
        with self.lock:
            self.state = "none"
            self._roll_back()
            self.macros.restore_search_path()

    def flush(self) -> None:
        """Move what is committed from the log into the file, so that a copy of the file alone holds it."""
        # If this cannot be done now, the log still has it all.
        with self.lock, suppress(duckdb.Error):
            if self.path and self._connection and not self.in_transaction and not self._is_atomic:
                self.rows("CHECKPOINT")

    def close(self) -> None:
        """Close the connection. An open transaction is rolled back."""
        if self._connection is not None:
            self._connection.interrupt()
        with self.lock:
            if self._connection is not None:
                self._connection, self._cache = None, {}
                if self.path:
                    del _open_files[self.path]
                self._closing.close()
