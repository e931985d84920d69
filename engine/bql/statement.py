"""Running one statement of a script."""

import bisect
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from lark import Token, Tree

from bayesloom.engine.bql.dots import DOT_COMMANDS, DotCall
from bayesloom.engine.bql.parameters import Parameters, bind
from bayesloom.engine.bql.parser import Node, is_command, parse
from bayesloom.engine.bql.reader import opening
from bayesloom.engine.bql.rendering import Sql, render
from bayesloom.engine.bql.rowids import respell_rowids
from bayesloom.engine.bql.script import Step, split_script
from bayesloom.engine.bql.sql import QUERY_WORDS, Compiler
from bayesloom.engine.bql.syntax import Cursor, Data, Function, Items, leaves, nest, offset_of, spellings, tokens_of
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error, Outdated
from bayesloom.engine.limits import MAX_STATEMENT_LENGTH, require_at_most
from bayesloom.engine.progress import stoppable_by
from bayesloom.engine.store.frames import Imported, to_arrow
from bayesloom.engine.workspace import Workspace

# SQL of our own, a node of a command's tree, or some of the user's tokens.
Piece = str | Node | Sequence[Token]

_RETURN_TABLES = {*QUERY_WORDS, "(", "CALL", "EXECUTE", "EXPLAIN", "PRAGMA"}
# Straight after the brackets that end a WITH clause.
_EDITS = re.compile(r"\( (INSERT (INTO|OR)|DELETE FROM|MERGE INTO|UPDATE .*\bSET) ")
_ON_ARROW: dict[str, Any] = {"type": "arrow", "null_handling": "special"}


class Statement:
    """What the statements of one script run against."""

    def __init__(
        self, workspace: Workspace, source: str, parameters: Parameters, plain_sql: bool, draws: Counter[int]
    ) -> None:
        self.workspace = workspace
        # All that the user typed; every position points into it.
        self.source = source
        self.plain_sql = plain_sql
        # How often the connection has drawn from each random stream.
        self.draws = draws
        # The tables that the running query reads, whose DataFrames' dtypes its result should have.
        self.tables_read: list[str] = []
        self._frames_read: list[Imported] = []
        self._cleanup = ExitStack()
        require_at_most(len(source), MAX_STATEMENT_LENGTH, "The text has {} characters", "Pass data as a DataFrame.")
        self.steps = split_script(source)
        self._tokens = [token for step in self.steps for token in step.tokens]
        self.bindings = bind(self._tokens, parameters)
        self._variables = parameters if isinstance(parameters, Mapping) else {}
        # Commands are parsed before anything runs, so that a slip in a later one changes nothing.
        self._commands = {
            step.tokens[0].start_pos: parse(step.tokens) for step in self.steps if is_command(step.tokens)
        }

    def run_step(self, step: Step) -> object:
        with self._cleanup:
            if step.dot is None:
                return self.run(step.tokens)
            name, offset, options, words = step.dot
            return DOT_COMMANDS[name].run(DotCall(self, offset, options, words, step.tokens))

    def scratch_file(self) -> str:
        """A path that is removed when the running statement ends."""
        return str(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bayesloom-"))) / "answers")

    def run(self, tokens: Sequence[Token]) -> object:
        # The commands import this module.
        from bayesloom.engine.bql.commands import COMMANDS
        from bayesloom.engine.bql.commands.rows import edit_rows

        if (tree := self._commands.get(tokens[0].start_pos)) is not None:
            return COMMANDS[tree.data](self, *tree.children)
        if tokens[0].upper() == "WITH" and _EDITS.search(" ".join(word or "_" for word in spellings(nest(tokens)))):
            return edit_rows(self, tokens)
        return self.run_query(tokens)

    def run_query(self, *pieces: Piece) -> pd.DataFrame | None:
        """Run a query, or any statement of DuckDB's own."""
        self.tables_read.clear()
        self._frames_read.clear()
        items, database = self._compile(pieces, is_fetched=True), self.workspace.database
        match list(leaves(items)):
            case ["FROM", Data(table=pd.DataFrame() as frame)]:
                return self._restored(frame)
        with self.prepared(items) as sql:
            if sql.text.split(None, 1)[0].upper() in _RETURN_TABLES:
                return self._restored(database.frame(sql.text, sql.parameters))
            database.write(sql.text, sql.parameters, frames=sql.tables)
        return None

    def read_frame(self, frame: pd.DataFrame) -> Imported:
        """A DataFrame as DuckDB can read it. The query's result will have its dtypes, labels and index."""
        self._frames_read.append(to_arrow(frame))
        return self._frames_read[-1]

    def _restored(self, result: pd.DataFrame) -> pd.DataFrame:
        return self.workspace.tables.restore(result, self.tables_read, self._frames_read)

    @contextmanager
    def compiled(self, *pieces: Piece, rowid_of: str | None = None) -> Iterator[Sql]:
        """The pieces as one text of plain SQL, which can be run until the block ends.

        `rowid_of` names a stored table that our own SQL has put in scope. Enter the block before
        taking the database's lock: a query may have to wait for an analysis, which needs the lock to save.
        """
        with self.prepared(self._compile(pieces, rowid_of)) as sql:
            yield sql

    def _compile(self, pieces: Sequence[Piece], rowid_of: str | None = None, is_fetched: bool = False) -> Items:
        items = nest(token for piece in pieces for token in ([piece] if isinstance(piece, str) else self.tokens(piece)))
        if rowid_of is not None:
            items = respell_rowids(items, rowid_of, self.workspace.tables.columns(rowid_of))
        compiled = None
        while compiled is None:
            with suppress(Outdated):
                compiled = Compiler(self, is_fetched=is_fetched).query(items)
        if spellings(items[:1]) == ["CREATE"] and any(isinstance(leaf, Data | Function) for leaf in leaves(compiled)):
            raise Error(
                "A view or macro cannot hold BQL or a DataFrame. Keep the result with CREATE TABLE ... AS.",
                offset_of(*items),
            )
        return compiled

    @contextmanager
    def prepared(self, items: Items) -> Iterator[Sql]:
        """Hold the database, with the tables that compiled items need, and explain DuckDB's errors."""
        sql = render(items, self.bindings)
        sql.tables = {
            name: to_arrow(table).table if isinstance(table, pd.DataFrame) else table
            for name, table in sql.tables.items()
        }
        database = self.workspace.database
        try:
            with database.registered(**sql.tables), ExitStack() as cleanup:
                cleanup.enter_context(stoppable_by(database.sql.interrupt))
                for name, function in sql.functions.items():
                    database.sql.create_function(name, function.call, None, "DOUBLE", **_ON_ARROW)
                    cleanup.callback(self._remove_function, name)
                yield sql
        except duckdb.Error as error:
            tables = self.workspace.tables
            explained = sql.explain(error, (name for table in self.tables_read for name in tables.columns(table)))
            if isinstance(error, duckdb.ParserException) and isinstance(explained, Error):
                explained = self._misplaced_expression(explained.offset) or explained
            raise explained from error

    def _misplaced_expression(self, offset: int | None) -> Error | None:
        """DuckDB stumbles on a model expression within a few words of its start."""
        stumble = self._place(offset or 0)
        for start in range(max(stumble - 3, 0), stumble):
            phrase = opening(cursor := Cursor(self._tokens[start : start + 4]))
            if phrase and start + len(phrase.split()) >= stumble:
                return Error(f"{phrase} is a model expression: use ESTIMATE or INFER, not SELECT.", cursor.offset)
        return None

    def _place(self, offset: int) -> int:
        return bisect.bisect_left(self._tokens, offset, key=lambda token: token.start_pos or 0)

    def _remove_function(self, name: str) -> None:
        # In a transaction that an error has ended, the rollback takes it away.
        with suppress(duckdb.Error):
            self.workspace.database.sql.remove_function(name)

    def tokens(self, node: Node | Sequence[Token]) -> Sequence[Token]:
        """All that a node spans; its tree leaves out keywords and brackets."""
        if not isinstance(node, Tree):
            return node
        return self._tokens[self._place(node.meta.start_pos) : self._place(node.meta.end_pos)]

    def text(self, items: Items) -> str:
        """As it was typed, on one line."""
        tokens = tokens_of(items)
        return " ".join(self.source[tokens[0].start_pos : tokens[-1].end_pos].split())

    def frame(self, name: str) -> pd.DataFrame | None:
        """The Python DataFrame of that name, if there is one."""
        return frame if isinstance(frame := self._variables.get(name), pd.DataFrame) else None

    def value(self, token: Token) -> Any:
        """The Python value of a number, a string or a parameter."""
        if token.type == "PARAMETER":
            return self.bindings[token.start_pos].value
        if token.type == "NUMBER":
            return int(token) if token.replace("_", "").isdigit() and len(token) < 40 else float(token)
        return unquote(token)
