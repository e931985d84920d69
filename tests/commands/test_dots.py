import numpy as np
import pytest


def test_nullify_counts_and_turns_text_into_numbers(db):
    db("CREATE TABLE u (a TEXT, b TEXT, c INTEGER, d TEXT)")
    db("INSERT INTO u VALUES ('1,5', 'gone', -999, '07'), ('gone', 'x', 2, 'gone'), ('20', 'y', -999, '8')")
    db(".nullify u 'gone'\n.nullify u -999")
    assert db.notes[-2].startswith("Nullified 3 cells.")
    assert db.notes[-1] == "Nullified 2 cells."
    assert db("SELECT sum(a), count(b), sum(c), min(d) FROM u").values.tolist() == [[21.5, 2, 2, "07"]]


@pytest.mark.parametrize(
    ("texts", "values"), [(["1", "20"], [1, 20]), (["-3", "0"], [-3, 0]), (["1.5", "2"], [1.5, 2])]
)
def test_nullify_leaves_numbers_of_any_kind(db, texts, values):
    db("CREATE TABLE u AS SELECT unnest(?) AS a;\n.nullify u '-'", [[*texts, "-"]])
    assert db.column("FROM u WHERE a IS NOT NULL") == values


def test_nullify_lets_a_guessed_variable_become_numerical(db):
    db("CREATE TABLE u AS SELECT if(rowid = 1, 'unknown', (n + 0.5)::TEXT) AS a FROM t; CREATE POPULATION p FOR u")
    db("CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p; ANALYZE p;\n.nullify u unknown")
    assert db.variables()["a"].stattype == "numerical"
    assert db("SIMULATE a FROM p LIMIT 3").a.dtype == float


def test_nullify_matches_values_exactly(db):
    db("CREATE TABLE u (a BIGINT, b TIMESTAMP)")
    db("INSERT INTO u VALUES (9007199254740992, '1900-01-01'), (9007199254740993, '1900-01-01 12:00'), (2, NULL)")
    db(".nullify u 9007199254740993\n.nullify u 1.5\n.nullify u 1900-01-01")
    assert db.notes == ["Nullified 1 cell.", "Nullified 0 cells.", "Nullified 1 cell."]


def test_help_lists_the_commands(db):
    db(".help")
    assert ".nullify, " in db.notes[-1]


def test_listings(modelled):
    assert modelled(".table t").name.tolist() == ["x", "y", "g", "n", "spare"]
    assert modelled(".population p").values.tolist()[-2:] == [
        ["variable", "n", "counts"],
        ["generator", "m", "crosscat"],
    ]


@pytest.mark.parametrize("option", ["", "--reasons"])
def test_the_printed_schema_runs(db, option):
    db(f"""ALTER TABLE t ADD "a ""b"" c" INTEGER;\n.guess_schema {option} t""")
    assert ("-- it has 2 labels" in db.notes[-1]) == bool(option)
    db(f"CREATE POPULATION p FOR t (\n{db.notes[-1]}\n)")
    assert list(db.variables()) == ["x", "y", "g", "n", "spare"]


def test_subsample_columns(db):
    drawn = set()
    for seed in range(8):
        db(f".subsample_columns t u{seed} 3 --keep g X --drop n --seed {seed}")
        drawn.add(tuple(db(f"FROM u{seed}")))
    assert drawn == {("x", "y", "g"), ("x", "g", "spare")}


def test_assert(db):
    db(".assert SELECT count(*) = 60 FROM t;\n.assert SELECT 0")
    assert db.notes == ["Test passed.", "Test failed."]


def test_the_printed_regression_runs_and_predicts(fitted):
    fitted(".regress_sql --table=t REGRESS y GIVEN (x, g) USING 2000 SAMPLES BY p")
    predicted = fitted(fitted.notes[-1]).y
    # Within a group y has a deviation of 1; with no regression it has one of 4.
    assert np.std(predicted - fitted("FROM t").y) < 1.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".nullify t", "The form is"),
        (".nullify u x", "no table"),
        (".table", "The form is"),
        (".guess_schema --why t", "The form is"),
        (".subsample_columns t u 9", "from 1 to 5"),
        (".subsample_columns t t 2", "already"),
        (".subsample_columns t u 2 --keep x --drop x", "both"),
        (".assert SELECT 1, 1", "single 1 or 0"),
        (".assert SELECT NULL", "single 1 or 0"),
        (".regress_sql SELECT 1", "The form is"),
    ],
)
def test_mistakes(db, text, message):
    db.refuses(text, message)
