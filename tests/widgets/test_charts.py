import base64
import io
import itertools
import json
import xml.etree.ElementTree as ElementTree

import altair as alt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import bayesloom
from bayesloom import charts
from bayesloom.widgets.export import chart_file, table_file
from bayesloom.widgets.render import vega_lite

ODD = ["a.b[0]", '</script><img src=x onerror="1">', "größe 価格", "back\\", "image", "it's\nlong " * 20]
RNG = np.random.default_rng(0)


def drawn_rows(chart, field):
    """The largest of the chart's tables that have this field."""
    tables = [rows for rows in vega_lite(chart)["datasets"].values() if rows and field in rows[0]]
    return pd.DataFrame(max(tables, key=len))


def texts(chart):
    return [node.text or "" for node in ElementTree.fromstring(chart_file(chart, "svg").content).iter()]


def blocks(n_names, n_blocks):
    """Ones within interleaved blocks of names, and zeros elsewhere."""
    i, j = np.indices((n_names, n_names)).reshape(2, -1)
    return pd.DataFrame({"a": i.astype(str), "b": j.astype(str), "value": (i % n_blocks == j % n_blocks) * 1.0})


def row_order(chart):
    return vega_lite(chart)["layer"][-1]["encoding"]["y"]["scale"]["domain"]


def test_a_heatmap_puts_each_block_together():
    block_of = np.array(row_order(charts.heatmap(blocks(12, 3))), int) % 3
    assert np.count_nonzero(np.diff(block_of)) == 2


def test_a_heatmap_leaves_null_blank_and_takes_any_shape():
    frame = pd.DataFrame([("a", "x", 1.0), ("a", "y", None), ("a", "z", 0.0), ("b", "x", -2.0)])
    cells = drawn_rows(charts.heatmap(frame), "value")
    assert sorted(cells.itertuples(index=False, name=None)) == [("a", "x", 1), ("a", "z", 0), ("b", "x", -2)]


def test_a_large_heatmap_is_a_small_picture_of_the_same_cells():
    chart = charts.heatmap(blocks(320, 7))
    png = base64.b64decode(drawn_rows(chart, "url")["url"][0].split(",")[1])
    block_of = np.array(row_order(chart), int) % 7
    assert np.array_equal(np.array(Image.open(io.BytesIO(png)))[..., 3] == 255, block_of[:, None] == block_of)
    assert len(chart_file(chart, "json").content) < 100_000


def test_a_histogram_counts_every_row_and_can_have_an_area_of_one():
    frame = pd.DataFrame({"x": RNG.lognormal(size=20_000), "label": RNG.choice(["a", "b"], 20_000)})
    assert drawn_rows(charts.histogram(frame), "y").groupby("label")["y"].sum().to_dict() == dict(
        frame["label"].value_counts()
    )
    for axes in ({}, {"xlog": 10}):
        bars = drawn_rows(charts.histogram(frame, normed=True, **axes), "y")
        assert np.allclose((bars["y"] * (bars["high"] - bars["low"])).groupby(bars["label"]).sum(), 1)


def test_a_density_follows_the_distribution():
    curve = drawn_rows(charts.density(pd.DataFrame({"x": RNG.normal(3, 2, 200_000)})), "y")
    # A kernel estimate from this many draws is off by about 0.002 at most.
    assert np.abs(curve["y"] - stats.norm.pdf(curve["x"], 3, 2)).max() < 0.006


def test_rare_labels_are_counted_together():
    frame = pd.DataFrame({"name": ["common"] * 50 + [f"rare {number}" for number in range(100)]})
    bars = drawn_rows(charts.count_chart(frame), "amount").set_index("name")["amount"]
    assert (len(bars), bars["common"], bars["(other)"], bars.sum()) == (30, 50, 72, 150)


def test_a_large_scatter_says_that_it_is_a_sample():
    chart = charts.scatter(pd.DataFrame(RNG.normal(size=(100_000, 2))))
    assert "A random 5,000 of 100,000 rows" in texts(chart)
    assert len(chart.frame) == 100_000


def test_a_network_points_downward_and_refuses_a_cycle():
    edges = pd.DataFrame([("b", "c"), ("a", "b"), ("a", "c"), (None, "alone")])
    heights = drawn_rows(charts.network_chart(edges), "name").set_index("name")["y"]
    assert heights["a"] < heights["b"] < heights["c"]
    assert "alone" in heights
    with pytest.raises(bayesloom.Error, match="cycle"):
        charts.network_chart(pd.DataFrame([("a", "b"), ("b", "a")]))


def test_a_state_path_has_a_band_for_each_stay():
    stays = drawn_rows(charts.state_path_chart(pd.DataFrame({"step": range(5), "state": list("aabba")})), "end")
    assert stays.to_numpy().tolist() == [[0, "a", 2], [2, "b", 4], [4, "a", 5]]


def test_a_cluster_chart_groups_rows_and_shows_blanks():
    table = pd.DataFrame({"x": [9, 0, 9, 0], "y": [1, 2, None, 3]}, [1, 2, 3, 4])
    clusters = pd.DataFrame({"view": 0, "rowid": [1, 2, 3, 4], "cluster": [1, 0, 1, 0]})
    chart = charts.cluster_chart(table, pd.DataFrame({"name": ["x", "y"], "view": 0}), clusters)
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(drawn_rows(chart, "url")["url"][0].split(",")[1]))))
    assert chart.frame["rowid"].tolist() == [2, 4, 1, 3]
    assert (pixels[:, pixels.shape[1] // 2, 3] == 255).tolist() == [False, False, True, True]
    assert (pixels[:, -1, 0] > pixels[:, -1, 2]).tolist() == [False, False, False, True]


@pytest.mark.parametrize("name", ODD)
def test_odd_names_stay_text(name):
    frame = pd.DataFrame({name: [name, "b"] * 5, "n": np.arange(10.0), "source": "data"})
    views, clusters = pd.DataFrame({"name": [name], "view": 0}), pd.DataFrame({"view": 0, "rowid": [0], "cluster": 0})
    for chart in (
        charts.heatmap(frame[[name, "source", "n"]], name),
        charts.scatter(frame[["n", "n", name]]),
        charts.bar_chart(frame[[name, "n"]]),
        charts.pair_chart(frame),
        charts.shift_chart(frame),
        charts.interval_chart(frame[[name, "n", "n", "n"]]),
        charts.network_chart(frame[[name, "source"]]),
        charts.transition_chart(frame[[name, name, "n"]]),
        charts.state_path_chart(frame[["n", name, "n"]]),
        charts.cluster_chart(frame, views, clusters),
    ):
        assert any(text.startswith(name[:4]) for text in texts(chart))


COLUMNS = {
    "one value": [3.5] * 6,
    "tiny": np.arange(6) * 1e-12,
    "huge": 1e15 + np.arange(6) / 8,
    "infinite": [1, 2, 3, np.inf, -np.inf, np.nan],
    "nullable": pd.array([1, 2, None, 4, 5, 900], "Int64"),
    "times": pd.date_range("2020-01-01", periods=6, tz="Europe/Paris"),
    "durations": pd.to_timedelta(np.arange(6), unit="h"),
    "booleans": pd.array([True, False, None] * 2),
    "mixed": [1, "1", 2.5, None, "<0.5", True],
    "ordered": pd.Categorical(list("bab" * 2), list("bac"), ordered=True),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_any_column_can_be_drawn(column):
    frame = pd.DataFrame({"x": COLUMNS[column], "y": list("ab" * 3), "source": list("ssstts")})
    drawn = [draw(frame) for draw in (charts.scatter, charts.pair_chart, charts.shift_chart, charts.pairplot)]
    if column not in ("mixed", "ordered", "durations"):
        drawn += [charts.histogram(frame[["x"]]), charts.density(frame[["x", "y"]])]
    for chart in drawn:
        assert "NaN" not in json.dumps(vega_lite(chart), allow_nan=False)
        assert 'class="mark-' in chart_file(chart, "svg").content.decode()


def test_charts_can_be_restyled_and_combined_and_change_no_global():
    def settings():
        return alt.renderers.active, alt.theme.active, alt.data_transformers.active, alt.data_transformers.options

    before, frame = settings(), pd.DataFrame({"name": ["a"], "n": [1]})
    chart = charts.bar_chart(frame).properties(title="Mine").configure_axis(labelColor="#123456")
    assert chart.frame is frame
    assert alt.Chart.from_dict(chart.to_dict()).to_dict()["title"] == "Mine"
    assert "#123456" in chart_file(chart, "svg").content.decode()
    assert chart._repr_mimebundle_()[0]["image/png"].startswith(b"\x89PNG")
    assert len((charts.bar_chart(frame) | charts.heatmap(blocks(4, 2))).to_dict()["hconcat"]) == 2
    assert settings() == before == ("default", "default", "default", {})


@pytest.mark.parametrize(
    ("extension", "start"),
    [("png", b"\x89PNG"), ("SVG", b"<svg"), ("pdf", b"%PDF"), ("html", b"<!doctype"), ("json", b"{"), ("csv", b"\xef")],
)
def test_each_format_is_saved(tmp_path, extension, start):
    bayesloom.save_chart(charts.heatmap(blocks(4, 2)), path := tmp_path / f"chart.{extension}")
    assert path.read_bytes().startswith(start)


def test_saving_explains_a_bad_path(tmp_path):
    chart = charts.heatmap(blocks(4, 2))
    with pytest.raises(bayesloom.Error, match="Did you mean 'png'"):
        bayesloom.save_chart(chart, tmp_path / "chart.pgn")
    with pytest.raises(bayesloom.Error, match="Cannot write"):
        bayesloom.save_chart(chart, tmp_path / "absent/chart.json")


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", "\t@SUM(A1)", "-x", "fine", None], "n": [-1, 2, 3, 4, 5]})
    for kind in ("object", "string", "category"):
        read = pd.read_csv(io.BytesIO(table_file(frame.astype({"=name": kind}), "csv").content))
        assert read["'=name"].fillna("").tolist() == ["'=1+1", "'\t@SUM(A1)", "'-x", "fine", ""]
        assert read["n"].tolist() == [-1, 2, 3, 4, 5]


def test_no_edge_of_a_network_runs_through_another_node():
    chart = charts.network_chart(pd.DataFrame(itertools.combinations("abcdef", 2)))
    points, boxes = drawn_rows(chart, "parent"), drawn_rows(chart, "name")
    assert len(points.groupby(["parent", "child"])) == 15
    for ends, line in points.groupby(["parent", "child"]):
        for box in boxes[boxes["y"].between(line["y"].min(), line["y"].max())].itertuples():
            assert abs(np.interp(box.y, line["y"], line["x"]) - box.x) > box.width / 2, (ends, box.name)


def test_a_long_state_path_says_where_it_stops():
    chart = charts.state_path_chart(pd.DataFrame({"step": range(10_010), "state": list("ab") * 5005}))
    assert drawn_rows(chart, "end")["end"].max() == 10_000
    assert chart.title["text"] == "The first 10,000 of 10,010 steps"


def test_the_worst_models_trace_stays_in_view():
    traces = pd.DataFrame([(model, step, -50.0 * (model == 0)) for model in range(30) for step in range(10)])
    assert vega_lite(charts.trace_chart(traces))["encoding"]["y"]["scale"]["domainMin"] <= -50


def test_a_shift_chart_gives_each_sources_shares():
    frame = pd.DataFrame({"n": [1, 1, 2, 2, 2, 3], "label": list("aabbba"), "source": list("ssttts")})
    for name, field in (("n", "end"), ("label", "x")):
        bars = drawn_rows(charts.shift_chart(frame[[name, "source"]]), field)
        shares = bars[bars["share"] > 0].groupby("source")["share"].agg(sorted)
        assert shares.to_dict() == {"s": [1 / 3, 2 / 3] if name == "n" else [1], "t": [1]}


def test_a_cut_axis_is_binned_within_its_ends_and_says_what_it_leaves_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.r_[rng.normal(100, 10, 20_000), np.zeros(700), 1e6]})
    inside = frame["x"].between(80, 130)
    chart = charts.histogram(frame, xmin=80, xmax=130)
    bars = drawn_rows(chart, "end")
    assert len(bars) == 40
    assert bars["y"].sum() == inside.sum()
    assert chart.title["text"] == f"{(~inside).sum():,} rows beyond the axis"
    assert charts.histogram(frame, xlog=10).title["text"].startswith("700 rows at or below 0")
    assert charts.scatter(frame[["x", "x"]][-800:], xlog=10).title["text"].startswith("700 rows at or below 0")
    curve = drawn_rows(charts.density(frame, xmin=80, xmax=130), "y")
    truth = stats.norm.pdf(curve["x"], 100, 10) * 20_000 / len(frame)
    # A twentieth of the peak: some four standard errors of a kernel estimate from this many rows.
    assert np.abs(curve["y"] - truth).max() < 0.002
    with pytest.raises(bayesloom.Error, match="No value of 'x' lies"):
        charts.histogram(frame, xmax=-1)


def test_no_group_or_name_hides_another():
    frame = pd.DataFrame({"x": np.arange(1000) % 10, "kind": np.where(np.arange(1000) < 970, "many", "few")})
    bars = drawn_rows(charts.histogram(frame), "end").sort_values("x")
    assert bars.groupby("label")["y"].sum().to_dict() == {"few": 30, "many": 970}
    assert (bars["x"].to_numpy()[1:] >= bars["end"].to_numpy()[:-1] - 1e-9).all()
    bars = drawn_rows(charts.bar_chart(pd.DataFrame({"name": ["a", "a (2)", "a"], "n": [1, 2, 3]})), "amount")
    assert bars.to_numpy().tolist() == [["a", 1], ["a (2)", 2], ["a (3)", 3]]


def test_a_number_colours_by_its_size():
    frame = pd.DataFrame({"x": np.arange(100), "y": 1, "age": np.arange(100) + 20})
    assert charts.scatter(frame).to_dict()["encoding"]["color"]["type"] == "quantitative"
    bars = drawn_rows(charts.count_chart(frame[["y", "age"]]), "amount")
    for label, n_rows in zip(bars["label"], bars["amount"], strict=True):
        assert frame["age"].between(*map(int, label.split(" to "))).sum() == n_rows
    assert (len(bars), bars["amount"].sum()) == (4, 100)


def test_a_matrix_or_a_pairwise_result_is_drawn_and_saved_as_its_heatmap(tmp_path, monkeypatch):
    matrix = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd")).corr()
    cells = drawn_rows(charts.heatmap(matrix), "value")
    assert np.allclose(cells.pivot(index="row", columns="column", values="value"), matrix)
    monkeypatch.setenv("HOME", str(tmp_path))
    bayesloom.save_chart(cells.set_axis(["name0", "name1", "r"], axis=1), "~/pairs.svg")
    assert ">d<" in (tmp_path / "pairs.svg").read_text()
    with pytest.raises(bayesloom.Error, match="Give a chart"):
        bayesloom.save_chart(cells[["value"]], "~/values.svg")


def test_joined_charts_need_no_network():
    one = charts.bar_chart(pd.DataFrame({"name": ["a"], "n": [1]}))
    for joined in (one | one, one & one, one + one, (one | one) & one | one):
        assert "application/vnd.vegalite.v5+json" in joined._repr_mimebundle_()[0]
        assert not hasattr(joined, "frame")
    assert len(one.frame) == 1


def test_a_wide_table_has_some_columns_labelled():
    table = pd.DataFrame(np.random.default_rng(0).random((20, 300))).add_prefix("c")
    views = pd.DataFrame({"name": table.columns, "view": 0})
    chart = charts.cluster_chart(table, views, pd.DataFrame({"view": 0, "rowid": table.index, "cluster": 0}))
    assert {"c0", "c5", "c295", "One column in 5 is labelled"} <= set(texts(chart))
