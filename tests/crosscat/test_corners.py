"""Unusual columns, questions and histories, through the public interfaces."""

import multiprocessing
import sys

import numpy as np
import pandas as pd
import pytest

import bayesloom

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NORMAL, UNIFORM = np.random.default_rng(0).normal(size=(2, 200)), np.random.default_rng(1).random(200)


def fit(values, stattype, **options):
    frame = pd.DataFrame({"x": values, "y": NORMAL[0]})
    return frame, bayesloom.CrossCat(1, {"x": stattype}, random_state=0, refine=False, **options).fit(frame)


def test_hours_that_the_data_lack_have_the_chance_that_their_density_says():
    _, model = fit(np.floor(14 + 10 * UNIFORM), "cyclic(24)")
    masses = np.exp(model.log_probability(pd.DataFrame({"x": np.arange(24)})))
    assert [model.probability({"x": hour}) for hour in range(24)] == pytest.approx(masses, rel=1e-3)
    assert model.sample(20, {"x": slice(0, 3)})["x"].between(0, 3).all()


def test_a_cyclic_number_can_have_informative_blanks():
    _, model = fit(np.where(UNIFORM < 0.3, np.nan, NORMAL[1] % 6), "cyclic", informative_blanks=["x"])
    assert model.sample(2000)["x"].isna().mean() == pytest.approx(np.mean(UNIFORM < 0.3), abs=0.05)


def test_informative_blanks_do_not_hide_a_spike():
    values = np.select([UNIFORM < 0.4, UNIFORM < 0.7], [np.nan, -9.5], NORMAL[1])
    _, model = fit(values, "numerical", informative_blanks=["x"])
    assert model.probability({"x": -9.5}) == pytest.approx(np.mean(values == -9.5), abs=0.05)


def test_confidence_allows_for_an_informative_blank():
    frame, model = fit(np.where(UNIFORM < 0.3, np.nan, NORMAL[1]), "numerical", informative_blanks=["x"])
    [[value, confidence]], near = model.predict(frame[:1], "x").to_numpy(), frame["x"].std(ddof=0) / 4
    chance = model.probability({"x": slice(value - near, value + near)}, {"y": frame["y"][0]})
    assert confidence == pytest.approx(chance, rel=1e-4)


def test_an_ordinal_with_no_labels_is_simulated_as_blank():
    _, model = fit(np.nan, "ordinal")
    assert model.sample(5)["x"].isna().all()


def test_a_value_a_hair_inside_its_range_has_a_density():
    frame, model = fit(np.append(2 * UNIFORM[1:] - 1, np.nextafter(1, 0)), "numericalranged(-1, 1)")
    assert np.isfinite(model.log_probability(frame)).all()


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_confidence_does_not_depend_on_the_unit(scale):
    found = [model.predict(frame, "x") for frame, model in (fit(NORMAL[1] * s, "numerical") for s in (1, scale))]
    assert found[1]["confidence"].to_numpy() == pytest.approx(found[0]["confidence"].to_numpy(), abs=0.02)


@pytest.mark.parametrize("values", [NORMAL[1] / 10, np.round(NORMAL[1] / 10, 2)])
def test_the_largest_floats_are_only_unlikely(values):
    _, model = fit(values, "numerical")
    assert (model.log_probability(pd.DataFrame({"x": [1.7e308, -1.7e308]})) < -20).all()
    assert model.probability({"x": slice(-1.7e308, 1.7e308)}) == pytest.approx(1)
    assert model.sample(5, {"x": slice(0, 1.7e308)})["x"].between(0, 10).all()


def test_events_agree_with_draws_given_a_far_range_of_a_number_in_a_covariance_block():
    _, model = fit(NORMAL[0] + NORMAL[1] / 10, "numerical")
    given = {"x": slice(1e5, None)}
    share = (model.sample(4000, given)["y"] > 0).mean()
    assert model.probability({"y": slice(0, None)}, given) == pytest.approx(share, abs=0.04)


@pytest.fixture
def db():
    with bayesloom.connect() as db:
        yield analysed(db)


def analysed(db):
    group = np.floor(4 * UNIFORM)
    db.import_frame("t", pd.DataFrame({"a": group, "b": 3 * group + NORMAL[0], "noise": NORMAL[1] > 0}))
    db.execute("CREATE POPULATION p FOR t (a COUNTS; b NUMERICAL; noise NOMINAL); CREATE GENERATOR g FOR p")
    db.execute("INITIALIZE 2 MODELS FOR g; ANALYZE g")
    return db


@pytest.mark.parametrize(("other", "relation", "expected"), [("noise", "DEPENDENT", 1), ("b", "INDEPENDENT", 0)])
def test_what_is_ensured_outlasts_a_change_of_stattype(db, other, relation, expected):
    db.execute(f"ALTER GENERATOR g ENSURE VARIABLES (a, {other}) {relation}")
    db.execute("ALTER POPULATION p SET STATTYPE OF a TO NOMINAL; ANALYZE g FOR 5 ITERATIONS")
    assert db.execute(f"ESTIMATE DEPENDENCE PROBABILITY OF a WITH {other} BY p").iloc[0, 0] == expected


@pytest.mark.parametrize(("ensured", "expected"), [("", 1), ("ALTER GENERATOR g ENSURE VARIABLES * INDEPENDENT;", 0)])
def test_a_retyped_variable_finds_a_partner_that_is_on_its_own(ensured, expected):
    has_pool = UNIFORM < 0.3
    frame = pd.DataFrame({"pool": np.where(has_pool, "yes", "no"), "depth": np.where(has_pool, NORMAL[0], np.nan)})
    dependence = "ESTIMATE DEPENDENCE PROBABILITY OF pool WITH depth BY p"
    with bayesloom.connect() as db:
        db.import_frame("t", frame)
        db.execute("CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p; INITIALIZE 4 MODELS FOR g")
        assert db.execute(f"ANALYZE g; {dependence}").iloc[0, 0] == 0
        db.execute(f"{ensured} ALTER POPULATION p SET BLANKS IN depth TO INFORMATIVE; ANALYZE g")
        assert db.execute(dependence).iloc[0, 0] == expected


def test_checkpoints_do_not_change_the_result(db):
    db.execute("ANALYZE g FOR 30 ITERATIONS")
    with bayesloom.connect() as other:
        analysed(other).execute("ANALYZE g FOR 30 ITERATIONS CHECKPOINT 1 ITERATION")
        pd.testing.assert_frame_equal(other.diagnostics("g").traces, db.diagnostics("g").traces)


@pytest.mark.skipif(sys.platform != "linux", reason="Forking a process that has threads is unsafe elsewhere")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_score_many_rows():
    frame, model = fit(NORMAL[1], "numerical")
    many = pd.concat([frame] * 50)
    expected = model.log_probability(many)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model.log_probability(many), expected), daemon=True
    )
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_misspelt_label_in_an_event_is_pointed_out():
    model = bayesloom.CrossCat(n_models=1, refine=False, random_state=0).fit(
        pd.DataFrame({"job": ["chef", "nurse"] * 20})
    )
    with pytest.warns(bayesloom.BayesloomWarning, match="no label 'nurze'. Did you mean 'nurse'"):
        assert 0 < model.probability({"job": "nurze"}) < 0.05
