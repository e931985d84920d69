"""Default answers agree with the data, and with each other, on tables that plain CrossCat gets wrong."""

import numpy as np
import pandas as pd
import pytest
from refinement_support import chain_of_labels, trial
from scipy import special

import bayesloom


@pytest.fixture(scope="module")
def labels():
    frame = chain_of_labels(6000)
    return frame, bayesloom.CrossCat(2, random_state=0).fit(frame)


def test_every_neighbour_s_rates_are_those_of_a_group_by(labels):
    frame, model = labels
    assert model.refined_
    for cause, effect in zip(frame.columns[:-2], frame.columns[1:-1], strict=True):
        for label, rate in (frame[effect] == "a").groupby(frame[cause]).mean().items():
            assert model.probability({effect: "a"}, {cause: label}) == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize(
    ("event", "given"),
    [
        ({"c3": "a"}, {"c2": "b"}),
        ({"c2": "b"}, {"c3": "a"}),
        ({"c7": ["a", "b"]}, {"amount": slice(1, None)}),
        ({"amount": slice(0, 2)}, {"c7": "c", "c1": ["a", "c"]}),
        ({"amount": slice(1, None)}, {"amount": slice(0, None), "c6": "a"}),
    ],
)
def test_a_probability_a_simulated_share_and_a_ratio_of_joints_agree(labels, event, given):
    def holds(rows, conditions):
        tests = [
            rows[name].between(v.start, v.stop or np.inf) if isinstance(v, slice) else rows[name].isin(list(v))
            for name, v in conditions.items()
        ]
        return np.all(tests, axis=0)

    _, model = labels
    chance, everything = model.probability(event, given), model.sample(100_000, random_state=0)
    assert holds(model.sample(40_000, given, list(event), 0), event).mean() == pytest.approx(chance, abs=0.02)
    # A whole row under conditions is a chain of nine passes, whose errors add up. The manual states this limit.
    assert holds(model.sample(40_000, given, random_state=0), event).mean() == pytest.approx(chance, abs=0.07)
    assert holds(everything[holds(everything, given)], event).mean() == pytest.approx(chance, abs=0.02)
    assert model.probability(given | event) / model.probability(given) == pytest.approx(chance, abs=0.02)


def test_the_check_finds_what_plain_crosscat_misses_and_nothing_once_refined(labels):
    frame, model = labels
    assert model.check().empty
    plain = bayesloom.CrossCat(2, random_state=0, refine=False).fit(frame)
    found = plain.check()
    assert not plain.refined_
    assert found.z.is_monotonic_decreasing
    worst = found[found.name.ne("amount") & found.given.ne("amount")].iloc[0]
    group = frame[frame[worst["given"]] == worst["group"]]
    assert (worst["n_rows"], worst["data"]) == pytest.approx(
        (len(group), (group[worst["name"]] == worst["value"]).mean())
    )
    modelled = plain.probability({worst["name"]: worst["value"]}, {worst["given"]: worst["group"]})
    assert worst["model"] == pytest.approx(modelled, abs=0.02)
    assert f"differ beyond chance in {len(found)} places" in plain.diagnostics().advice


def test_a_treatment_keeps_its_effect_among_correlated_covariates():
    ratios = []
    for seed in range(3):
        frame = trial(seed)
        design = np.column_stack([frame.arm == "treated", frame[list("abcde")], np.ones(len(frame))])
        model = bayesloom.CrossCat(4, random_state=seed).fit(frame)
        treated, control = (model.predict(frame.assign(arm=arm), "y").value for arm in ("treated", "control"))
        ratios.append((treated - control).mean() / np.linalg.lstsq(design, frame.y, rcond=None)[0][0])
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


def test_the_check_sees_an_effect_that_shows_only_beside_other_columns():
    frame = trial(0, n_rows=1000)
    # The arms differ in their covariates by just enough to hide the treatment from a GROUP BY.
    frame[list("abcde")] -= np.outer(frame.arm == "treated", np.full(5, 0.33))
    frame["y"] -= 0.5 * (frame.arm == "treated")
    with bayesloom.connect() as db:
        db.import_frame("t", frame)
        db.execute("""CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p USING crosscat(refine = false);
            INITIALIZE 2 MODELS FOR g; ALTER GENERATOR g ENSURE arm IN SINGLETON VIEW""")
        [[rank]] = db.execute("""SELECT data FROM (CHECK MODELS OF p)
            WHERE given = 'arm' AND name = 'y' AND value LIKE 'above%'""").to_numpy()
    # Each arm lies a quarter of a unit from the common line, where a value and a draw each have unit noise.
    assert abs(rank - 0.5) == pytest.approx(special.ndtr(0.25 / np.sqrt(2)) - 0.5, abs=0.03)


@pytest.mark.parametrize("draw", ["uniform", "lognormal"])
def test_a_line_is_carried_past_the_range_seen(draw):
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 40, 800) if draw == "uniform" else rng.lognormal(2, 0.6, 800)
    y, is_top = 1.8 * x + 32 + rng.normal(size=800), x > np.quantile(x, 0.8)
    frame = pd.DataFrame({"x": x, "y": np.where(is_top, np.nan, y)})
    model = bayesloom.CrossCat(4, random_state=0).fit(frame)
    found = model.predict(frame[is_top], "y", interval=0.9)
    assert np.mean((found.low <= y[is_top]) & (y[is_top] <= found.high)) > 0.75
    # Unit noise gives a width of 3.3.
    assert (found.high - found.low).median() < 4.5
    # The rows that have y are not like the others, which is no fault of the models.
    assert model.check().empty


def test_effects_of_labels_and_numbers_add_up_in_a_label_s_odds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd")).assign(site=rng.choice(list("uvw"), 1500))
    chances = special.expit(frame[list("abcd")] @ [1, -0.7, 0.5, 0] + frame.site.map({"u": -1, "v": 0, "w": 1}))
    model = bayesloom.CrossCat(4, random_state=0).fit(frame.assign(ill=rng.random(1500) < chances))
    # Logistic regression itself, with seven coefficients from these rows, errs by about 0.03.
    assert np.std(np.exp(model.log_probability(frame.assign(ill=True), "ill")) - chances) < 0.06


def test_weights_give_the_rates_of_the_weighted_population():
    # In 9,000 rows, the second weighted rate has a standard error of 0.013.
    frame = chain_of_labels(9000)[["c0", "c1", "amount"]]
    weights = np.where(frame.c0 == "a", 6.0, 1.0) * np.where(frame.c1 == "b", 3, 1)
    model = bayesloom.CrossCat(2, random_state=0).fit(frame, sample_weight=weights)
    assert model.probability({"c0": "a"}) == pytest.approx(np.average(frame.c0 == "a", weights=weights), abs=0.02)
    expected = np.average(frame.c1 == "b", weights=weights * (frame.c0 == "c"))
    assert model.probability({"c1": "b"}, {"c0": "c"}) == pytest.approx(expected, abs=0.03)
    assert model.check().empty


@pytest.mark.parametrize("weights", [[1, 2], [-1] + [1] * 99, [0] * 100, [np.nan] + [1] * 99, "w"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(bayesloom.Error, match=r"sample_weight must|no column named .w."):
        bayesloom.CrossCat(1).fit(chain_of_labels(100), sample_weight=weights)


def test_plain_crosscat_answers_where_it_is_the_truth():
    rng = np.random.default_rng(0)
    clusters = rng.integers(4, size=(2, 600))
    frame = pd.DataFrame({f"x{j}": rng.normal(0, 2, 4)[clusters[j % 2]] + rng.normal(size=600) for j in range(10)})
    model, plain = (bayesloom.CrossCat(2, random_state=0, refine=refine).fit(frame) for refine in (True, False))
    assert not model.refined_
    np.testing.assert_array_equal(model.log_probability(frame), plain.log_probability(frame))


def test_related_pairs_are_dependent_though_views_part_them(labels):
    frame, model = labels
    neighbours = np.arange(frame.shape[1] - 1), np.arange(1, frame.shape[1])
    assert model.dependence().to_numpy()[neighbours].min() == 1
    assert model.shared_views().to_numpy()[neighbours].min() < 1


def test_independent_columns_stay_improbable_however_many_and_lopsided():
    rng = np.random.default_rng(0)
    draws = [
        lambda: rng.normal(size=800),
        lambda: np.where(rng.random(800) < 0.9, 0, rng.exponential(size=800)),
        lambda: np.where(rng.random(800) < 0.003, "rare", "usual"),
        lambda: rng.zipf(1.5, 800).clip(max=200).astype(str),
        lambda: np.where(rng.random(800) < 0.97, np.nan, rng.normal(size=800)),
    ]
    frame = pd.DataFrame({f"x{j}": draws[j % 5]() for j in range(60)})
    types = {name: "numerical" if column.dtype.kind == "f" else "nominal" for name, column in frame.items()}
    model = bayesloom.CrossCat(1, types, random_state=0, refine=False).fit(frame)
    assert (model.dependence() - model.shared_views()).to_numpy().max() <= 0.25


def test_a_rare_label_that_nearly_settles_a_number_has_its_group_s_value():
    rng = np.random.default_rng(0)
    steps = rng.permutation(np.repeat(np.arange(7), [800, 800, 700, 500, 170, 22, 8]))
    frame = pd.DataFrame({"grade": np.array(list("ABCDEFG"))[steps], "rate": rng.normal(6 + 4 * steps, 0.8)})
    # Lines among the other columns make this a table that the networks answer for.
    frame = frame.join(pd.DataFrame(rng.normal(size=(len(frame), 40)).cumsum(1)).add_prefix("x"))
    model = bayesloom.CrossCat(2, random_state=0).fit(frame)
    predicted = model.predict(pd.DataFrame({"grade": ["F", "G"]}), "rate").value
    assert model.refined_
    assert predicted.tolist() == pytest.approx(frame.groupby("grade").rate.median()[["F", "G"]].tolist(), abs=0.35)
