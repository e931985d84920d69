"""Weighted rows, and rows that were sampled in groups."""

import numpy as np
import pandas as pd
import pytest

import bayesloom as bl

pytestmark = pytest.mark.filterwarnings("error::bayesloom.BayesloomWarning")
FIT = "CREATE GENERATOR g FOR p; INITIALIZE 4 MODELS FOR g; ANALYZE g"


@pytest.fixture(scope="module")
def visits():
    """Ten of each of 60 patients. Only the dose and the response are related."""
    rng = np.random.default_rng(0)
    patient = np.arange(60).repeat(10)
    a, b = (rng.normal(size=60)[patient] + 0.1 * rng.normal(size=600) for _ in range(2))
    dose = rng.normal(size=600)
    return pd.DataFrame(
        {"patient_id": patient, "a": a, "b": b, "dose": dose, "response": 0.3 * dose + rng.normal(size=600)}
    )


@pytest.fixture(scope="module")
def survey():
    """Town and vote are independent in the population, but those who agree in them were sampled more often."""
    rng = np.random.default_rng(1)
    old, town = rng.random((2, 16_000)) < [[0.4], [0.5]]
    vote = rng.random(16_000) < np.where(old, 0.7, 0.3)
    chances = np.where(town == vote, 0.3, 0.06) * np.where(old, 1, 0.5)
    people = pd.DataFrame({"old": old, "town": town, "vote": vote, "w": 1 / chances})
    return people[rng.random(16_000) < chances].reset_index(drop=True)


def test_traits_of_sixty_patients_are_independent(visits):
    with pytest.warns(bl.BayesloomWarning, match="60 values of 'patient_id'.*groups='patient_id'"):
        assert bl.CrossCat(n_models=4, random_state=0).fit(visits).dependence().loc["a", "b"] > 0.9
    model = bl.CrossCat(n_models=4, random_state=0).fit(visits, groups="patient_id")
    assert model.ignored_ == {"patient_id": "it holds the groups"}
    assert model.dependence().loc["a", "b"] < 0.1
    assert model.dependence().loc["dose", "response"] > 0.9
    # Among 60 independent pairs, a line finds under 0.035 nats in 95% of samples.
    assert model.mutual_information("a", "b") < 0.05


def test_a_key_whose_rows_are_not_alike_goes_unremarked(visits):
    assert bl.CrossCat(n_models=1, refine=False).fit(visits.drop(columns=["a", "b"])).stattypes_


@pytest.mark.parametrize("design", ["sample_weight", "groups"])
def test_a_relation_that_shows_only_beside_a_third_column_is_found(design):
    rng = np.random.default_rng(0)
    a, b, other = rng.random((3, 1000)) < 0.5
    x, y = rng.normal(size=(2, 1000))
    table = pd.DataFrame({"a": a, "b": b, "c": a ^ b, "x": x, "y": y, "z": x * y > 0, "other": other})
    values = rng.uniform(0.5, 2, 1000) if design == "sample_weight" else np.arange(1000) // 5
    found = bl.CrossCat(n_models=1, random_state=0).fit(table, **{design: values}).dependence()
    triples = np.array([0, 0, 0, 1, 1, 1, 2])
    np.testing.assert_allclose(found, triples[:, None] == triples, atol=0.1)


def test_repeats_make_no_rule():
    traits = pd.DataFrame([("f", "o")] * 12 + [("m", "o")] * 12 + [("f", "ab")] * 4, columns=["sex", "blood"])
    table = traits.loc[traits.index.repeat(30)].reset_index()
    model = bl.CrossCat(n_models=1, refine=False, stattypes={"index": "ignore"})
    assert len(model.fit(table).rules())
    assert model.fit(table, groups="index").rules().empty


def test_a_weighted_survey_gives_its_weighted_rates(survey):
    model = bl.CrossCat(n_models=4, random_state=0).fit(survey, sample_weight=survey.w)
    assert model.ignored_ == {"w": "it holds the weights"}
    for column in ("old", "town"):
        for value, rows in survey.groupby(column):
            # The weighted rates' own standard errors are about 0.02, and unweighted rates are off by up to 0.35.
            wanted = np.average(rows.vote, weights=rows.w)
            assert model.probability({"vote": True}, {column: value}) == pytest.approx(wanted, abs=0.025)
    assert model.dependence().loc["town", "vote"] < 0.1
    assert model.dependence().loc["old", "vote"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [1, 2]}, "600 values"),
        ({"groups": np.zeros(600)}, "one group"),
        ({"groups": "patient"}, "Did you mean 'patient_id'"),
        ({"sample_weight": "a"}, "negative"),
        ({"sample_weight": ["a"] * 600}, "must hold numbers"),
    ],
)
def test_bad_weights_and_groups_are_refused(visits, arguments, message):
    with pytest.raises(bl.Error, match=message):
        bl.CrossCat(n_models=1).fit(visits, **arguments)


def test_groups_in_bql(visits, tmp_path):
    question = "ESTIMATE DEPENDENCE PROBABILITY OF a WITH b BY p"
    with bl.connect(tmp_path / "visits.bdb") as db:
        with pytest.warns(bl.BayesloomWarning, match='SET GROUPS TO "patient_id"'):
            db.execute(f"CREATE POPULATION p FOR visits; {FIT}", {"visits": visits})
        assert db.execute(question).iloc[0, 0] > 0.9
        db.execute("ALTER POPULATION p SET GROUPS TO patient_id; ALTER TABLE visits RENAME patient_id TO who")
        assert db.execute(question).iloc[0, 0] < 0.1
    with bl.connect(tmp_path / "visits.bdb") as db:
        assert db.execute(".population p").query("name == 'who'").type.tolist() == ["groups"]
        assert db.execute("ESTIMATE MUTUAL INFORMATION OF a WITH b BY p").iloc[0, 0] < 0.05
        assert db.execute("COMPARE GENERATORS FOR p").n_rows.item() == 120
        with pytest.raises(bl.Error, match="DROP GROUPS first"):
            db.execute("ALTER TABLE visits DROP COLUMN who")
        db.execute("ALTER POPULATION p DROP GROUPS")
        assert db.execute(question).iloc[0, 0] > 0.9


def test_weights_in_bql_follow_their_column(survey):
    question = "ESTIMATE PROBABILITY OF (vote = true) GIVEN (town = true) BY p"
    rows = survey[survey.town]
    with bl.connect() as db:
        db.execute(f"CREATE POPULATION p FOR survey WEIGHTED BY w; {FIT}", {"survey": survey})
        assert db.execute(question).iloc[0, 0] == pytest.approx(np.average(rows.vote, weights=rows.w), abs=0.025)
        with pytest.raises(bl.Error, match="1 are blank, negative"):
            db.execute("UPDATE survey SET w = NULL WHERE rowid = 3")
        db.execute("UPDATE survey SET w = 1")
        assert db.execute(question).iloc[0, 0] == pytest.approx(rows.vote.mean(), abs=0.025)
        db.execute("UPDATE survey SET w = 1 + old::INTEGER; CREATE GENERATOR m FOR p USING crosscat(refine = false)")
        with pytest.raises(bl.Error, match="Only the refined model follows weights"):
            db.execute("INITIALIZE 1 MODEL FOR m; ANALYZE m")


def test_a_population_on_a_view(visits):
    with bl.connect() as db:
        db.import_frame("visits", visits[["patient_id", "dose", "response"]])
        db.import_frame("patients", visits.groupby("patient_id", as_index=False).a.first())
        db.execute("CREATE VIEW joined AS FROM visits JOIN patients USING (patient_id)")
        create = "CREATE OR REPLACE POPULATION p FOR joined GROUPED BY patient_id"
        db.execute(f"{create}; {FIT}; {create}")
        assert db.execute("SELECT count(*) FROM bayesdb_generator_model").iloc[0, 0] == 4
        assert db.execute("ESTIMATE DEPENDENCE PROBABILITY OF dose WITH response BY p").iloc[0, 0] > 0.9
        db.execute("DELETE FROM patients WHERE patient_id >= 50")
        with pytest.warns(bl.BayesloomWarning, match="generator 'g'"):
            db.execute(create)
        assert db.execute("ESTIMATE count(*) FROM p").iloc[0, 0] == 500
        db.execute("CREATE POPULATION FOR joined GROUPED BY patient_id; UPDATE p_rows SET a = 0 WHERE rowid = 1")
        with pytest.raises(bl.Error, match="made or changed otherwise"):
            db.execute(create)
