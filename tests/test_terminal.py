"""Plain IPython, on a real pseudo-terminal, shows results and progress as text."""

import os
import sys

import pexpect

# In seconds. Generous, because a loaded machine may first have to compile the engine.
TIMEOUT = 150


def test_results_and_progress_are_text(tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = ["-m", "IPython", "--no-banner", "--colors=nocolor", "--ext=bayesloom"]
    (tmp_path / "t.csv").write_text("pet,legs\n" + "cat,4\nhen,2\n" * 30)

    with pexpect.spawn(
        sys.executable,
        command,
        cwd=tmp_path,
        env=environment,
        encoding="utf-8",
        timeout=TIMEOUT,
    ) as shell:

        def enter(number, line, expected):
            shell.expect_exact(f"In [{number}]")
            shell.send(line + "\r")
            shell.expect(expected)

        enter(1, "%bql CREATE TABLE t FROM 't.csv'; CREATE POPULATION FOR t; CREATE GENERATOR FOR t", "Read 60 rows")
        enter(2, "%bql INITIALIZE 2 MODELS FOR t; ANALYZE t FOR 1 HOUR WAIT", r"Analyzing t: \d+%")
        shell.sendintr()
        enter(3, "%bql SELECT pet, max(legs) AS most FROM t GROUP BY pet ORDER BY pet", r"cat +4\s+1 +hen +2")
        enter(4, "%bql ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF t", r"pet +legs +1\.0")
        enter(5, "%bql SIMULATE lgs FROM t LIMIT 1", r"Did you mean 'legs'\?")
        enter(6, "%bayesloom t", "needs a running Jupyter kernel")
        enter(7, "exit", pexpect.EOF)
    assert shell.exitstatus == 0
