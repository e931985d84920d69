"""The models are asked once, and about no more than is needed. What is long can be stopped; what is huge is refused."""

import _thread
import tempfile
import threading

import numpy as np
import pandas as pd
import psutil
import pytest

import bayesloom
from bayesloom.engine import limits
from bayesloom.engine.bql import population
from bayesloom.engine.bql.sources import rows as row_sources
from bayesloom.engine.running import progress, threads

N_ROWS = 200_000
ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000) AS r(i)"
LONG = "ESTIMATE PROBABILITY OF (hours > hours) FROM p"


@pytest.fixture(scope="module")
def large():
    with bayesloom.connect() as db:
        db.import_frame("t", pd.DataFrame(np.random.default_rng(0).normal(size=(N_ROWS, 2)), columns=["x", "y"]))
        db.execute("""CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p (SUBSAMPLE 50);
            INITIALIZE 1 MODEL FOR g""")
        yield db


@pytest.fixture
def scored(db, monkeypatch):
    """How many rows each call for densities was given."""
    calls, ensemble = [], db.workspace.ensembles.of(db.workspace.catalog.population("p"), None, None)
    score = ensemble.log_conditional
    monkeypatch.setattr(ensemble, "log_conditional", lambda rows, *rest: calls.append(len(rows)) or score(rows, *rest))
    return calls


@pytest.mark.parametrize(
    ("tail", "n_rows"),
    [
        ("ORDER BY predictive probability of PAY", 300),
        ("WHERE s > 0 AND rowid <= 20 ORDER BY s LIMIT 3", 20),
        ("ORDER BY site DESC, hours LIMIT 3", 3),
        ("WHERE rowid IN (ESTIMATE rowid FROM p ORDER BY SIMILARITY TO (rowid = 1) LIMIT 9)", 9),
        ("WHERE site = 'north' LIMIT 3 OFFSET 1", 4),
    ],
)
def test_an_expression_is_evaluated_once_for_the_rows_that_are_kept(db, scored, tail, n_rows):
    db.execute(f"ESTIMATE PREDICTIVE PROBABILITY OF pay AS s FROM p {tail}")
    assert scored == [n_rows]


@pytest.mark.parametrize("tail", ["", "ORDER BY value LIMIT 3", "WHERE rowid0 < rowid1"])
def test_all_pairs_of_a_large_table_are_refused(large, tail):
    with pytest.raises(bayesloom.Error, match=r"40,000,000,000 pairs.*LIMIT.*WHERE"):
        large.execute(f"ESTIMATE SIMILARITY FROM PAIRWISE p {tail}")


@pytest.mark.parametrize(
    ("tail", "pairs"),
    [
        ("LIMIT 2", [[1, 1], [1, 2]]),
        ("WHERE rowid0 > rowid1 LIMIT 2", [[2, 1], [3, 1]]),
        ("WHERE rowid0 > 199999 LIMIT 1", [[N_ROWS, 1]]),
        ("WHERE rowid0 = 7 AND rowid1 IN (8, 9)", [[7, 8], [7, 9]]),
        ("WHERE rowid0 = 7 ORDER BY value, rowid1 DESC LIMIT 1", [[7, N_ROWS]]),
    ],
)
def test_narrowed_pairs_of_a_large_table_just_run(large, tail, pairs):
    result = large.execute(f"ESTIMATE SIMILARITY IS NULL OR true FROM PAIRWISE p {tail}")
    assert result[["rowid0", "rowid1"]].to_numpy().tolist() == pairs


def test_a_plain_result_is_stopped_before_it_fills_the_memory(blank_db, monkeypatch):
    room = psutil.Process().memory_info().rss + 400_000_000
    monkeypatch.setattr(limits, "free_memory", lambda: room - psutil.Process().memory_info().rss)
    with pytest.raises(bayesloom.Error, match=r"fill the memory.*CREATE TABLE"):
        blank_db.execute("SELECT i, i::TEXT FROM range(100000000) AS r(i)")
    assert blank_db.execute("SELECT 1 AS one").one[0] == 1


def test_a_simulation_that_cannot_fit_is_refused(db):
    with pytest.raises(bayesloom.Error, match=r"needs about .* GB.*Lower the LIMIT"):
        db.execute("SIMULATE * FROM p LIMIT 1000000000000")


@pytest.mark.parametrize(
    "query",
    [
        "INFER * FROM p",
        "INFER rowid, pay, job WITH CONFIDENCE 0.4 FROM p WHERE rowid % 3 > 0 ORDER BY pay, rowid",
        "ESTIMATE name, SURPRISAL OF pay, PROBABILITY DENSITY OF hours = (hours + 1) GIVEN (rowid = rowid) FROM p",
        "ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF pay, MUTUAL INFORMATION OF pay WITH hours FROM p",
        "ESTIMATE PREDICTIVE RELEVANCE TO HYPOTHETICAL ROWS WITH VALUES ((grade = 3)) IN THE CONTEXT OF pay FROM p",
        "INFER EXPLICIT PREDICT job CONFIDENCE k, PREDICT hired FROM p WHERE site = 'north'",
        "EXPLAIN PREDICTION OF pay FOR (rowid = 7) BY p",
    ],
)
def test_a_large_table_is_answered_in_parts_with_the_same_result(db, monkeypatch, tmp_path, query):
    whole = db.execute(query)
    monkeypatch.setattr(population, "MOST_CELLS_KEPT", 0)
    monkeypatch.setattr(row_sources, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(db.workspace.datasets, "of", None)
    pd.testing.assert_frame_equal(db.execute(query), whole)
    assert not list(tmp_path.iterdir())


def test_another_table_streams_to_a_table_and_to_a_file(blank_db, staff, monkeypatch, tmp_path):
    monkeypatch.setattr(row_sources, "_CELLS_AT_ONCE", 200)
    blank_db.import_frame("t", staff[["Pay", "hours", "site"]])
    blank_db.import_frame("other", new := staff[["name", "Pay"]].assign(site=np.nan))
    blank_db.execute(f"""CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p;
        CREATE TABLE filled AS INFER *, hours FROM other BY p;
        COPY (INFER *, hours FROM other BY p) TO '{tmp_path}/filled.parquet'""")
    expected = blank_db.execute("INFER *, hours FROM new BY p", {"new": new})
    pd.testing.assert_frame_equal(blank_db.execute("FROM filled"), expected)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "filled.parquet"), expected)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)


def test_progress_rises_to_one(db, eager, monkeypatch):
    fractions = []
    monkeypatch.setattr(db, "on_progress", fractions.append)
    db.execute(LONG)
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 100
    assert fractions.index(1.0) == len(fractions) - 1


def test_a_query_can_be_stopped_from_another_thread(db, eager, monkeypatch):
    fractions = []

    def on_progress(fraction):
        fractions.append(fraction)
        if 0.2 < fraction < 1:
            (thread := threading.Thread(target=db.interrupt)).start()
            thread.join()

    monkeypatch.setattr(db, "on_progress", on_progress)
    with pytest.raises(bayesloom.Error, match="interrupted"):
        db.execute(LONG)
    assert fractions[-2] < 0.3
    assert db.execute("SELECT 1 AS one").one[0] == 1


def test_plain_sql_can_be_stopped_too(blank_db):
    threading.Timer(0.2, blank_db.interrupt).start()
    with pytest.raises(bayesloom.Error, match=r"(?i)interrupted"):
        blank_db.execute(ENDLESS)


@pytest.mark.parametrize(
    "query", [ENDLESS, f"CREATE TABLE u AS {ENDLESS}", f"ESTIMATE SURPRISAL OF pay FROM p WHERE rowid > ({ENDLESS})"]
)
def test_ctrl_c_stops_a_query(db, query):
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        db.execute(query)
    assert db.execute("SELECT 1 AS one").one[0] == 1


def test_many_surprisals_share_one_pass_over_the_rows(db, monkeypatch):
    names, passes = ["pay", "hours", "job", "hired"], []
    ensemble = db.workspace.ensembles.of(db.workspace.catalog.population("p"), None, None)
    surprisals = ensemble.surprisals
    monkeypatch.setattr(ensemble, "surprisals", lambda *arguments: passes.append(1) or surprisals(*arguments))
    together = db.execute(f"ESTIMATE {', '.join(f'SURPRISAL OF {name}' for name in names)} FROM p")
    assert len(passes) == 1
    apart = db.execute(f"ESTIMATE {', '.join(f'SURPRISAL OF {name} GIVEN (*)' for name in names)} FROM p")
    np.testing.assert_allclose(together, apart)


@pytest.mark.parametrize(("n_jobs", "uses_pool"), [(1, False), (2, True)])
def test_queries_keep_to_n_jobs(large, monkeypatch, n_jobs, uses_pool):
    frame = large.execute("FROM t LIMIT 20000")
    model = bayesloom.CrossCat(n_models=1, n_jobs=n_jobs).fit(frame[:50])
    sizes, pool = set(), threads.pool
    monkeypatch.setattr(threads, "pool", lambda n_threads: sizes.add(n_threads) or pool(n_threads))
    monkeypatch.setattr(large.workspace, "n_threads", n_jobs)
    large.execute("INFER EXPLICIT SURPRISAL OF x, PREDICT y FROM p LIMIT 20000")
    model.log_probability(frame)
    model.predict(frame, "x")
    assert sizes == ({n_jobs} if uses_pool else set())
