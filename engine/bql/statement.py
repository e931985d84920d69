"""Running one statement of a script: a command, a query, or any other statement of DuckDB's."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import pandas as pd

from bayesloom.engine.bql.command_reader import parse_command
from bayesloom.engine.bql.compiler import QUERY_WORDS, Compiler
from bayesloom.engine.bql.execution import DEFINING_VERBS, Execution
from bayesloom.engine.bql.hints import with_hint
from bayesloom.engine.bql.items import FunctionItem, Items, TableItem, leaves, nest, offset_of, words_of
from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.bql.sql_text import SqlText
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error, Outdated
from bayesloom.engine.workspace import Workspace

# Runs a command that has been read. What it returns is the statement's result.
Action = Callable[["Statement"], object]

_RETURN_TABLES = {*QUERY_WORDS, "(", "CALL", "EXECUTE", "EXPLAIN", "PRAGMA"}


class Statement(Execution):
    """Runs a script's statements, one at a time, and compiles the queries inside its commands."""

    def __init__(
        self,
        workspace: Workspace,
        source: str,
        statements: Sequence[Sequence[Token]],
        parameters: Parameters,
        plain_sql: bool,
        draws: Counter[int],
    ) -> None:
        all_tokens = [token for tokens in statements for token in tokens]
        super().__init__(workspace, source, all_tokens, parameters, plain_sql, draws)
        # Commands are parsed before anything runs, so that a slip in a later one changes nothing.
        self._actions: dict[int | None, Action] = {}
        for tokens in statements:
            with self._add_hints(tokens):
                if action := parse_command(tokens):
                    self._actions[tokens[0].start_pos] = action

    def run(self, tokens: Sequence[Token]) -> object:
        """Run one of the statements, and return its result."""
        with self._add_hints(tokens):
            action = self._actions.get(tokens[0].start_pos)
            return action(self) if action else self.run_query(nest(tokens))

    @contextmanager
    def _add_hints(self, tokens: Sequence[Token]) -> Iterator[None]:
        try:
            yield
        except Error as error:
            # Hints read the catalog, which an aborted transaction or a damaged file would refuse.
            with suppress(Error):
                error = with_hint(error, self, tokens)
            raise error from None

    def run_query(self, typed: Items) -> pd.DataFrame | None:
        """Run a query, or any statement of DuckDB's own."""
        self.tables_read.clear()
        self.frames_read.clear()
        items = self.compile(typed, is_fetched=True)
        match list(leaves(items)):
            case ["FROM", TableItem(table=pd.DataFrame() as frame)]:
                return self._restore_dtypes(frame)
        with self.prepare(items) as sql:
            if sql.verb in _RETURN_TABLES:
                return self._restore_dtypes(self.data_frame(sql))
            database = self.workspace.database
            database.macros.note_statement(sql.text)
            if sql.verb in DEFINING_VERBS:
                database.macros.restore_search_path()
            database.write(sql.text, sql.parameters)
        return None

    def _restore_dtypes(self, result: pd.DataFrame) -> pd.DataFrame:
        return self.workspace.tables.restore(result, self.tables_read, self.frames_read)

    @contextmanager
    def compile_sql(self, items: Items) -> Iterator[SqlText]:
        """Items as one text of plain SQL, which can be run until the block ends.

        Enter the block before taking the database's lock: a query may have to wait for an analysis, which needs the
        lock to save.
        """
        with self.prepare(self.compile(items)) as sql:
            yield sql

    def compile(self, items: Items, is_fetched: bool = False) -> Items:
        compiled = None
        while compiled is None:
            with suppress(Outdated):
                compiled = Compiler(self, is_fetched=is_fetched).query(items)
        if words_of(items[:1]) == ["CREATE"] and any(
            isinstance(leaf, TableItem | FunctionItem) for leaf in leaves(compiled)
        ):
            raise Error(
                "A view or macro cannot hold BQL or a DataFrame. Keep the result with CREATE TABLE ... AS.",
                offset_of(*items),
            )
        return compiled
