import _thread
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from shells import VEGA_LITE

import bayesloom

PAIRWISE = "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p"


def rows(frame):
    return frame.to_numpy().tolist()


@pytest.mark.parametrize("magic", ["bql", "mml", "sql"])
def test_line_and_cell_forms_return_the_last_result(nb, magic):
    assert rows(nb.run(f"%{magic} SELECT 1; SELECT 2")) == [[2]]
    assert rows(nb.run(f"%%{magic} SELECT 1,\n2;")) == [[1, 2]]
    assert rows(nb.run(f"%{magic} SELECT 1, \\\n  2")) == [[1, 2]]


@pytest.mark.parametrize(
    "text", ["SELECT 7;\n-- done", "/* first */ SELECT 7", "-- it's; first\nSELECT 7 -- last", "SELECT 7;;\n\n"]
)
def test_comments_and_semicolons_change_nothing(nb, text):
    assert rows(nb.run(f"%%bql\n{text}")) == [[7]]


def test_text_reaches_the_parser_untouched(nb):
    nb.variables["x"] = "python"
    result = nb.run("%bql SELECT 3 - -2, ' a ', '$x', '{x}', '{{x}}', ':x', 1 << 3, '--y' -- {{absent}}")
    assert rows(result) == [[5, " a ", "$x", "{x}", "{{x}}", ":x", 8, "--y"]]


def test_results_can_be_assigned(nb):
    nb.run("a = %bql SELECT 1")
    assert nb.run("%%bql b <<\nSELECT 2") is None
    nb.run("%bql c << SELECT 3")
    assert [rows(nb.variables[name]) for name in "abc"] == [[[1]], [[2]], [[3]]]


def test_values_are_bound_and_locals_come_first(nb):
    nb.variables["x"] = "'); DROP TABLE t; --"
    assert rows(nb.run("%bql SELECT :x")) == [[nb.variables["x"]]]
    assert rows(nb.run("def f(x):\n    found = %bql SELECT :x\n    return found\nf(4)")) == [[4]]


def test_placeholders_can_only_become_names(nb):
    odd = 'a" FROM nowhere; --'
    nb.variables.update(t=pd.DataFrame({odd: [1, 2], "b_2": [3, 4]}), one=odd, both=["b_2", odd], n=2, table="t")
    assert rows(nb.run("%bql SELECT {{one}} FROM {{ table }} LIMIT {{n}}")) == [[1], [2]]
    assert rows(nb.run("%bql SELECT {{both}} FROM t")) == [[3, 1], [4, 2]]
    assert rows(nb.run('%bql SELECT b_{{n}}, "{{one}}" FROM t')) == [[3, 1], [4, 2]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%bql SELECT {{pengins}}", "Did you mean 'penguins'"),
        ("%bql SELECT {{penguins}}", "write :penguins"),
        ("%bql SELECT :absent", "absent"),
        ("%bql CREATE TABLE t FROM 'absent.csv'", "absent.csv"),
        ("%bayesdb absent/folder/file.bdb", "absent"),
        ("%multiprocess maybe", "%multiprocess on"),
        ("%dump_models nobody", "nobody"),
        ("%bayesloom pengins", "Did you mean 'penguins'"),
    ],
)
def test_mistakes_end_the_cell_without_a_traceback(nb, cell, message):
    outcome = nb.attempt(cell)
    assert isinstance(outcome.error, bayesloom.Error)
    assert message in outcome.text
    assert "Traceback" not in outcome.text
    assert ".py" not in outcome.text


def test_a_syntax_error_points_at_the_cells_own_line(fitted):
    text = fitted.attempt("%%bql x <<\nSELECT 1;\nSIMULATE sex FROM p island = 'Dream' LIMIT 1").text
    line, caret = text.rstrip().splitlines()[-2:]
    assert "GIVEN" in text
    assert line.startswith("  line 3: SIMULATE")
    assert line[caret.index("^") :].startswith("island")


def test_a_pairwise_result_comes_with_its_heatmap(fitted):
    [bundle] = fitted.attempt(f"result = %bql {PAIRWISE}").bundles
    [cells] = bundle[VEGA_LITE]["datasets"].values()
    expected = fitted.variables["result"].iloc[:, -3:]
    assert sorted(tuple(cell.values()) for cell in cells) == sorted(expected.itertuples(index=False, name=None))
    assert bundle["image/png"].startswith(b"\x89PNG")
    assert not fitted.attempt("result = %bql SELECT * FROM birds").bundles
    fitted.run("%config BQLMagics.heatmaps = False")
    assert not fitted.attempt(f"result = %bql {PAIRWISE}").bundles


def test_analysis_goes_on_while_other_cells_run_and_an_interrupt_stops_it(fitted):
    workspace = fitted.run("%get_bdb").workspace
    assert "in the background" in fitted.attempt("%bql ANALYZE g FOR 1000000 ITERATIONS").text
    assert rows(fitted.run("%bql SELECT count(*) FROM birds")) == [[344]]
    assert workspace.jobs.running()

    def interrupt_once_progress_shows():
        while "Analyzing g:" not in getattr(sys.stderr, "getvalue", str)():
            time.sleep(0.02)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_progress_shows, daemon=True).start()
    outcome = fitted.attempt(f"%bql {PAIRWISE}")
    assert isinstance(outcome.error, KeyboardInterrupt)
    assert "Interrupted." in outcome.text
    assert "Traceback" not in outcome.text
    assert len(fitted.run(f"%bql {PAIRWISE}")) == 64
    assert not workspace.jobs.running()


def test_analysis_waits_when_told_to(fitted):
    fitted.run("%config BQLMagics.background = False")
    assert "Analyzed 3 models of g" in fitted.attempt("%bql ANALYZE g FOR 2 ITERATIONS").text


def test_a_file_keeps_its_tables_and_survives_a_failed_switch(nb):
    nb.run("%bayesdb 'my data.bdb' -s 3 -j\n%bql CREATE TABLE birds FROM penguins")
    nb.run("%bayesdb 'my data.bdb' -s 3")
    assert nb.attempt("%bayesdb absent/other.bdb").error
    assert rows(nb.run("%bql SELECT count(*) FROM birds")) == [[344]]
    assert nb.run("%get_bdb").workspace.seed == 3
    nb.run("%bayesdb :memory:")
    with bayesloom.connect("my data.bdb") as db:
        assert len(db.execute("SELECT * FROM birds")) == 344


def test_opening_a_file_says_whether_it_was_there(nb, tmp_path):
    assert nb.attempt("%bayesdb a#1.bdb  # my work, don't delete").text == f"Created {tmp_path / 'a#1.bdb'}.\n"
    nb.run("%bql CREATE TABLE birds FROM penguins\n%multiprocess on # all of them")
    assert nb.attempt("%bayesdb 'a#1.bdb' -s 2 # again").text == f"Opened {tmp_path / 'a#1.bdb'}, with 1 table.\n"
    assert nb.attempt("%bayesdb 'a # b.bdb'").text == f"Created {tmp_path / 'a # b.bdb'}.\n"


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_work_done_in_memory_can_be_saved(fitted, is_forgotten):
    query = "ESTIMATE PREDICTIVE PROBABILITY OF sex FROM p"
    before, line = fitted.run(f"%bql {query}"), "%bayesdb work.bdb --save"
    if is_forgotten:
        warning, line = fitted.attempt("%bayesdb work.bdb").text.split("run: ")
        assert "(1 table, 1 population, 1 generator) is not in it" in warning
    assert fitted.attempt(line).text.startswith("Saved")
    fitted.run("%bql CREATE TABLE later AS SELECT 1\n%bayesdb :memory:")
    assert "never overwritten" in str(fitted.attempt(line).error)
    with bayesloom.connect("work.bdb") as db:
        assert db.execute(query).equals(before)
        assert len(db.execute("FROM later")) == 1


def test_the_notebook_s_connection_warns_when_python_calls_it(fitted):
    with pytest.warns(bayesloom.BayesloomWarning, match="dropped generator 'g'"):
        fitted.run("%get_bdb").execute("CREATE OR REPLACE GENERATOR g FOR p")


def test_multiprocess_sets_the_threads(nb):
    workspace = nb.run("%get_bdb").workspace
    every_core = workspace.n_threads
    nb.run("%multiprocess off")
    assert workspace.n_threads == 1
    nb.run("%multiprocess on")
    assert workspace.n_threads == every_core


def test_models_are_dumped(fitted):
    fitted.run("%dump_models p")
    assert "Gentoo" in json.dumps(json.loads(Path("p_models.json").read_text()))


def test_plain_sql_refuses_bql(fitted):
    assert isinstance(fitted.attempt(f"%sql {PAIRWISE}").error, bayesloom.Error)


def test_reloading_keeps_the_database(nb):
    nb.run("%bql CREATE TABLE birds FROM penguins\n%reload_ext bayesloom")
    assert rows(nb.run("%sql SELECT count(*) FROM birds")) == [[344]]


def test_help_has_examples(nb):
    assert "%%bql dependence <<" in nb.shell.object_inspect("%bql")["docstring"]


@pytest.mark.parametrize("order", [("sql", "bayesloom"), ("bayesloom", "sql")])
def test_jupysql_keeps_its_magic(order, tmp_path, monkeypatch):
    for name, value in [("STATS_ENABLED", "false"), ("VERSION_CHECK_DISABLED", "true"), ("HOME_DIR", str(tmp_path))]:
        monkeypatch.setenv(f"PLOOMBER_{name}", value)
    program = f"""
from IPython import InteractiveShell
shell = InteractiveShell.instance()
for name in {order}:
    shell.run_line_magic("load_ext", name)
shell.run_line_magic("sql", "sqlite://")
assert shell.run_line_magic("sql", "SELECT typeof(1)")[0][0] == "integer"
assert shell.run_line_magic("bql", "SELECT typeof(1)").iloc[0, 0] == "INTEGER"
"""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)


def test_loading_starts_a_warm_up_that_imports_nothing_of_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    program = """
import sys, threading
from IPython import InteractiveShell
InteractiveShell.instance().run_line_magic("load_ext", "bayesloom")
loaded = set(sys.modules)
[thread] = [thread for thread in threading.enumerate() if thread.name == "bayesloom-warmup"]
thread.join()
assert [name for name in set(sys.modules) - loaded if name.startswith("bayesloom")] == []
assert "sklearn" not in sys.modules
from bayesloom.engine.inference.kernels import count_pairs
assert count_pairs.signatures, "the warm-up failed before its last step"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_first_cells_of_a_bayesdb_notebook_run_or_say_what_to_write(nb):
    nb.run("%vizgpm inline")
    nb.variables["column"] = "sex"
    for query in ["SELECT {column} FROM penguins", 'SELECT "{column}" FROM penguins']:
        assert "Write {{column}} for a name" in str(nb.attempt(f"%bql {query}").error)
    assert "{{" not in str(nb.attempt("%bql SELECT {column: 1}, nope FROM penguins").error)
    assert "OVERRIDE GENERATIVE MODEL" in str(nb.attempt("%%venturescript\nassume x = 1;").error)
    guesses = nb.run("""%bql SELECT "column" FROM (GUESS SCHEMA FOR penguins) WHERE stattype = 'nominal' LIMIT 2""")
    assert guesses["column"].tolist() == ["species", "island"]
