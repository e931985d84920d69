"""The Python door to BQL."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import duckdb
import pandas as pd

from bayesloom.engine.bql.commands import COMMANDS
from bayesloom.engine.bql.parser import parse
from bayesloom.engine.bql.queries import Statement
from bayesloom.engine.bql.tokens import split_statements
from bayesloom.engine.errors import Error
from bayesloom.engine.jobs import Job
from bayesloom.engine.workspace import Workspace

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Connection:
    """A database of tables, populations and models. Make one with `bayesloom.connect`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def import_frame(self, name: str, frame: pd.DataFrame) -> None:
        """Copy a DataFrame into a new table."""
        self.workspace.tables.create_from(name, frame)

    def execute(self, text: str, params: Parameters = None) -> pd.DataFrame | None:
        """Run statements in order, waiting for each ANALYZE. Returns the last one's table, if it has one."""
        result = None
        for result in self.run(text, params):
            if isinstance(result, Job):
                result.wait()
        return None if isinstance(result, Job) else result

    def start(self, text: str, params: Parameters = None) -> Job:
        """Run statements that end in an ANALYZE, and return its job without waiting for it."""
        results = list(self.run(text, params))
        if not results or not isinstance(results[-1], Job):
            raise Error("start() needs statements that end in an ANALYZE; use execute() for others.")
        return results[-1]

    def run(self, text: str, params: Parameters = None) -> Iterator[pd.DataFrame | Job | None]:
        """Run one statement for each item taken. An ANALYZE yields its job, which goes on in the background."""
        statement = Statement(self.workspace, text, params or ())
        try:
            # All is parsed before anything runs, so a syntax error changes nothing.
            for tree in [parse(tokens) for tokens in split_statements(text)]:
                if tree.data == "query_statement":
                    yield statement.run_query(tree)
                else:
                    yield COMMANDS[tree.data](statement, *tree.children)
        except Error as error:
            raise error.within(text) from None
        except duckdb.Error as error:
            raise Error(str(error)) from None

    def close(self) -> None:
        """Stop any analysis, keeping what it has finished, and close the database."""
        self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(path: str | os.PathLike[str] | None = None, seed: int = 0, n_jobs: int | None = None) -> Connection:
    """Open or create a database file; with no path, the database lives in memory."""
    return Connection(Workspace(path, seed, n_jobs))
