"""The CrossCat class: any DataFrame in, the same labels, dtypes and index out."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import bayesloom

N = 80
SIDE = np.arange(N) % 2
WHOLE = 10 * SIDE + np.arange(N) % 7
WORDS = np.where(SIDE, "up", "down")
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(WHOLE, unit="D")


def base():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": 6 * SIDE + rng.normal(size=N), "y": rng.normal(size=N) - 6 * SIDE, "g": WORDS})
    return frame.set_axis([f"r{row}" for row in range(N)])


def fit(frame, **options):
    return bayesloom.CrossCat(**{"n_models": 2, "random_state": 0, **options}).fit(frame)


@pytest.fixture(scope="module")
def model():
    return fit(base().assign(noise=np.random.default_rng(1).normal(size=N), unit="cm"), n_models=4)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(WHOLE / 3, dtype="float32"),
        pd.Series(WHOLE / 3, dtype="Float64"),
        pd.Series(WHOLE, dtype="UInt8"),
        pd.Series(WHOLE, dtype="int64[pyarrow]"),
        pd.Series(WHOLE / 3, dtype="Sparse[float]"),
        pd.Series(SIDE == 1, dtype="boolean"),
        pd.Series(WORDS, dtype="string"),
        pd.Series(WORDS, dtype=object),
        pd.Series([["7", "07", 7][k % 3] for k in WHOLE], dtype=object),
        pd.Series(pd.Categorical(WORDS, ["up", "down", "never"])),
        pd.Series(pd.cut(WHOLE, 3)),
        pd.Series(DAYS),
        pd.Series(DAYS.tz_localize("Europe/Paris")),
        pd.Series(DAYS.to_period("D")),
        pd.Series(DAYS - DAYS[0]),
        pd.Series([datetime.date(2020, 1, 1 + k) for k in WHOLE]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_every_dtype_comes_back(column):
    frame = base().assign(t=column.mask(np.arange(N) % 9 == 0).set_axis(base().index))
    before, model = frame.copy(), fit(frame)
    filled, drawn = model.impute(frame), model.sample(30)
    assert filled.dtypes.equals(frame.dtypes)
    assert drawn.dtypes.equals(frame.dtypes)
    assert filled.t.notna().all()
    pd.testing.assert_frame_equal(filled[frame.t.notna()], frame.dropna())
    assert np.isfinite(model.log_probability(drawn)).all()
    assert (model.sample(3, {"t": frame.t.iloc[1]}).t == frame.t.iloc[1]).all()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "columns",
    [[10, 20, 30], ["x", "x", "g"], [1, "1", None], pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])],
    ids=str,
)
def test_any_column_labels_and_index_come_back(columns):
    frame = base().mask(np.eye(N, 3, dtype=bool)).set_axis(columns, axis=1).set_axis(np.arange(N) // 2)
    model = fit(frame)
    filled = model.impute(frame)
    assert filled.columns.equals(frame.columns)
    assert filled.index.equals(frame.index)
    assert filled.iloc[[0, 1, 2], [0, 1, 2]].to_numpy().diagonal().tolist() == [
        pytest.approx(0, abs=1),
        pytest.approx(-6, abs=1),
        "down",
    ]
    assert model.sample(2).columns.equals(frame.columns)
    assert model.dependence().index.equals(frame.columns)
    assert model.surprisal(frame).isna().equals(frame.isna())


def test_odd_tables_are_fitted():
    assert fit(base()[:1]).sample(3).shape == (3, 3)


def test_an_infinity_is_refused_by_name_unless_its_column_is_ignored():
    infinite = base().assign(x=lambda frame: frame.x.mask(np.arange(N) == 3, np.inf))
    with pytest.raises(bayesloom.Error, match=r"'x'.*not finite"):
        fit(infinite)
    assert list(fit(infinite, stattypes={"x": "ignore"}).stattypes_) == ["y", "g"]


def test_a_misnamed_column_is_not_silently_taken_for_a_blank():
    frame = pd.DataFrame({"length_mm": np.arange(40.0), "kind": ["a"] * 20 + ["b"] * 20})
    model = bayesloom.CrossCat(1, random_state=0, stattypes={"length_mm": "numerical"}).fit(frame)
    with pytest.warns(bayesloom.BayesloomWarning, match="'Length' is not used, and 'length_mm' counts as blank"):
        model.log_probability(frame.rename(columns={"length_mm": "Length"}))
    with warnings.catch_warnings(action="error"):
        model.log_probability(frame.rename(columns={"length_mm": "remark"}))


def test_an_interval_runs_round_a_circle():
    frame = pd.DataFrame({"hour": np.random.default_rng(0).normal(0, 2, 600) % 24})
    found = fit(frame, stattypes={"hour": "cyclic(24)"}).predict(frame, "hour", interval=0.9)
    # The share has a standard error of 0.012.
    assert np.mean((frame.hour - found.low) % 24 <= (found.high - found.low) % 24) == pytest.approx(0.9, abs=0.04)


def test_a_backward_range_of_labels_is_explained():
    model = fit(pd.DataFrame({"grade": ["A-", "A+", "B"] * 20}))
    with pytest.raises(bayesloom.Error, match="no order but the alphabet's"):
        model.sample(1, given={"grade": slice("A-", "A+")})


def test_a_column_that_is_set_aside_is_named(model):
    assert list(model.ignored_) == ["unit"]
    assert "'unit' is set aside" in repr(model)


def test_all_kinds_of_blank_are_summed_out(model):
    rows = pd.DataFrame({"x": [1.0] * 3, "y": [np.nan, None, pd.NA], "g": [pd.NA, np.nan, None]}, dtype=object)
    assert model.log_probability(rows) == pytest.approx(model.log_probability(pd.DataFrame({"x": [1.0] * 3})))


def test_a_conditional_density_integrates_to_the_probability_of_its_range(model):
    grid = np.linspace(5, 7, 401)
    densities = np.exp(model.log_probability(pd.DataFrame({"x": grid, "g": "up"}), "x"))
    assert integrate.simpson(densities, x=grid) == pytest.approx(model.probability({"x": slice(5, 7)}, {"g": "up"}))


def test_one_model_s_surprisal_of_a_cell_is_given_the_rest_of_its_row():
    model = bayesloom.CrossCat(1, random_state=0).fit(base())
    for column, surprisals in model.surprisal(base()).items():
        assert surprisals.to_numpy() == pytest.approx(-model.log_probability(base(), column))


def test_samples_obey_ranges_and_sets(model):
    drawn = model.sample(500, {"x": pd.Interval(1, 2), "y": slice(None, 0), "g": ["down"]})
    assert (drawn.x.between(1, 2) & (drawn.y <= 0) & (drawn.g == "down")).all()


def test_a_prediction_has_a_confidence_and_an_interval(model):
    table = model.predict(base(), "x", interval=0.9)
    assert table.index.equals(base().index)
    assert base().x.between(table.low, table.high).mean() == pytest.approx(0.9, abs=0.08)
    assert model.predict(base(), "g").value.equals(base().g)


def test_only_confident_cells_are_imputed(model):
    rows = pd.DataFrame({"x": [6.0, np.nan], "g": np.nan})
    assert model.impute(rows, confidence=0.9).g.tolist()[0] == "up"
    assert model.impute(rows, confidence=0.9).iloc[1].isna().all()


def test_related_columns_are_found(model):
    assert model.views().view.tolist() == [0, 0, 0, 1]
    assert model.entropy("g") == pytest.approx(np.log(2), abs=0.01)
    # x all but settles g, so it carries nearly all of g's entropy.
    assert model.mutual_information("x", "g") == pytest.approx(np.log(2), abs=0.1)
    assert model.pairwise_information().loc["g", "x"] == pytest.approx(np.log(2), abs=0.1)
    assert model.correlation().loc["x", "y"] == pytest.approx(base().x.corr(base().y) ** 2)
    assert model.regress("x", "g", n_samples=2000)["g_dum_up"] == pytest.approx(6, abs=0.6)


def test_related_rows_are_found(model):
    assert model.clusters("x").cluster.groupby(SIDE).nunique().tolist() == [1, 1]
    assert (model.similarity("r1", "x") > 0.5).tolist() == (SIDE == 1).tolist()
    assert (model.relevance("x", "r0", [{"g": "down"}]) > 0.5).tolist() == (SIDE == 0).tolist()


def test_an_explanation_names_the_telling_column(model):
    table = model.explain({"y": -6.0, "noise": 0.0}, "x")
    assert table.index.tolist() == ["y", "noise", "g"]
    assert table.influence["y"] == pytest.approx(0.5, abs=0.1)


def test_a_seed_settles_everything_and_a_pickle_keeps_it():
    first = fit(base())
    np.random.random(5)
    second = pickle.loads(pickle.dumps(fit(base())))
    pd.testing.assert_frame_equal(first.sample(5), second.sample(5), check_exact=True)
    assert not first.sample(5).equals(first.sample(5))
    assert first.sample(5, random_state=1).equals(second.sample(5, random_state=1))


def test_later_changes_to_the_frame_do_not_reach_the_model():
    frame = base()
    model = fit(frame)
    before = model.correlation()
    frame.iloc[:40, 0] = 0.0
    pd.testing.assert_frame_equal(model.correlation(), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: fit(base(), n_models=0), "n_models"),
        (lambda model: fit(base(), max_seconds=-1), "max_seconds"),
        (lambda model: fit(base(), random_state="a"), "random_state"),
        (lambda model: fit(base(), stattypes=["x"]), "stattypes"),
        (lambda model: fit(base(), stattypes={"z": "nominal"}), "no column named 'z'"),
        (lambda model: fit(base(), stattypes={"g": "numerical"}), "not a number"),
        (lambda model: fit(base(), informative_blanks="x"), "informative_blanks"),
        (lambda model: bayesloom.CrossCat().fit("table.csv"), "DataFrame"),
        (lambda model: fit(base()[:0]), "empty"),
        (lambda model: bayesloom.CrossCat().sample(1), "not been fitted"),
        (lambda model: model.sample(-1), "n must be"),
        (lambda model: model.sample(10**13), "memory"),
        (lambda model: model.sample(1, {"g": "dwon"}), "Did you mean 'down'"),
        (lambda model: model.sample(1, {"unit": "cm"}), "not modelled"),
        (lambda model: model.sample(1, {"x": (1, 2)}), "slice"),
        (lambda model: model.sample(1, ["g"]), "dict"),
        (lambda model: model.log_probability(pd.DataFrame({"z": [1]})), "none of the modelled columns"),
        (lambda model: model.log_probability(pd.DataFrame({"x": ["far"]})), "'x' is a number"),
        (lambda model: model.predict(base(), "x", interval=90), "between 0 and 1"),
        (lambda model: model.similarity("r999"), "no row labelled"),
        (lambda model: model.relevance("x"), "Give some rows"),
    ],
)
def test_a_bad_argument_is_named(model, call, message):
    with pytest.raises(bayesloom.Error, match=message):
        call(model)
