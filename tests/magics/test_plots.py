import pytest
from shells import VEGA_LITE

import bayesloom
from bayesloom.widgets.export import chart_file

SIZES = "SELECT species, count(*) AS n FROM birds GROUP BY 1 ORDER BY 2"
PAIRS = "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p"
LIKENESS = "ESTIMATE SIMILARITY IN THE CONTEXT OF sex FROM PAIRWISE p WHERE rowid0 < 4 AND rowid1 < 4"
# Each command, and some text that its picture must hold.
COMMANDS = {
    ".scatter --xlabel='Bill (mm)' SELECT bill_length_mm, body_mass_g, species FROM birds --ylog=10": "Bill (mm)",
    ".interactive_scatter --xmax=1000 SELECT bill_length_mm, body_mass_g FROM birds": "1000",
    ".density --rug --shade=false SIMULATE body_mass_g, sex FROM p LIMIT 50": "female",
    ".histogram_numerical --normed=True SELECT body_mass_g, island FROM birds": "density",
    ".histogram_nominal --normed SELECT island, species FROM birds": "Torgersen",
    f".bar --title=Sizes {SIZES}": "Sizes",
    f".barh {SIZES}": "Gentoo",
    f".interactive_bar {SIZES}": "Gentoo",
    f".heatmap {PAIRS}": "bill_depth_mm",
    f".clustermap {PAIRS}": "bill_depth_mm",
    f".interactive_heatmap --table=birds --label0=rowid --label1=species {LIKENESS}": "Adelie (2)",
    ".interactive_pairplot --population=p SELECT sex, body_mass_g, 1 AS unmodelled FROM birds": "female",
    ".render_crosscat --subsample=30 --rowlabels=island --variable=SEX --width=9 --progress=True g 0": "Biscoe",
    ".diagnostics g": "How the models agree",
    ".network SELECT 'rain', 'wet grass'": "wet grass",
    ".transitions SELECT 'calm', 'storm', 0.1": "storm",
    ".state_path SELECT rowid, species, body_mass_g FROM birds": "Chinstrap",
}


def test_every_plot_is_valid_and_draws_its_data(fitted):
    for command, expected in COMMANDS.items():
        fitted.run(f"chart = %bql {command}")
        chart = fitted.variables["chart"]
        chart.to_dict(validate=True)
        drawing = chart_file(chart, "svg").content.decode()
        assert expected in drawing, command
        assert "unmodelled" not in drawing


def test_a_generator_of_another_family_is_drawn_by_name(fitted):
    fitted.run(
        """%%bql
        CREATE GENERATOR net FOR p USING bayes_net; INITIALIZE 1 MODEL FOR net;
        CREATE GENERATOR regimes FOR p USING hmm(2); INITIALIZE 1 MODEL FOR regimes"""
    )
    assert "species" in chart_file(fitted.shell.run_line_magic("bql", ".network net"), "svg").content.decode()
    transitions = fitted.shell.run_line_magic("bql", ".transitions regimes").frame
    assert transitions.groupby("source")["probability"].sum().tolist() == pytest.approx([1, 1])
    assert len(fitted.shell.run_line_magic("bql", ".state_path regimes").frame) == 344


def test_a_cell_displays_its_earlier_charts_and_returns_the_last(nb):
    [first] = nb.attempt("%%sql last <<\n.bar SELECT 'a', 1;\n.barh SELECT 'b', 2;").bundles
    assert list(first[VEGA_LITE]["datasets"].values()) == [[{"name": "a", "amount": 1}]]
    assert nb.variables["last"].frame.iloc[0, 0] == "b"


def test_bad_plots_are_explained(fitted):
    for command, message in [
        (".scatter SELECT 1", "takes the columns x, y"),
        (".scatter --xmni=1 SELECT 1, 2", "Did you mean 'xmin'"),
        (".scatter --xmin=low SELECT 1, 2", "'low' is not a value"),
        (".scatter --xlog=10 SELECT -1, 2", "needs positive values"),
        (".bar SELECT 'a', 'b'", "needs numbers"),
        (".density SELECT NULL::DOUBLE", "nothing to draw"),
        (".heatmap SELECT i, i, 1 FROM range(5000) t(i)", "up to 2,000 names"),
        (f".heatmap --table=birds {PAIRS}", "--label0"),
        (".render_crosscat g", "one of its models"),
        (".render_crosscat g 9", "no model 9"),
        (".network g", "has no edges"),
        (".diagnostics nobody", "no generator named"),
    ]:
        with pytest.raises(bayesloom.Error, match=message):
            fitted.shell.run_line_magic("bql", command)
