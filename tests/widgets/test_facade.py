"""The front ends' view of a database."""

from importlib import resources
from pathlib import Path

import pandas as pd
import pytest

import bayesloom
from bayesloom.engine.facade import DatabaseFacade, Listener
from bayesloom.engine.running import progress

FRAME = pd.DataFrame({"size": [row % 2 + row / 50 for row in range(40)], "kind": list("ab") * 20})


@pytest.fixture
def database():
    with bayesloom.connect() as db:
        yield DatabaseFacade(db)


def test_the_same_data_is_imported_once_and_a_failure_leaves_no_table(database):
    def import_once(frame):
        return database.import_once("t", lambda name: database.connection.import_frame(name, frame))

    for frame, expected in [(FRAME, "t"), (FRAME[::-1], "t_2"), (FRAME[::-1], "t_2"), (FRAME, "t")]:
        with import_once(frame) as table:
            assert table == expected
    for frame in (FRAME, FRAME[:5]):
        with pytest.raises(ZeroDivisionError), import_once(frame):
            raise ZeroDivisionError
    assert database.table_names() == ["t", "t_2"]


def test_models_are_told_apart_by_how_far_they_have_come(database):
    database.connection.execute(
        """CREATE POPULATION FOR t (GUESS (*)); CREATE GENERATOR g FOR t;
        INITIALIZE 3 MODELS FOR g; ANALYZE g MODELS 1-2""",
        {"t": FRAME},
    )
    assert database.models("G") == ((0, 1, 2), (1, 2), (1, 2), (1, 2))


def test_a_listener_leaves_the_connections_own_on_progress_in_place(database, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_POLLS", 0.001)
    own, heard, query = [], [], "SELECT sum(hash(range)) FROM range(20000000)"
    database.connection.on_progress = own.append
    with database.listen(Listener(on_progress=heard.append)):
        database.query(query)
    assert (heard[-1:], own) == ([1], [])
    database.query(query)
    assert own[-1:] == [1]


@pytest.mark.parametrize("package", ["bayesloom.magics", "bayesloom.widgets"])
def test_no_front_end_reaches_for_the_workspace(package):
    """The import contract cannot see an attribute."""
    sources = list(Path(str(resources.files(package))).rglob("*.py"))
    assert sources
    assert [source.name for source in sources if ".workspace" in source.read_text("utf-8")] == []
