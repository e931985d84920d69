import time

import numpy as np
import pytest
from store_support import MODELLED, Session, two_groups

from bayesloom.engine.crosscat.stored import Stored


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_iterations_add_up_for_the_models_named(modelled):
    modelled("ANALYZE m; ANALYZE m MODELS 1 FOR :n ITERATIONS OR 1 HOUR WAIT (OPTIMIZED; LOOM; QUIET;)", {"n": 40})
    assert modelled.iterations() == [1, 41]
    modelled("SIMULATE x FROM p LIMIT 1")
    assert "unevenly trained" in modelled.notes[-1]


def test_a_time_limit_ends_the_run_with_every_model_fitted(fitted):
    fitted("INITIALIZE 5 MODELS IF NOT EXISTS FOR m; ANALYZE m FOR 1000000000 ITERATIONS OR 0.3 SECONDS")
    assert min(fitted.iterations()) >= 1


def test_only_what_is_named_moves(fitted):
    before = fitted.model()
    fitted("ANALYZE m FOR 5 ITERATIONS (SUBPROBLEM VARIABLE HYPERPARAMETERS; SKIP x, y)")
    after = fitted.model()
    assert np.array_equal(before["hypers"][:2], after["hypers"][:2])
    assert not np.array_equal(before["hypers"][2:], after["hypers"][2:])
    assert sorted(before["sizes"]) == sorted(after["sizes"])


def test_only_the_rows_named_move(fitted):
    fitted("ALTER GENERATOR m ENSURE * DEPENDENT, ENSURE ROWS (2, 4) IN CLUSTER OF ROW 1 WITHIN VIEW OF x")
    fitted("ANALYZE m FOR 3 ITERATIONS (ROWS 2; SUBPROBLEMS (ROW CLUSTERING, ROW CLUSTERING CONCENTRATION))")
    first, second, fourth = Stored(fitted.model(), []).clusters(0, np.array([1, 2, 4]))
    assert first == fourth != second


def test_quiet_shows_no_job(modelled):
    shown = []
    modelled.workspace.listeners.on_job = shown.append
    modelled("ANALYZE m (QUIET); ANALYZE m")
    assert [job.title for job in shown] == ["m"]


def test_the_thread_count_does_not_change_the_models():
    stored = []
    for n_jobs in (1, 3):
        with Session(n_jobs=n_jobs, seed=5) as db:
            db.connection.import_frame("t", two_groups())
            db(f"{MODELLED}; ANALYZE m FOR 40 ITERATIONS")
            stored.append([db.model(number) for number in range(2)])
    for one, other in zip(*stored, strict=True):
        assert all(np.array_equal(one[key], other[key]) for key in one)


def test_a_stopped_run_keeps_its_work_for_every_model_and_can_go_on(modelled):
    modelled.workspace.n_threads = 1
    job = modelled.connection.start("ANALYZE m FOR 1000000000 ITERATIONS")
    wait_until(lambda: min(modelled.iterations()) > 1)
    with modelled.workspace.jobs.without_waiting():
        assert len(modelled("SIMULATE x FROM p LIMIT 2")) == 2
    assert modelled.workspace.jobs.running() == [job]
    modelled.workspace.jobs.stop()
    kept = modelled.iterations()
    assert job.progress.status == "stopped"
    modelled("ANALYZE m FOR 2 ITERATIONS")
    assert modelled.iterations() == [count + 2 for count in kept]


@pytest.mark.parametrize(
    "text",
    ["DROP GENERATOR m", "DROP MODELS FROM m", "DROP TABLE t CASCADE", "CREATE OR REPLACE GENERATOR m FOR p"],
)
def test_dropping_stops_the_analysis_and_nothing_comes_back(modelled, text):
    job = modelled.connection.start("ANALYZE m FOR 1 HOUR CHECKPOINT 1 ITERATION")
    modelled(text)
    assert job.wait(100)
    assert modelled.iterations() == []


def test_an_analysis_fits_the_rows_as_they_were_when_it_began(modelled):
    job = modelled.connection.start("ANALYZE m")
    modelled("DELETE FROM t WHERE rowid > 10")
    job.wait()
    assert len(Stored(modelled.model(), []).rowids) == 60


def test_the_ensemble_is_kept_until_something_changes(fitted):
    workspace, revision = fitted.workspace, fitted.workspace.revision
    population = workspace.catalog.population("p")
    first, rows = workspace.ensembles.of(population, None, None), workspace.datasets.of(population)
    fitted("SIMULATE x FROM p LIMIT 1")
    assert workspace.revision == revision
    fitted("UPDATE t SET x = 0.25 WHERE rowid = 1")
    assert workspace.revision > revision
    assert workspace.datasets.of(population).column(0)[0] == 0.25 != rows.column(0)[0]
    fitted("ANALYZE m")
    second = workspace.ensembles.of(population, None, None)
    assert first is not second is workspace.ensembles.of(population, None, None)
