"""Running one statement of a script: a command, a query, or any other statement of DuckDB's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import pandas as pd
from lark import Token, Tree

from bayesloom.engine.bql.execution import DEFINING_VERBS, Execution
from bayesloom.engine.bql.hints import with_hint
from bayesloom.engine.bql.parameters import Parameters
from bayesloom.engine.bql.parser import Node, is_command, parse
from bayesloom.engine.bql.rendering import Sql
from bayesloom.engine.bql.rowids import respell_rowids
from bayesloom.engine.bql.sql import QUERY_WORDS, Compiler
from bayesloom.engine.bql.syntax import Data, Function, Items, leaves, nest, offset_of, spellings
from bayesloom.engine.bql.tokens import place_of
from bayesloom.engine.errors import Error, Outdated
from bayesloom.engine.workspace import Workspace

# By the name of its rule in commands.lark, the function that takes a Statement and that rule's children.
COMMANDS: dict[str, Callable[..., object]] = {}

# SQL of our own, a node of a command's tree, or some of the user's tokens.
Piece = str | Node | Sequence[Token]

_RETURN_TABLES = {*QUERY_WORDS, "(", "CALL", "EXECUTE", "EXPLAIN", "PRAGMA"}
# Straight after the brackets that end a WITH clause.
_EDITS = re.compile(r"\( (INSERT (INTO|OR)|DELETE FROM|MERGE INTO|UPDATE .*\bSET) ")


class Statement(Execution):
    """Runs any of a script's statements, and compiles the queries inside its commands."""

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
        self._commands: dict[int | None, Node] = {}
        for tokens in filter(is_command, statements):
            with self._hinting(tokens):
                self._commands[tokens[0].start_pos] = parse(tokens)

    def run(self, tokens: Sequence[Token]) -> object:
        with self._hinting(tokens):
            if (tree := self._commands.get(tokens[0].start_pos)) is not None:
                return COMMANDS[tree.data](self, *tree.children)
            if tokens[0].upper() == "WITH" and _EDITS.search(" ".join(word or "_" for word in spellings(nest(tokens)))):
                return COMMANDS["edit"](self, tokens)
            return self.run_query(tokens)

    @contextmanager
    def _hinting(self, tokens: Sequence[Token]) -> Iterator[None]:
        try:
            yield
        except Error as error:
            # Hints read the catalog, which an aborted transaction or a damaged file would refuse.
            with suppress(Error):
                error = with_hint(error, self, tokens)
            raise error from None

    def run_query(self, *pieces: Piece) -> pd.DataFrame | None:
        """Run a query, or any statement of DuckDB's own."""
        self.tables_read.clear()
        self.frames_read.clear()
        items = self._compile(pieces, is_fetched=True)
        match list(leaves(items)):
            case ["FROM", Data(table=pd.DataFrame() as frame)]:
                return self._restored(frame)
        with self.prepared(items) as sql:
            if sql.verb in _RETURN_TABLES:
                return self._restored(self.data_frame(sql))
            database = self.workspace.database
            database.macros.foresee(sql.text)
            if sql.verb in DEFINING_VERBS:
                database.macros.take_down()
            database.write(sql.text, sql.parameters)
        return None

    def _restored(self, result: pd.DataFrame) -> pd.DataFrame:
        return self.workspace.tables.restore(result, self.tables_read, self.frames_read)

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

    def tokens(self, node: Node | Sequence[Token]) -> Sequence[Token]:
        """All that a node spans; its tree leaves out keywords and brackets."""
        if not isinstance(node, Tree):
            return node
        start, end = (place_of(offset, self.all_tokens) for offset in (node.meta.start_pos, node.meta.end_pos))
        return self.all_tokens[start:end]
