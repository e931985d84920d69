"""What compiled queries run against: the database, and the text and values that the user gave."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pandas as pd
import pyarrow as pa

from bayesloom.engine import limits
from bayesloom.engine.bql.items import FunctionItem, Items, leaves, tokens_of
from bayesloom.engine.bql.parameters import Parameters, bind
from bayesloom.engine.bql.sql_text import SqlText, render
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_frame, as_series, is_frame
from bayesloom.engine.running.progress import stoppable_by, wait_for
from bayesloom.engine.store.frames import Imported, to_arrow
from bayesloom.engine.workspace import Workspace

T = TypeVar("T")

STREAM_IT = "Narrow it, or stream it: CREATE TABLE u AS ..., or COPY (...) TO 'file.parquet'."
# Statements that make, name or drop things. They run as typed, on the user's own search path.
DEFINING_VERBS = {"ALTER", "COMMENT", "CREATE", "DROP", "IMPORT", "RESET", "SET", "USE"}
_MOST_BYTES_KEPT_FREE = 10**9
_MANY_ROWS = 20_000
# Arrow and DuckDB give these the same dtypes.
_PLAIN_TYPES = {
    "BIGINT",
    "BOOLEAN",
    "DATE",
    "DOUBLE",
    "FLOAT",
    "INTEGER",
    "SMALLINT",
    "TIMESTAMP",
    "TINYINT",
    "VARCHAR",
}
_ON_ARROW: dict[str, Any] = {"type": "arrow", "null_handling": "special"}


class Execution:
    """One run of a script."""

    def __init__(
        self,
        workspace: Workspace,
        source: str,
        tokens: Sequence[Token],
        parameters: Parameters,
        plain_sql: bool,
        draws: Counter[int],
    ) -> None:
        self.workspace = workspace
        # All that the user typed; every position points into it.
        self.source = source
        self.all_tokens = tokens
        self.bindings = bind(tokens, parameters)
        self.plain_sql = plain_sql
        # How often the connection has drawn from each random stream.
        self.draws = draws
        # What the running query reads. Its result gets the dtypes, labels and index of the DataFrames behind them.
        self.tables_read: list[str] = []
        self.frames_read: list[Imported] = []
        # Unwound when each statement ends.
        self.cleanup = ExitStack()
        self._variables = parameters if isinstance(parameters, Mapping) else {}

    def text(self, items: Items) -> str:
        """Some items as they were typed, on one line."""
        tokens = tokens_of(items)
        return " ".join(self.source[tokens[0].start_pos : tokens[-1].end_pos].split())

    def value(self, token: Token) -> Any:
        """The Python value of a number, a string or a parameter."""
        if token.type == "PARAMETER":
            return self.bindings[token.start_pos].value
        if token.type == "NUMBER":
            return int(token) if token.replace("_", "").isdigit() and len(token) < 40 else float(token)
        return unquote(token)

    def variable(self, name: str) -> Any:
        """The Python variable of that name; None if there is none."""
        return self._variables.get(name)

    def frame(self, name: str) -> pd.DataFrame | None:
        """The Python DataFrame of that name, if there is one."""
        return as_frame(frame) if is_frame(frame := self.variable(name)) else None

    def read_frame(self, frame: pd.DataFrame) -> Imported:
        """A DataFrame as DuckDB can read it."""
        self.frames_read.append(to_arrow(frame))
        return self.frames_read[-1]

    def scratch_file(self) -> str:
        """A path that is removed when the running statement ends."""
        return str(Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bayesloom-"))) / "answers")

    @contextmanager
    def prepare(self, items: Items) -> Iterator[SqlText]:
        """Hold the database, with the tables and functions that compiled items need, and explain DuckDB's errors."""
        database = self.workspace.database
        with database.guard():
            is_defining = str(next(iter(leaves(items)))).upper() in DEFINING_VERBS
            sql = render(items, self.bindings, {} if is_defining else database.macros.prefixes)
        sql.tables = {
            name: to_arrow(table).table if isinstance(table, pd.DataFrame) else table
            for name, table in sql.tables.items()
        }
        try:
            with database.registered(**sql.tables), stoppable_by(database.sql.interrupt), ExitStack() as functions:
                for name, function in sql.functions.items():
                    functions.enter_context(self._register_function(name, function))
                yield sql
        except duckdb.Error as error:
            tables, known = self.workspace.tables, [] if database.state == "aborted" else self.tables_read
            columns = (name for table in known for name in tables.columns(table))
            raise sql.explain(error, columns) from error

    @contextmanager
    def _register_function(self, name: str, function: FunctionItem) -> Iterator[None]:
        engine = self.workspace.database.sql
        [sql_type] = engine.from_arrow(pa.table({name: pa.nulls(0, function.type)})).types
        engine.create_function(name, function.call, None, sql_type, side_effects=function.is_random, **_ON_ARROW)
        try:
            yield
        finally:
            # In a transaction that an error has ended, the rollback takes it away.
            with suppress(duckdb.Error):
                engine.remove_function(name)

    def arrow_table(self, sql: SqlText) -> Any:
        """The result of a prepared query."""
        return self._collect(lambda engine: engine.sql(sql.text, params=sql.parameters).to_arrow_table())

    def data_frame(self, sql: SqlText) -> pd.DataFrame:
        """The result of a prepared statement."""
        tables = self.workspace.tables
        n_rows = max([0, *map(tables.count, self.tables_read), *map(len, sql.tables.values())])
        if n_rows >= _MANY_ROWS and sql.verb in ("SELECT", "FROM", "WITH"):
            return self._collect(lambda engine: _through_arrow(engine.sql(sql.text, params=sql.parameters)))
        return self._collect(lambda engine: _as_frame(engine.execute(sql.text, sql.parameters)))

    def _collect(self, run: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        """Bring a query's result into memory. Its size is not known, so it is stopped before memory ends."""
        engine, kept_free = self.workspace.database.sql, 0

        def fraction_done() -> float:
            nonlocal kept_free
            free = limits.free_memory()
            kept_free = kept_free or min(free // 4, _MOST_BYTES_KEPT_FREE)
            if free < kept_free:
                raise Error(f"The query was stopped, since its result was about to fill the memory. {STREAM_IT}")
            return engine.query_progress() / 100

        return wait_for(lambda: run(engine), engine.interrupt, fraction_done)


def _as_frame(result: duckdb.DuckDBPyConnection | duckdb.DuckDBPyRelation) -> pd.DataFrame:
    """A result as a DataFrame. DuckDB gives a sum of whole numbers as a float; it is made whole if that is exact."""
    types, frame = [str(sql_type) for _, sql_type, *_ in result.description], result.df()
    for place in (place for place, sql_type in enumerate(types) if sql_type == "HUGEINT"):
        if not ((column := frame.iloc[:, place]).abs() >= 2**53).any():
            frame.isetitem(place, column.astype("Int64" if column.hasnans else "int64").array)
    return pd.DataFrame(frame)


def _through_arrow(result: duckdb.DuckDBPyRelation) -> pd.DataFrame:
    """The same frame, without a Python object for each text: slower to start, and faster on many rows."""
    types, has_repeats = set(map(str, result.types)), len({*map(str.lower, result.columns)}) < len(result.columns)
    if "VARCHAR" not in types or types - _PLAIN_TYPES or has_repeats:
        return _as_frame(result)
    table = result.to_arrow_table()
    # DuckDB gives objects for text that is all NULL.
    columns = (pa.nulls(len(c)) if c.type == pa.string() and c.null_count == len(c) else c for c in table.columns)
    return pd.DataFrame(dict(zip(result.columns, map(as_series, columns), strict=True)))
