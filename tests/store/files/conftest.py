import pandas as pd
import pytest
from store_support import Session

from bayesloom.engine.store.quoting import literal


@pytest.fixture(scope="module")
def db():
    with Session() as session:
        yield session


@pytest.fixture
def read(db, tmp_path):
    """Save some content, unless it is None, and import it; or see that refused with an `error`."""

    def read(content, options="", name="f.csv", error=None):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        db.notes.clear()
        statement = f"CREATE OR REPLACE TABLE t FROM {literal(str(tmp_path / name))} {options}"
        return db.refuses(statement, error) if error else db(f"{statement}; FROM t")

    return read


@pytest.fixture
def columns(read):
    """Like `read`, as a list for each column, with None for a blank."""

    def columns(*arguments, **keywords):
        table = read(*arguments, **keywords)
        return {name: [None if pd.isna(cell) is True else cell for cell in table[name]] for name in table}

    return columns


@pytest.fixture
def told(db):
    """All the notes of the last import."""
    return lambda: " ".join(db.notes)
