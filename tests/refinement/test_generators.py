"""A generator's refinement through its life: fitted, stopped, constrained, edited, copied, stored and dropped."""

import threading

import numpy as np
import pytest
from refinement_support import chain_of_labels

import bayesloom
from bayesloom.engine.network.training import Trainer

FRAME = chain_of_labels(2500)[["c3", "c4", "c5", "c6", "c7", "amount"]]
SCORES = "ESTIMATE LOG PREDICTIVE PROBABILITY OF (*) FROM p"


def connect(path=None, using="", **options):
    db = bayesloom.connect(path, **options)
    db.import_frame("t", FRAME)
    db.execute(f"CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p {using}; INITIALIZE 2 MODELS FOR g")
    db.notes = []
    db.workspace.listeners.on_note = db.notes.append
    return db


def scores(db, tail=""):
    return db.execute(f"{SCORES} {tail}").to_numpy().ravel()


def value(db, expression, tail=""):
    return db.execute(f"ESTIMATE {expression} BY p {tail}").iloc[0, 0]


@pytest.fixture(scope="module")
def refined():
    with connect(n_jobs=1) as db:
        return scores(db)


@pytest.fixture(scope="module")
def plain():
    with connect(using="USING loom(refine = false)") as db:
        return scores(db)


@pytest.fixture
def rounds(monkeypatch):
    """The steps that had been taken before each round of training. Setting `hold` pauses it in its second."""

    class Rounds(list):
        hold, held, released = False, threading.Event(), threading.Event()

    def train_round(trainer, n_steps):
        taken.append(trainer.n_steps_done)
        if taken.hold and trainer.n_steps_done:
            taken.held.set()
            taken.released.wait(60)
        train(trainer, n_steps)

    taken, train = Rounds(), Trainer.train_round
    monkeypatch.setattr(Trainer, "train_round", train_round)
    return taken


@pytest.mark.parametrize("using", ["", "USING loom", "USING crosscat(refine = true)"])
def test_it_is_the_default_and_a_seed_settles_it_on_any_number_of_threads(using, refined, plain):
    with connect(using=using, n_jobs=2) as db:
        np.testing.assert_array_equal(scores(db), refined)
    assert not np.allclose(refined, plain)


@pytest.mark.parametrize("arguments", ["refine = 'no'", "refine = 0", "depth = 3"])
def test_other_arguments_are_refused(arguments):
    with pytest.raises(bayesloom.Error, match="refine"):
        connect(using=f"USING crosscat({arguments})")


def test_structure_does_not_wait_for_it_and_a_stop_is_carried_on_from(rounds, refined, plain, tmp_path):
    rounds.hold = True
    with connect(tmp_path / "a.bdb") as db:
        job = db.start("ANALYZE g")
        assert rounds.held.wait(120)
        assert job.progress.status == "refining"
        assert value(db, "DEPENDENCE PROBABILITY OF c3 WITH c4") == 1
        job.cancel()
        rounds.released.set()
        job.wait()
        assert job.progress.status == "stopped"
        np.testing.assert_array_equal(scores(db), plain)
        assert "ANALYZE g refines the models" in db.notes[-1]
    rounds.clear()
    with bayesloom.connect(tmp_path / "a.bdb") as db:
        db.execute("ANALYZE g FOR 0 ITERATIONS")
        np.testing.assert_array_equal(scores(db), refined)
    assert min(rounds) > 0


def test_it_is_stored_copied_and_dropped_with_the_models(rounds, refined, tmp_path):
    with connect(tmp_path / "a.bdb") as db:
        db.execute("ANALYZE g")
    rounds.clear()
    with bayesloom.connect(tmp_path / "a.bdb") as db:
        db.execute("ANALYZE g FOR 2 ITERATIONS; CONVERT g TO h; DROP MODELS FROM g")
        np.testing.assert_array_equal(scores(db, "MODELED BY h"), refined)
        assert not rounds
        db.execute("DROP GENERATOR h")
        assert db.execute("FROM bayesloom_catalog.refinements").empty


def test_each_model_has_its_own_network_and_together_they_average():
    with connect() as db:
        first, second, both = (
            value(db, "PROBABILITY DENSITY OF c4 = 'a' GIVEN (c3 = 'a')", f"USING MODELS {models}")
            for models in ("0", "1", "0-1")
        )
    assert first != second
    assert both == pytest.approx((first + second) / 2, rel=1e-5)
    assert both == pytest.approx(0.625, abs=0.05)


def test_what_is_ensured_independent_is_so_given_anything():
    with connect() as db:
        db.execute("ANALYZE g; ALTER GENERATOR g ENSURE (c3, c4) INDEPENDENT")
        for rest in ("", ", c5 = 'a', amount = 1"):
            chances = [value(db, f"PROBABILITY DENSITY OF c4 = 'a' GIVEN (c3 = '{label}'{rest})") for label in "ab"]
            assert chances[0] == pytest.approx(chances[1], rel=1e-6)
        assert value(db, "DEPENDENCE PROBABILITY OF c3 WITH c4") == value(db, "MUTUAL INFORMATION OF c3 WITH c4") == 0
        assert value(db, "PROBABILITY DENSITY OF c7 = 'a' GIVEN (c6 = 'a')") == pytest.approx(0.625, abs=0.05)
        assert not db.notes


def test_a_constraint_on_one_model_binds_only_that_one():
    with connect() as db:
        db.execute("INITIALIZE 3 MODELS IF NOT EXISTS FOR g; ALTER GENERATOR g MODELS (1) ENSURE (c3, c4) INDEPENDENT")
        db.execute("ANALYZE g")
        found = [value(db, "MUTUAL INFORMATION OF c3 WITH c4", f"USING MODEL {number}") for number in range(3)]
    # A label that copies one of four half of the time shares 0.31 nats with it.
    assert found == pytest.approx([0.31, 0, 0.31], abs=0.05)


def test_it_follows_edits_and_is_kept_through_those_that_change_nothing_much(rounds):
    with connect() as db:
        db.execute("INSERT INTO t SELECT * FROM t; ANALYZE g")
        rounds.clear()
        db.execute("UPDATE t SET amount = 0.5 WHERE rowid = 7")
        scores(db)
        assert not rounds
        db.execute("UPDATE t SET amount = amount + 100, c4 = upper(c4)")
        drawn = db.execute("SIMULATE c4, amount FROM p GIVEN c3 = 'a' LIMIT 5000")
        assert rounds
    assert drawn.amount.mean() == pytest.approx(FRAME.amount.mean() + 100, abs=0.2)
    assert (drawn.c4 == "A").mean() == pytest.approx(0.625, abs=0.05)


def test_a_limit_too_short_for_it_leaves_it_to_the_next_analysis(refined):
    with connect() as db:
        db.execute("ANALYZE g FOR 0.01 SECONDS")
        scores(db)
        assert "Plain CrossCat answers" in db.notes[-1]
        db.execute("ANALYZE g")
        assert scores(db).mean() == pytest.approx(refined.mean(), abs=0.1)
