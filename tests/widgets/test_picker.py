"""Getting a table into the workbench."""

import pandas as pd
import pytest
from panels import buttons, press, send, text_of
from shells import notebook

import bayesloom
from bayesloom.widgets.workbench import explore

pytestmark = pytest.mark.filterwarnings("ignore::bayesloom.BayesloomWarning")


@pytest.fixture
def nb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with notebook() as opened:
        opened.variables.update(explore=explore, df=pd.DataFrame({"a": [1.5, 2, 4], "b": list("xyx")}))
        yield opened


def pick(bench, name, kind):
    listed = bench.picker.listing.frame
    send(bench.picker.listing, "pick", row=listed.index[(listed["name"] == name) & (listed["kind"] == kind)].item())


def test_a_frame_is_offered_apart_from_an_older_table_of_its_name(nb):
    nb.run("explore(df); df = df.assign(a=df['a'] * 10)")
    for kind, total in [("DataFrame", 75), ("population", 7.5)]:
        pick(bench := nb.run("explore()"), "df", kind)
        assert bench.exploration.sample["a"].sum() == total
    press(bench := nb.run("%bayesloom df"), "Open the DataFrame")
    assert bench.exploration.sample["a"].sum() == 75


def test_a_workbook_asks_for_its_sheet(nb, tmp_path):
    (tmp_path / "inner").mkdir()
    with pd.ExcelWriter(tmp_path / "inner/book.xlsx") as book:
        for name, n_rows in [("Summary", 3), ("Rows", 40)]:
            rows = pd.DataFrame({column: range(n_rows) for column in "abc"}) % 2 + 0.5
            rows.to_excel(book, sheet_name=name, index=False)
    pick(bench := nb.run("explore()"), "inner/", "folder")
    pick(bench, "book.xlsx", "file")
    press(bench, "Rows (41 lines)")
    assert bench.exploration.n_rows == 40
    assert """FROM 'inner/book.xlsx' (SHEET = 'Rows')""" in bench["Data"].bql

    bench = nb.run("explore('inner/book.xlsx')")
    assert "Of its 2 sheets" in text_of(bench)
    bench.picker.sheet.value = "Rows"
    assert bench["Data"].frame["column"].tolist() == list("abc")
    assert bench.exploration.n_rows == 40


@pytest.mark.parametrize(
    ("text", "answer", "first"),
    [
        ("day,n\n01/02/2022,1\n03/04/2022,2\n01/02/2022,2\n", "1 February 2022", pd.Timestamp("2022-02-01")),
        ("day,n\n01/02/2022,1\n03/04/2022,2\n01/02/2022,2\n", "2 January 2022", pd.Timestamp("2022-01-02")),
        ("7.5,1\n2.5,3\n7.5,3\n", "It has none", 7.5),
        ("a,b\nx,1\ny\nx,2\ny,2\n", "Keep such rows, and fill them out with blanks", "x"),
    ],
)
def test_a_doubt_is_settled_by_a_button(nb, tmp_path, text, answer, first):
    (tmp_path / "t.csv").write_text(text)
    bench = nb.run("explore()")
    bench.picker.path.value = "t.csv"
    press(bench, answer)
    assert bench.exploration.sample.iloc[0, 0] == first
    assert answer not in buttons(bench)


def test_two_columns_are_each_asked_for_their_century(nb, tmp_path):
    (tmp_path / "t.csv").write_text("born,due\n25.03.60,25.03.63\n14.07.62,14.07.65\n")
    bench = nb.run("explore()")
    bench.picker.path.value = "t.csv"
    press(bench, "1960 to 1962")
    press(bench, "2063 to 2065")
    assert [day.year for day in bench.exploration.sample.iloc[0]] == [1960, 2063]


def test_a_script_hears_of_doubts_and_of_what_was_left_out(nb, tmp_path):
    (tmp_path / "t.csv").write_text("7.5,1\n2.5,3\n7.5,3\n")
    with pytest.raises(bayesloom.Error, match="seems to have no header"):
        explore("t.csv")
    (tmp_path / "t.csv").write_text("Title\n\na,b\n1,3\n2,3\n1,4\n")
    with pytest.warns(bayesloom.BayesloomWarning, match="Left out above the header"):
        explore("t.csv")


def test_options_are_typed_as_the_advice_gives_them(nb, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\n-,y\n3,x\n")
    bench = nb.run("explore('t.csv')")
    bench.picker.options.value = "(MISING = ['-'])"
    assert "Did you mean &#x27;MISSING&#x27;" in text_of(bench)
    bench.picker.options.value = "(MISSING = ['-'])"
    assert bench.exploration.n_blank.tolist() == [1, 0]


def test_an_upload_never_replaces_a_file(nb, tmp_path):
    (tmp_path / "t.csv").write_text("mine")
    bench = nb.run("explore()")
    for start, piece in [(0, b"a,b\n1,x\n"), (8, b"2,y\n1,y\n")]:
        bench.picker.upload._handle_custom_msg({"name": "t.csv", "start": start, "is_last": start > 0}, [piece])
    assert (tmp_path / "t.csv").read_text() == "mine"
    assert (bench.exploration.population.table, bench.exploration.n_rows) == ("t_2", 3)
