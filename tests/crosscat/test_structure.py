"""The heatmap lies neither way."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table

from bayesloom.engine.crosscat.sampler import cells
from bayesloom.engine.crosscat.search import direct_dependence
from bayesloom.engine.inference.dependence import dependence_probability
from bayesloom.engine.inference.diagnostics import advise, diagnose


def unrelated(n_rows, rng):
    return {
        "normal": rng.normal(size=n_rows),
        "uniform": rng.random(n_rows),
        "skewed": rng.exponential(size=n_rows),
        "two peaks": rng.normal(6 * rng.integers(0, 2, n_rows)),
        "label": rng.choice(list("abcd"), n_rows),
    }


def relation(name, n_rows, rng):
    (x, y, noise), (a, b) = rng.normal(size=(3, n_rows)), rng.integers(0, 2, (2, n_rows))
    return {
        "line": [x, 0.5 * x + noise],
        "parabola": [x, x * x + noise],
        "circle": [np.cos(9 * x) + 0.1 * y, np.sin(9 * x) + 0.1 * noise],
        "funnel": [x, x * y],
        "exclusive or": [a, b, a ^ b ^ (noise > 1.7)],
        "quadrants": [x, y, x * y > 0],
    }[name]


@pytest.mark.parametrize("name", ["line", "parabola", "circle", "funnel", "exclusive or", "quadrants"])
def test_a_relation_is_found_among_unrelated_columns(name):
    rng = np.random.default_rng(11)
    related = {f"r{number}": column for number, column in enumerate(relation(name, 400, rng))}
    shares = dependence_probability(Table(pd.DataFrame(related | unrelated(400, rng))).ensemble(8))
    assert shares[: len(related), : len(related)].min() >= 0.85
    assert np.triu(shares, 1)[:, len(related) :].max() <= 0.25


def test_views_are_recovered_in_a_wide_table_with_blanks():
    rng = np.random.default_rng(0)
    clusters, views = rng.integers(0, 3, (150, 5)), np.arange(200) % 5
    values = 2.0 * rng.permuted(np.tile([-1, 0, 1], (200, 1)), axis=1)[np.arange(200), clusters[:, views]]
    frame = pd.DataFrame(values + rng.normal(size=values.shape)).rename(columns=str)
    shares = dependence_probability(Table(frame.mask(rng.random(frame.shape) < 0.3)).ensemble(2))
    np.testing.assert_array_equal(shares, views[:, None] == views)


def test_there_is_no_cap_on_clusters_or_labels():
    labels = np.arange(12_000) % 600
    table = Table(pd.DataFrame({name: np.char.add(name, labels.astype(str)) for name in "abc"}))
    [model] = table.ensemble(1).models
    assert model.n_clusters[0] > 500
    assert np.mean(model.predict_labels(table.rows[:600], 0).argmax(1) == table.rows[:600, 0]) > 0.9


def test_diagnostics_describe_each_model():
    rng = np.random.default_rng(0)
    x, y = relation("circle", 400, rng)
    table = Table(pd.DataFrame({"x": x, "y": y, "label": rng.choice(list("ab"), 400)}))
    ensemble = table.load(table.fit(0, iterations=3), table.fit(1))
    traces, models, agreement, advice = diagnose(ensemble, table.dataset, rng, [4, 7])
    assert models[["model", "iterations", "n_views"]].values.tolist() == [[4, 3, 2], [7, 1, 2]]
    assert traces.groupby("model").iteration.is_monotonic_increasing.all()
    # A score leaves each row out, so it is a little below the density of the fitted rows.
    assert models.score.mean() == pytest.approx(ensemble.log_probability(table.rows).mean(), abs=0.3)
    assert (agreement.value == 1).all()
    assert advice is None


def test_advice_comes_when_more_models_would_change_the_picture():
    undecided = np.where(np.eye(6), 1, 0.5)
    assert "15 of 15 pairs" in advise(undecided, 8)
    assert advise(np.where(np.eye(6), 1, 0.9), 40) is None


def test_a_table_kept_on_disk_gives_the_same_model(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(unrelated(500, rng)).assign(many=rng.integers(0, 200, 500), peak=lambda t: t["two peaks"] > 3)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    in_memory = Table(frame, {"many": "nominal"}).fit()
    monkeypatch.setattr(cells, "_MOST_CELLS_IN_MEMORY", 0)
    table = Table(frame, {"many": "nominal"})
    assert table.learner.cells.symbols.dtype == np.int16
    np.testing.assert_equal(table.fit(), in_memory)


def test_a_table_that_has_grown_many_times_over_is_annealed_again():
    columns = relation("exclusive or", 600, np.random.default_rng(0))
    frame = pd.DataFrame(dict(zip("abc", columns, strict=True)))
    few, many = Table(frame[:6]), Table(frame)
    assert all(len(set(many.fit(seed, previous=few.fit(seed))["view_of"])) == 1 for seed in range(4))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_skipping_a_dominant_value_gives_the_direct_dependence_of_counting_every_row(monkeypatch, is_weighted):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=600)
    # Relations of many strengths, so that some probabilities are neither 0 nor 1.
    frame = pd.DataFrame({f"rare {noise}": cause + rng.normal(0, noise, 600) > 0.8 * noise for noise in range(1, 7)})
    frame = frame.assign(cause=cause, mostly_blank=np.where(rng.random(600) < 0.3, cause, np.nan))
    packed = replace(Table(frame).learner.cells, weights=rng.uniform(0.5, 1.5, 600) if is_weighted else None)
    skipping = direct_dependence.direct_dependence(packed)
    assert ((skipping > 0) & (skipping < 100)).any()
    monkeypatch.setattr(direct_dependence, "_DOMINANT_SHARE", 2)
    np.testing.assert_array_equal(skipping, direct_dependence.direct_dependence(packed))
