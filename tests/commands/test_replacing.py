"""Running a cell again keeps what it can, says what it drops, and never costs a long analysis."""

import pytest
from store_support import two_groups

import bayesloom

TABLE = "CREATE OR REPLACE TABLE t FROM frame"
POPULATION = "CREATE OR REPLACE POPULATION p FOR t (x, y NUMERICAL; g NOMINAL; n COUNTS; IGNORE spare)"
GENERATOR = "CREATE OR REPLACE GENERATOR m FOR p"
DENSITY = "ESTIMATE PROBABILITY DENSITY OF x = 8 GIVEN (g = 'b') BY p"


def test_a_taken_name_needs_a_choice(fitted):
    fitted("CREATE TABLE IF NOT EXISTS T FROM 'no such file.csv'; CREATE GENERATOR IF NOT EXISTS m FOR p")
    fitted.refuses("CREATE TABLE T AS SELECT 1", "CREATE OR REPLACE TABLE")
    fitted.refuses("CREATE OR REPLACE GENERATOR IF NOT EXISTS m FOR p", "not both")
    assert fitted.iterations() == [1, 1]


def test_a_replacement_may_read_the_old_table(fitted):
    fitted.refuses("CREATE OR REPLACE TABLE t AS SELECT g::INTEGER FROM t", "convert")
    fitted("CREATE OR REPLACE TABLE t AS SELECT g FROM t WHERE rowid > 58")
    assert fitted("SELECT rowid, * FROM t").values.tolist() == [[1, "a"], [2, "b"]]


@pytest.mark.parametrize("text", [TABLE, POPULATION, "CREATE OR REPLACE TABLE T AS FROM t"])
def test_an_unchanged_table_or_population_keeps_its_models(fitted, text):
    before = fitted.value(DENSITY)
    fitted(text, {"frame": two_groups()})
    assert "are kept" in fitted.notes[-1]
    assert fitted.value(DENSITY) == before
    assert fitted.value("ESTIMATE SIMILARITY OF (rowid = 1) TO (rowid = 1) BY p") == 1


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        ("CREATE OR REPLACE TABLE t AS SELECT * REPLACE (if(rowid = 9, NULL, x) AS x) FROM t", "population 'p', "),
        ("CREATE OR REPLACE TABLE t AS FROM t ORDER BY x", "population 'p', "),
        ("INSERT INTO t (x) VALUES (1); DELETE FROM t WHERE rowid = 61; " + TABLE, "population 'p', "),
        (POPULATION.replace("COUNTS", "NOMINAL"), ""),
        (GENERATOR, ""),
    ],
)
def test_a_change_drops_quick_work_and_says_so(fitted, text, dropped):
    fitted(text, {"frame": two_groups()})
    assert fitted.iterations() == []
    assert fitted.notes[-1].endswith(f"dropped {dropped}generator 'm' with 2 fitted models.")


@pytest.mark.parametrize("text", [TABLE, POPULATION.replace("COUNTS", "NOMINAL"), GENERATOR])
def test_a_long_analysis_goes_only_when_it_is_dropped_by_name(fitted, text):
    catalog, changed = fitted.workspace.catalog, {"frame": two_groups(30)}
    catalog.write_model(catalog.generator("m"), catalog.population("p").revision, 0, fitted.model(), 1_000_000)
    fitted.refuses(text, "long analysis.*DROP GENERATOR m", changed)
    fitted(f"{TABLE}; {POPULATION}", {"frame": two_groups()})
    assert fitted.iterations() == [1_000_001, 1]
    fitted(f"DROP GENERATOR m; {text}", changed)


@pytest.mark.parametrize("text", [TABLE, POPULATION.replace("COUNTS", "NOMINAL"), GENERATOR])
def test_a_first_fit_is_not_discarded_while_it_runs(db, text):
    db(f"{TABLE}; {POPULATION}; {GENERATOR}; INITIALIZE 100 MODELS FOR m", {"frame": two_groups(50_000)})
    job = db.connection.start("ANALYZE m")
    with pytest.raises(bayesloom.Error, match=r"running analysis.*DROP GENERATOR m"):
        db(text, {"frame": two_groups()})
    assert not job.done
    assert len(db.iterations()) == 100
    db(f"DROP GENERATOR m; {text}", {"frame": two_groups()})


def test_a_population_of_a_dataframe_keeps_its_models_until_the_frame_changes(db):
    text = "CREATE OR REPLACE POPULATION p FOR frame"
    db(f"{text}; CREATE GENERATOR m FOR p; INITIALIZE 1 MODEL FOR m; ANALYZE m; {text}", {"frame": two_groups()})
    assert db.iterations() == [1]
    db(text, {"frame": two_groups().assign(x=lambda frame: frame.x + 1)})
    assert db.iterations() == []


def test_a_notebook_run_again_from_the_top_gives_the_same_answer(db):
    cells = f"{TABLE}; {POPULATION}; {GENERATOR}; INITIALIZE 2 MODELS FOR m; ANALYZE m; {DENSITY}"
    assert db.value(cells, {"frame": two_groups()}) == db.value(cells, {"frame": two_groups()})


@pytest.mark.parametrize("definition", ["AS SELECT 1", "AS FROM t", "(a INTEGER)", "FROM frame"])
def test_a_temporary_table_never_replaces_a_stored_one(db, definition):
    db.refuses(f"CREATE OR REPLACE TEMP TABLE T {definition}", "stored table", {"frame": two_groups()})
    db(f"CREATE TEMP TABLE u AS SELECT 1; CREATE OR REPLACE TEMP TABLE u {definition}", {"frame": two_groups()})
