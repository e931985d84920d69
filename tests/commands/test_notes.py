"""A script hears what changed its data or its work, and nothing else."""

import logging
import re

import pytest
from store_support import MODELLED, two_groups

import bayesloom

pytestmark = pytest.mark.filterwarnings("error::bayesloom.BayesloomWarning")


@pytest.fixture
def script():
    with bayesloom.connect() as connection:
        connection.import_frame("t", two_groups().assign(spare=["1", "-"] * 30))
        connection.execute(f"{MODELLED}; ANALYZE m; CREATE POPULATION guessed FOR t")
        yield connection


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE OR REPLACE TABLE t AS SELECT 1", "dropped .*2 fitted models"),
        ("UPDATE t SET g = 'c' WHERE rowid = 1; ALTER TABLE t ALTER n TYPE TEXT", "n is now"),
        (".nullify t '-'", "Now BIGINT: spare"),
        (".assert SELECT 1 = 2", "Test failed"),
    ],
)
def test_a_change_to_data_or_work_is_a_warning_at_the_caller_s_line(script, text, message):
    with pytest.warns(bayesloom.BayesloomWarning) as heard:
        script.execute(text)
    assert any(re.search(message, str(warning.message)) for warning in heard)
    assert {warning.filename for warning in heard} == {__file__}


def test_an_import_warns_only_if_it_left_something_out(script, tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("name,n\na,1\nb,2\nc,4\n")
    with caplog.at_level(logging.INFO, "bayesloom"):
        script.execute("CREATE TABLE u FROM ?", [str(path)])
    assert "Read 3 rows" in caplog.text
    path.write_text(path.read_text() + "Total,7\n")
    with pytest.warns(bayesloom.BayesloomWarning, match="Total"):
        script.execute("CREATE TABLE v FROM ?", [str(path)])


def test_a_command_that_prints_does_so_in_a_script(script, capsys):
    script.execute(".guess_schema t")
    assert "SET STATTYPES OF" in capsys.readouterr().out
