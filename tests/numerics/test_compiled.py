"""Kernels are compiled once, and never outlive the code that they came from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesloom

CALLER = """
from bayesloom.engine.callee import amount
from bayesloom.engine.numerics.compiled import kernel

@kernel
def add(x):
    return x + amount()
"""
CALLEE = """
from bayesloom.engine.numerics.compiled import inlined

@inlined
def amount():
    return {}
"""


@pytest.fixture
def engine(tmp_path):
    """An installation with one kernel, whose callee is in another file."""
    engine = tmp_path / "bayesloom" / "engine"
    (engine / "numerics").mkdir(parents=True)
    shutil.copy(Path(bayesloom.__file__).parent / "engine/numerics/compiled.py", engine / "numerics")
    (engine.parent / "__init__.py").touch()
    (engine / "caller.py").write_text(CALLER)
    (engine / "callee.py").write_text(CALLEE.format(1))
    return engine


def add_to_ten(engine, before_the_call="pass", **environment):
    """The answer in a new process, and whether it came from the cache."""
    script = f"from bayesloom.engine.caller import add; {before_the_call}; print(add(10), len(add.stats.cache_hits))"
    finished = subprocess.run(
        [sys.executable, "-Bc", script],
        cwd=engine.parents[1],
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | environment,
        capture_output=True,
        text=True,
    )
    assert finished.stderr == ""
    answer, n_hits = map(int, finished.stdout.split())
    return answer, bool(n_hits)


def test_an_upgrade_of_a_callee_is_seen(engine):
    assert [add_to_ten(engine), add_to_ten(engine)] == [(11, False), (11, True)]
    n_files = len(list(engine.rglob("*.nb?")))
    (engine / "callee.py").write_text(CALLEE.format(2))
    assert add_to_ten(engine) == (12, False)
    assert len(list(engine.rglob("*.nb?"))) == n_files


def test_only_what_a_kernel_imports_renews_it(engine):
    (engine / "callee.py").write_text("from bayesloom.engine import (\n    sizes,\n)\n" + CALLEE.format("sizes.STEP"))
    (engine / "sizes.py").write_text("STEP = 1")
    assert add_to_ten(engine) == (11, False)
    (engine / "unrelated.py").write_text("STEP = 5")
    assert add_to_ten(engine) == (11, True)
    (engine / "sizes.py").write_text("STEP = 3")
    assert add_to_ten(engine) == (13, False)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder by XDG_CACHE_HOME")
def test_kernels_compile_where_no_cache_can_be_written(engine):
    # A file in a folder's place stops the superuser too.
    (engine / "__pycache__").touch()
    assert add_to_ten(engine, XDG_CACHE_HOME=str(engine / "__pycache__")) == (11, False)


def test_kernels_compile_when_the_cache_fails_later(engine):
    spoil = "import os; os.rmdir(add.stats.cache_path); open(add.stats.cache_path, 'w').close()"
    assert add_to_ten(engine, spoil) == (11, False)
