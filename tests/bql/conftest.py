import numpy as np
import pandas as pd
import pytest

import bayesloom


def staff_table(n_rows=300):
    """Two kinds of worker, who differ in pay, hours, job and site. `noise` and `name` tell nothing."""
    rng = np.random.default_rng(0)
    is_senior = np.arange(n_rows) % 2 == 1
    frame = pd.DataFrame(
        {
            "name": [f"person {number}" for number in range(n_rows)],
            "Pay": 30 + 40 * is_senior + rng.normal(0, 4, n_rows),
            "hours": 25 + 15 * is_senior + rng.normal(0, 3, n_rows),
            "job": np.where(is_senior ^ (rng.random(n_rows) < 0.1), "chef", rng.choice(["cook", "porter"], n_rows)),
            "site": np.where(is_senior ^ (rng.random(n_rows) < 0.2), "north", "south"),
            "grade": 3 * is_senior + rng.integers(0, 4, n_rows),
            "hired": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), unit="D"),
            "noise": rng.normal(size=n_rows),
        }
    )
    frame.loc[[4, 5], "Pay"] = np.nan
    frame.loc[[5, 6], "job"] = None
    return frame


@pytest.fixture(scope="session")
def staff():
    return staff_table()


@pytest.fixture(scope="session")
def db(staff):
    """Table t, population p and generator g. Tests must leave them as they are."""
    with bayesloom.connect() as connection:
        connection.import_frame("t", staff)
        connection.execute("""
            CREATE POPULATION p FOR t (IGNORE name; grade COUNTS; GUESS (*));
            CREATE GENERATOR g FOR p;
            INITIALIZE 4 MODELS FOR g;
            ANALYZE g""")
        yield connection


@pytest.fixture
def blank_db():
    with bayesloom.connect() as connection:
        yield connection
