"""A CSV file's text is no formula in a spreadsheet, and comes back from an import as it was."""

import csv

import pandas as pd
import pytest

from bayesloom.engine.store.files.writing import guarded_csv

FORMULAS = ["=1+1", "+44 20", "@SUM(A1)", "-2+3", "-1\n+A1", "'=quoted", "''-x", '=HYPERLINK("a,b")']
HARMLESS = ["-", "-1.5", "'-1", "'tis", "a=b", "Zürich"]
FRAME = pd.DataFrame({"=name": FORMULAS + HARMLESS, "n": range(-14, 0)})
GUARDED = [["'=name", "n"], *([("'" * (text in FORMULAS)) + text, str(n)] for text, n in FRAME.itertuples(False))]


@pytest.fixture
def copied(db, tmp_path):
    def copied(source, options="", **parameters):
        db.notes.clear()
        db(f"COPY {source} TO :path {options}", {"path": str(tmp_path / "f.csv"), **parameters})
        with (tmp_path / "f.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    return copied


@pytest.mark.parametrize("dtype", [object, pd.CategoricalDtype(FRAME["=name"], ordered=True)])
def test_copy_guards_text_and_an_import_restores_it(copied, columns, told, dtype):
    assert copied("(FROM frame)", frame=FRAME.astype({"=name": dtype})) == GUARDED
    assert "before 9 cells" in told()
    assert columns(None) == FRAME.to_dict("list")
    assert "GUARD_FORMULAS = FALSE keeps it" in told()
    assert columns(None, "(GUARD_FORMULAS = FALSE)")["'=name"] == [row[0] for row in GUARDED[1:]]


def test_a_download_is_guarded_alike(columns):
    content, remark = guarded_csv(FRAME)
    assert list(csv.reader(content.decode("utf-8-sig").splitlines(keepends=True))) == GUARDED
    assert "before 9 cells" in remark
    assert columns(content) == FRAME.to_dict("list")


@pytest.mark.parametrize("options", ["(GUARD_FORMULAS false)", "WITH (HEADER, guard_formulas = FALSE, DELIMITER ',')"])
def test_the_guard_can_be_left_off(copied, told, options):
    assert copied("(SELECT '=1+1' AS a)", options) == [["a"], ["=1+1"]]
    assert not told()


def test_the_rest_of_a_copy_is_as_duckdb_makes_it(db, copied, told, tmp_path):
    db("CREATE OR REPLACE TABLE kept AS SELECT 'x' || range AS a, -range AS b, NULL::TEXT AS c FROM range(5000)")
    query = "(SELECT a, b AS a, c, [a], DATE '2020-03-04', :n FROM kept ORDER BY hash(b))"
    for source, options in [("kept", "HEADER"), ("kept (b, a)", "HEADER false"), (query, "DATEFORMAT '%d/%m'")]:
        assert copied(source, f"({options})", n=1) == copied(source, f"({options}, GUARD_FORMULAS false)", n=1)
    copied("(SELECT '=1' AS a FROM kept)")
    assert "before 5,000 cells" in told()
    db("COPY (SELECT '=1' AS a) TO ? (FORMAT parquet)", [str(tmp_path / "f.txt")])
    assert pd.read_parquet(tmp_path / "f.txt").a[0] == "=1"
    db.refuses("COPY kept TO ? (GUARD_FORMULAS 7)", "true or false", [str(tmp_path / "f.csv")])
