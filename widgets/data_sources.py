"""From whatever a user points at to a population."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.facade import DatabaseFacade, Listener, literal, quote
from bayesloom.engine.frames import Frame, as_frame, is_frame
from bayesloom.engine.notes import pass_on
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.session import session_of

DataSource = pd.DataFrame | str | os.PathLike[str]


def notebook_frames() -> dict[str, Frame]:
    """The notebook's DataFrames, by the names of their variables."""
    variables: dict[str, Any] = shell.user_ns if (shell := get_ipython()) else {}
    return {name: value for name, value in variables.items() if is_frame(value) and name[:1] != "_"}


def open_exploration(
    source: DataSource, connection: Connection | None = None, options: str = "", warns: bool = True
) -> Exploration:
    """Begin to explore a source. A name is looked up as a population, a table, a DataFrame and a file, in that order.

    `options` are a file's, as in "DATES = 'DMY'". The result keeps the import's notes; a caller that shows them
    needs no warning of them.
    """
    exploration = _open(source, DatabaseFacade(connection or session_of().connection), options)
    for note in exploration.notes if warns else ():
        pass_on(note)
    return exploration


def _open(source: DataSource, database: DatabaseFacade, options: str) -> Exploration:
    frames = notebook_frames()
    if is_frame(source):
        name = next((name for name, frame in frames.items() if frame is source), "data")
        return _import(database, name, quote(name), as_frame(source))
    if not isinstance(source, str | os.PathLike):
        raise Error(f"Give a DataFrame, a file, or the name of a population or table; not a {type(source).__name__}.")
    if isinstance(source, str):
        if database.find_population(source):
            return Exploration(database, source)
        if table := database.find_table(source):
            return _explore_table(database, table, [], None)
        if source in frames:
            return _import(database, source, quote(source), as_frame(frames[source]))
        if not Path(source).suffix:
            names = [*(population.name for population in database.populations()), *database.table_names(), *frames]
            raise unknown("population, table or DataFrame", source, dict.fromkeys(names))
    name = re.sub(r"\W+", "_", Path(source).name.split(".")[0]) or "data"
    return _import(database, name, literal(os.fspath(source)) + (options and f" ({options})"), None)


def _import(database: DatabaseFacade, name: str, origin: str, frame: pd.DataFrame | None) -> Exploration:
    """Explore a DataFrame or a file, which BQL calls `origin`. A cell that is run again finds its table and models."""
    notes: list[str] = []

    def create(table: str) -> None:
        if frame is None:
            with database.listen(Listener(notes.append)):
                database.connection.execute(f"CREATE TABLE {quote(table)} FROM {origin}")
        else:
            database.connection.import_frame(table, frame)

    with database.import_once(name, create) as table:
        setup = [f"CREATE TABLE IF NOT EXISTS {quote(table)} FROM {origin}"]
        exploration = _explore_table(database, table, setup, None if frame is None else frame.index)
    exploration.notes = notes
    return exploration


def _explore_table(database: DatabaseFacade, table: str, setup: list[str], index: Any) -> Exploration:
    """Explore the table's first population, which is made if there is none."""
    if existing := database.populations(table):
        return Exploration(database, existing[0].name, setup, index)
    name = f"{table}_population" if database.find_population(table) else table
    creation = f"CREATE POPULATION IF NOT EXISTS {quote(name)} FOR {quote(table)} (GUESS STATTYPES OF (*))"
    database.connection.execute(creation)
    return Exploration(database, name, [*setup, creation], index)
