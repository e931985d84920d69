"""Each demo notebook runs in a real kernel, at a small size, and finds what its story says."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import nbclient
import nbformat
import pytest
import stand_ins

FOLDER = Path(__file__).parent.parent / "demo_notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


@pytest.fixture
def run(tmp_path):
    """Run a notebook with some of its parameters replaced, and return the variables named in `keep`."""

    def run(name, keep, table=None, **parameters):
        if table is not None:
            parameters["path"] = "stand_in.csv"
            table.to_csv(tmp_path / "stand_in.csv", index=False)
        notebook = read(name)
        for cell in notebook.cells:
            if "parameters" in cell.metadata.get("tags", []):
                cell.source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
        kept = ", ".join(f"{variable}={variable}" for variable in keep.split())
        notebook.cells.append(nbformat.v4.new_code_cell(f"import pandas; pandas.to_pickle(dict({kept}), 'kept')"))

        nbclient.execute(notebook, cwd=tmp_path)

        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        assert any("image/png" in output.get("data", {}) for output in outputs)
        return SimpleNamespace(**pickle.loads((tmp_path / "kept").read_bytes()))

    return run


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_listed_tested_and_without_outputs(name):
    assert f"({name}.ipynb)" in (FOLDER / "README.md").read_text()
    assert f"test_{name}" in globals()
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in read(name).cells)


def test_tour(run, tmp_path):
    dependence = run("tour", "dependence").dependence.set_index(["name0", "name1"]).strength
    assert dependence["species", "body_mass_g"] > 0.7 > 0.1 > dependence["species", "sex"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"dependence.png", "dependence.html", "report.html"}


def test_workbench(run, tmp_path):
    sexes = run("workbench", "sexes", n_models=4).sexes
    assert len(sexes) == 11
    assert "Gentoo" in (tmp_path / "out/field_notes.html").read_text(encoding="utf-8")


def test_satellites(run):
    found = run("satellites", "impossible suspects mended", stand_ins.satellites(), n_models=4)
    assert (
        set(found.impossible) == set(found.suspects.Name[:2]) == {stand_ins.MISTYPED_PERIOD, stand_ins.MISTYPED_APOGEE}
    )
    # The apogee was multiplied by ten, and the notebook's constants differ from the table's by a kilometre or two.
    assert found.mended.expected[0] == pytest.approx(found.mended.Apogee_km[0] / 10, abs=3)


def test_sharing(run, tmp_path):
    operators = [f"operator {row if row < 40 else row % 4}" for row in range(240)]
    found = run("sharing", "small leaks blanks backwards", stand_ins.satellites().assign(Operator_Owner=operators))
    assert (len(found.small), found.leaks, found.backwards["synthetic"]) == (36, 0, 0)
    assert found.blanks.loc[("GEO", "synthetic"), "Type_of_Orbit"] == 1
    assert (tmp_path / "out/synthetic_satellites.csv").exists()


def test_survey(run):
    slopes = run("survey", "slopes", n_models=4).slopes.set_index("method")
    truth = slopes.slope["The full survey"]
    assert list(slopes.index[(slopes.low < truth) & (truth < slopes.high)]) == ["The full survey", "Imputed and pooled"]


def test_gapminder(run):
    # Guessing the median would be off by 5.4 years, and knowing the country's development by 0.7.
    assert run("gapminder", "error", stand_ins.countries(), n_models=4).error < 2.5


def test_diabetes(run):
    findings = run("diabetes", "findings", stand_ins.hospital_stays(), n_models=4).findings
    assert [here > 0.5 for _, _, here in findings] == [True, True, True, False]


def test_million_rows(run):
    found = run("million_rows", "dependence suspects mistakes error", n_rows=20_000, n_models=2)
    related = found.dependence.query("value > 0.5").groupby("name0").name1.agg(frozenset)
    assert set(related) == {
        frozenset(story.split())
        for story in ["weight price vehicle", "distance minutes", "temperature heating_and_cooling", "ticket"]
    }
    assert set(found.suspects.rowid[:5]) == set(found.mistakes + 1)
    assert found.error.median() == pytest.approx(0.2, abs=0.02)


def test_sequences(run):
    found = run("sequences", "kinds agreement consensus alignment", n_letters=10_000)
    assert found.consensus == "algorithm"
    assert "".join(found.alignment.loc["algorthm"]) == "ALGOR-THM"
    [vowel_state] = set(found.kinds[list("aeio")])
    assert vowel_state not in set(found.kinds[list("cdlmnr")])
    assert found.agreement.shape == (3, 3)
    assert found.agreement.max().sum() > 950


def test_networks(run):
    found = run("networks", "edges scores", n_models=2)
    neighbours = {
        *found.edges.parent[found.edges.child == "island"],
        *found.edges.child[found.edges.parent == "island"],
    }
    assert neighbours == {"species"}
    assert list(found.scores.generator[-2:]) == ["naive", "one_cluster"]
