"""A first fit that is stopped leaves a draft, which answers, and which the next ANALYZE finishes."""

import numpy as np
import pytest
from store_support import Session, two_groups

from bayesloom.engine.crosscat import learner
from bayesloom.engine.crosscat.search.annealing import anneal
from bayesloom.engine.protocol import UNFINISHED, Plan, Stopped
from bayesloom.engine.running.jobs import Job
from bayesloom.engine.running.runs import Checkpoint
from bayesloom.widgets.text import job_status

N_ROWS = 1500
MODELLED = """CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR m FOR p USING crosscat(refine = false);
INITIALIZE 3 MODELS FOR m"""


@pytest.fixture
def db():
    with Session(n_jobs=1) as session:
        session.connection.import_frame("t", two_groups(N_ROWS))
        session(MODELLED)
        yield session


@pytest.fixture
def stages(monkeypatch):
    """The number of rows at each stage of annealing so far. The fit is stopped after `stop_at` of them."""

    class Stages(list):
        stop_at, failure = None, Stopped

    def watched(state, *arguments):
        for fraction in anneal(state, *arguments):
            if len(seen) == seen.stop_at:
                seen.stop_at = None
                running[-1].cancel()
                raise seen.failure
            seen.append(state.n_rows)
            yield fraction

    seen, running = Stages(), []
    begin = Job._run
    monkeypatch.setattr(Job, "_run", lambda job, end: (running.append(job), begin(job, end)))
    monkeypatch.setattr(learner, "anneal", watched)
    return seen


def stopped(db, stages, n_stages):
    stages.stop_at = len(stages) + n_stages
    (job := db.connection.start("ANALYZE m")).wait()
    return job


def test_a_draft_answers_for_every_row_and_is_finished_from_where_it_stopped(db, stages):
    job = stopped(db, stages, 4)
    assert "a rough draft of 1 of 3 models" in job_status(job)
    assert list(job.progress.traces) == list(job.progress.views) == [0]
    clusters = db.column("ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF x FROM p")
    assert len(set(clusters[::2]) & set(clusters[1::2])) == 0
    assert "rough answer" in db.notes[-1]
    db("ALTER POPULATION p SET STATTYPE OF spare TO ignore; SIMULATE x FROM p LIMIT 1; SIMULATE x FROM p LIMIT 1")
    assert (len(stages), db.iterations()) == (4, [0, 0, 0])
    db.refuses("ALTER GENERATOR m MODELS 0 ENSURE * DEPENDENT", "ANALYZE it first")

    db("ANALYZE m MODELS 0")
    resumed = list(stages)
    stages.clear()
    db("ANALYZE m")
    assert resumed == stages[: len(resumed)]
    assert UNFINISHED not in db.model()
    assert db.iterations() == [2, 1, 1]


def test_drafts_give_way_to_whole_models(db, stages):
    db("ANALYZE m MODELS 0")
    job = stopped(db, stages, 2)
    assert "kept 1 of 3 models, and 1 draft" in job_status(job)
    assert list(job.progress.views) == [0]
    assert db.connection.diagnostics("m").models["model"].tolist() == [0]
    assert "One model cannot" in db.connection.diagnostics("m").advice


def test_a_stop_before_any_work_says_so(db, stages):
    job = stopped(db, stages, 0)
    assert "nothing had been fitted" in job_status(job)
    assert not job.progress.traces


def test_a_checkpoint_outlives_a_crash_and_changes_no_result(db, stages):
    def analyze():
        generator = db.workspace.catalog.generator("m")
        return db.workspace.analyses.start(generator, [0], Plan(), Checkpoint(seconds=0))

    db("ANALYZE m MODELS 0")
    plain, n_stages = db.model(), len(stages)
    db("DROP MODELS FROM m; INITIALIZE 1 MODEL FOR m")
    analyze().wait()
    assert all(np.array_equal(plain[key], value) for key, value in db.model().items())

    db("DROP MODELS FROM m; INITIALIZE 1 MODEL FOR m")
    stages.clear()
    stages.stop_at, stages.failure = 5, OSError
    with pytest.raises(OSError):  # noqa: PT011
        analyze().wait()
    assert UNFINISHED in db.model()
    # Nobody asked for it to stop, so the next query finishes it.
    db("SIMULATE x FROM p LIMIT 1")
    assert (len(stages), db.iterations()) == (n_stages, [1])
