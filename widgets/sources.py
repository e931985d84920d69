"""From whatever a user points at to a population."""

import itertools
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import Frame, as_frame, is_frame
from bayesloom.engine.notes import pass_on
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.widgets.session import Listener, listening, session_of
from bayesloom.widgets.study import Study

Source = pd.DataFrame | str | os.PathLike[str]


def notebook_frames() -> dict[str, Frame]:
    variables: dict[str, Any] = shell.user_ns if (shell := get_ipython()) else {}
    return {name: value for name, value in variables.items() if is_frame(value) and name[:1] != "_"}


def _source_names(connection: Connection) -> list[str]:
    """The populations, tables and DataFrames that could be explored."""
    populations = connection.workspace.catalog.populations()
    names = [*(population.name for population in populations), *connection.workspace.tables.names()]
    return list(dict.fromkeys([*names, *notebook_frames()]))


def open_study(source: Source, connection: Connection | None = None, options: str = "", warns: bool = True) -> Study:
    """A name is looked up as a population, a table, a DataFrame and a file, in that order.

    `options` are a file's, as in "DATES = 'DMY'". The study keeps the import's notes; a caller that shows them
    needs no warning of them.
    """
    study = _open(source, connection or session_of().connection, options)
    for note in study.notes if warns else ():
        pass_on(note)
    return study


def _open(source: Source, connection: Connection, options: str) -> Study:
    workspace = connection.workspace
    if is_frame(source):
        name = next((name for name, frame in notebook_frames().items() if frame is source), "data")
        return _import(connection, name, quote(name), as_frame(source))
    if not isinstance(source, str | os.PathLike):
        raise Error(f"Give a DataFrame, a file, or the name of a population or table; not a {type(source).__name__}.")
    if isinstance(source, str):
        if any(population.name.lower() == source.lower() for population in workspace.catalog.populations()):
            return Study(connection, source)
        if table := workspace.tables.find(source):
            return _model(connection, table, [], None)
        if source in notebook_frames():
            return _import(connection, source, quote(source), as_frame(notebook_frames()[source]))
        if not Path(source).suffix:
            raise unknown("population, table or DataFrame", source, _source_names(connection))
    name = re.sub(r"\W+", "_", Path(source).name.split(".")[0]) or "data"
    return _import(connection, name, literal(os.fspath(source)) + (options and f" ({options})"), None)


def _import(connection: Connection, name: str, origin: str, frame: pd.DataFrame | None) -> Study:
    """Running a cell again finds the table that it made before, with its models. Other data gets another name."""
    tables = connection.workspace.tables
    names = (name if number == 1 else f"{name}_{number}" for number in itertools.count(1))
    earlier = list(itertools.takewhile(tables.find, names))
    table = f"{name}_{len(earlier) + 1}" if earlier else name
    notes: list[str] = []
    if frame is None:
        with listening(connection, Listener(notes.append)):
            connection.execute(f"CREATE TABLE {quote(table)} FROM {origin}")
    else:
        connection.import_frame(table, frame)
    fingerprint = _fingerprint(connection, table) if earlier else None
    twin = next((known for known in earlier if _fingerprint(connection, known) == fingerprint), None)
    if twin:
        connection.execute(f"DROP TABLE {quote(table)}")
    try:
        setup = [f"CREATE TABLE IF NOT EXISTS {quote(twin or table)} FROM {origin}"]
        study = _model(connection, tables.require(twin or table), setup, None if frame is None else frame.index)
    except Error:
        connection.execute(f"DROP TABLE IF EXISTS {quote(table)}")
        raise
    study.notes = notes
    return study


def _fingerprint(connection: Connection, table: str) -> object:
    tables = connection.workspace.tables
    query = f"SELECT count(*), sum(hash(whole_row)) FROM {tables.stored(table)} AS whole_row"
    return tables.columns(table), connection.workspace.database.rows(query)


def _model(connection: Connection, table: str, setup: list[str], index: Any) -> Study:
    """The table's first population, which is made if there is none."""
    populations = connection.workspace.catalog.populations()
    if existing := [population.name for population in populations if population.table.lower() == table.lower()]:
        return Study(connection, existing[0], setup, index)
    is_taken = any(population.name.lower() == table.lower() for population in populations)
    name = f"{table}_population" if is_taken else table
    connection.execute(
        creation := f"CREATE POPULATION IF NOT EXISTS {quote(name)} FOR {quote(table)} (GUESS STATTYPES OF (*))"
    )
    return Study(connection, name, [*setup, creation], index)
