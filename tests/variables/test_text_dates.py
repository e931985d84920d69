"""Dates as text give the answers that the same dates give as timestamps, and come back as text."""

import re

import numpy as np
import pandas as pd
import pytest
from panels import fit
from shells import notebook

import bayesloom
from bayesloom.widgets.panels import PANELS

SETUP = "CREATE POPULATION p FOR t; CREATE GENERATOR g FOR p; INITIALIZE 2 MODELS FOR g; ANALYZE g"


@pytest.fixture(scope="module")
def stays():
    rng = np.random.default_rng(0)
    day, nights = rng.integers(700, size=400), rng.integers(1, 15, 400)
    frame = pd.DataFrame(
        {
            "admitted": np.datetime64("2022-01-01", "us") + day * np.timedelta64(1, "D"),
            "fee": (100 + day / 5 + rng.normal(0, 8, 400)).round(2),
            "ward": np.where(day + rng.normal(0, 60, 400) > 350, "new", "old"),
        }
    )
    frame["left"] = frame.admitted + nights * np.timedelta64(1, "D")
    frame.loc[::15, "admitted"] = pd.NaT
    return frame


def as_text(frame, layout="%Y-%m-%d"):
    times = frame.select_dtypes("datetime")
    return frame.assign(**{name: column.dt.strftime(layout) for name, column in times.items()})


def assert_same(of_text, of_timestamps):
    pd.testing.assert_frame_equal(pd.DataFrame(of_text), as_text(pd.DataFrame(of_timestamps)), check_dtype=False)


@pytest.fixture(scope="module")
def fits(stays):
    return [(bayesloom.CrossCat(2, random_state=0).fit(frame), frame) for frame in (as_text(stays), stays)]


QUESTIONS = {
    "sample": lambda model, frame: model.sample(20, random_state=0),
    "given a date": lambda model, frame: model.sample(5, given={"admitted": "2023-06-01"}, random_state=0),
    "given a timestamp": lambda model, frame: model.sample(5, given={"left": pd.Timestamp(2023, 6, 1)}, random_state=0),
    "given a range": lambda model, frame: model.sample(5, given={"left": slice("2023-06-01", None)}, random_state=0),
    "impute": lambda model, frame: model.impute(frame),
    "imputations": lambda model, frame: model.imputations(frame, 1, random_state=0)[0],
    "predict": lambda model, frame: model.predict(frame, "admitted", interval=0.9),
    "density": lambda model, frame: model.log_probability(frame),
    "rules": lambda model, frame: model.rules(),
    "effects": lambda model, frame: model.effects("fee", "admitted").astype(str),
    "overview": lambda model, frame: model.overview(),
    "regress": lambda model, frame: model.regress("fee", ["admitted"]),
    "synthesize": lambda model, frame: bayesloom.synthesize(frame, random_state=0, report=False).table,
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_python_answers_alike(fits, question):
    assert_same(*(QUESTIONS[question](*each) for each in fits))


def test_the_dates_are_related_to_the_fee(fits):
    [(model, _), _] = fits
    assert model.stattypes_["admitted"] == "datetime"
    assert model.sample(200, given={"admitted": "2023-08-24"}, random_state=0).fee.mean() == pytest.approx(220, abs=8)


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M:%S+05:30"]
)
@pytest.mark.parametrize("dtype", [object, "string"])
def test_draws_are_written_as_the_column_is(stays, layout, dtype):
    at_nine = stays.assign(left=stays.left + pd.Timedelta(hours=9))[["left", "fee"]]
    frame = as_text(at_nine, layout).astype({"left": dtype})
    model = bayesloom.CrossCat(1, random_state=0, refine=False).fit(frame)
    drawn = model.sample(50, random_state=0).left
    assert drawn.dtype == frame.left.dtype
    assert {text[10:] for text in drawn} == {frame.left[0][10:]}
    assert model.sample(1, given={"left": "2023-06-01 09:00"}).left[0] == "2023-06-01" + frame.left[0][10:]


def test_bql_answers_alike_and_after_reopening(stays, tmp_path):
    queries = [
        "SIMULATE * FROM p GIVEN admitted = '2023-06-01' LIMIT 5",
        "SIMULATE * FROM p GIVEN admitted BETWEEN '2023-06-01' AND DATE '2023-07-01' LIMIT 5",
        "INFER * FROM p",
        "INFER * FROM 2 IMPUTATIONS OF p",
        "INFER EXPLICIT PREDICT admitted INTERVAL 0.9 FROM p",
        "ESTIMATE PROBABILITY OF (admitted < '2023-01-01') GIVEN (ward = 'old') AS early BY p",
    ]
    answers = []
    for name, frame in {"text": as_text(stays), "timestamps": stays}.items():
        with bayesloom.connect(tmp_path / f"{name}.bdb") as db:
            db.import_frame("t", frame)
            db.execute(SETUP)
        with bayesloom.connect(tmp_path / f"{name}.bdb") as db:
            answers.append([db.execute(query) for query in queries])
    for pair in zip(*answers, strict=True):
        assert_same(*pair)


def test_the_variable_follows_edits(stays):
    with bayesloom.connect() as db:
        db.import_frame("t", as_text(stays))
        db.execute(SETUP)
        db.execute("INSERT INTO t (admitted) VALUES ('2023-02-03 04:05')")
        assert set(db.execute("SIMULATE admitted FROM p LIMIT 9").admitted.str.len()) == {16}
        with pytest.warns(bayesloom.BayesloomWarning, match="admitted is now nominal"):
            db.execute("UPDATE t SET admitted = 'unknown' WHERE rowid = 2")


def charts_of_the_workbench(frame):
    with notebook() as nb:
        nb.variables.update(stays=frame, explore=bayesloom.explore)
        bench = fit(nb.run("explore(stays)"))
        bench["Data"].show_column("admitted")
        bench["What if"].suppose("admitted")
        assert not bench["What if"].error
        bench["What if"].given = {"ward": "new"}
        bench["Drivers"].column.value = "admitted"
        bench["Dependence"].show_pair("admitted", "fee")
        charts = {}
        for panel in (bench[title] for title in PANELS if title != "Analyze"):
            assert not panel.error
            shown = [view.chart for view in panel.views if getattr(view, "chart", None) is not None]
            # Altair 5 names views by counting all that the process has made.
            charts[panel.title] = [re.sub(r'"view_\d+"', '"view"', chart.to_json()) for chart in shown]
        bench.close()
    return charts


def test_the_workbench_draws_the_same_charts(stays):
    of_text, of_timestamps = charts_of_the_workbench(as_text(stays)), charts_of_the_workbench(stays)
    assert of_text["What if"]
    assert [title for title in of_text if of_text[title] != of_timestamps[title]] == []
