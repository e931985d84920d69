import gzip
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from store_support import MODELLED, Session, two_groups

from bayesloom.engine import limits


def test_too_many_rows_can_still_be_sampled():
    with Session() as db:
        db(f"CREATE TABLE t AS SELECT (range % 3)::TINYINT AS a FROM range({limits.MAX_FITTED_ROWS + 1})")
        db("CREATE POPULATION p FOR t (a NOMINAL); CREATE GENERATOR m FOR p; INITIALIZE 1 MODEL FOR m")
        with pytest.raises(limits.Error, match=r"16,000,001 rows.*SUBSAMPLE"):
            db("ANALYZE m")
        db("CREATE OR REPLACE GENERATOR m FOR p (SUBSAMPLE 50); INITIALIZE 1 MODEL FOR m; ANALYZE m")
        assert db.iterations() == [1]


def test_too_many_columns_or_labels():
    with Session() as db:
        db.refuses("CREATE TABLE t FROM wide", "10,001 columns", {"wide": pd.DataFrame(columns=range(10_001))})
        db(f"CREATE TABLE t AS SELECT range AS a FROM range({limits.MAX_LABELS + 1})")
        db.refuses("CREATE POPULATION FOR t (a NOMINAL)", "200,001 labels")


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_refusals_hold_under_a_cap_on_memory_and_time(tmp_path):
    # Gzip members may follow one another, so this swells to 4 GB.
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**20) * 1000)
    script = """
        import resource, sys, psutil, pytest, bayesloom
        import bayesloom.engine.store.files.reading
        db = bayesloom.connect()
        columns = ", ".join(f"(range % 3)::TINYINT AS c{place}" for place in range(20))
        db.execute(f'''CREATE TABLE t AS SELECT {columns} FROM range(3); CREATE POPULATION p FOR t;
            CREATE GENERATOR m FOR p; INITIALIZE 1 MODEL FOR m; INSERT INTO t SELECT {columns} FROM range(2000000)''')
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 300 * 2**20, -1))
        resource.setrlimit(resource.RLIMIT_CPU, (60, -1))
        for text in ("ANALYZE m", f"CREATE TABLE u FROM '{sys.argv[1]}'"):
            with pytest.raises(bayesloom.Error, match="of memory"):
                db.execute(text)
        assert db.execute("SELECT count(*) FROM t").iloc[0, 0] == 2_000_003
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path / "bomb.csv.gz"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert finished.returncode == 0, finished.stderr


def test_checkpoints_do_not_pile_up_in_memory():
    with Session() as db:
        db.connection.import_frame("t", two_groups())
        db(MODELLED)
        catalog, noise = db.workspace.catalog, np.random.default_rng(0).random(2**18)
        for _ in range(64):
            catalog.write_model(catalog.generator("m"), 0, 0, {"noise": noise}, 1)
        assert db.iterations() == [64, 0]
        assert db.value("SELECT sum(memory_usage_bytes) FROM duckdb_memory()") < 32 * noise.nbytes
