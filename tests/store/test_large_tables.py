"""The ways in and out that make no copy of a whole table, with their thresholds lowered."""

import duckdb
import numpy as np
import pytest
from store_support import MODELLED, Session, two_groups

from bayesloom.engine.store import database, datasets


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_MOST_CELLS_COPIED", 0)
    monkeypatch.setattr(database, "_LARGE", 0)
    two_groups().to_parquet(tmp_path / "t.parquet", row_group_size=7)
    with Session(tmp_path / "a.bdb") as session:
        session(f"SET memory_limit = '3GiB'; CREATE TABLE t FROM '{tmp_path}/t.parquet'; {MODELLED}")
        yield session


def test_columns_read_late_are_those_of_the_moment_when_fitting_began(db):
    dataset = db.workspace.datasets.for_training(db.workspace.catalog.generator("m"))
    db("UPDATE t SET x = 0; DELETE FROM t WHERE rowid < 9; DROP TABLE t CASCADE")
    assert dataset.rowids.tolist() == list(range(1, 61))
    np.testing.assert_array_equal(dataset.column(0), two_groups().x)
    assert db.value("SELECT current_setting('memory_limit')") == "3.0 GiB"


def test_fitting_sees_an_open_transaction_and_frees_the_file_afterwards(db):
    db("ANALYZE m; BEGIN; DELETE FROM t WHERE rowid > 10; ANALYZE m; COMMIT")
    assert len(db.model()["rowid_steps"]) == 10
    db("ANALYZE m; CHECKPOINT")
    db.workspace.datasets.of(db.workspace.catalog.population("p"))
    held = db.workspace.datasets.for_training(db.workspace.catalog.generator("m"))
    db.connection.close()
    with Session(db.workspace.path) as reopened:
        assert reopened.iterations() == [3, 3]
    assert len(held.rowids) == 10


def test_a_table_of_another_duckdb_database(db, tmp_path):
    with duckdb.connect(tmp_path / "other.duckdb") as other:
        other.execute("CREATE TABLE sales AS SELECT range AS n FROM range(5)")
    db(f"ATTACH '{tmp_path}/other.duckdb' AS other (READ_ONLY); CREATE TABLE u AS FROM other.sales; DETACH other")
    assert db.column("SELECT rowid - n FROM u") == [1] * 5


def test_an_analysis_ends_while_another_still_reads_the_table(db):
    held = db.workspace.datasets.for_training(db.workspace.catalog.generator("m"))
    assert db.connection.start("UPDATE t SET x = x + 1; ANALYZE m").wait(timeout=60)
    np.testing.assert_array_equal(held.column(0), two_groups().x)


def test_duckdb_keeps_to_a_share_of_the_memory_and_to_the_threads_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "free_memory", lambda: 8 * 2**30)
    with Session(tmp_path / "b.bdb", n_jobs=1) as session:
        settings = session("SELECT current_setting('memory_limit'), current_setting('threads')")
    assert settings.values.tolist() == [["2.0 GiB", 1]]
