"""Peak memory while a Parquet file is imported into a database file and fitted: `large_table.py [n_rows]`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

import bayesloom

# Four groups of columns, each with four clusters of its own.
WRITE = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
cluster = "(hash(range, {}) % 4)::INTEGER".format
numbers = [f"3 * {cluster(j % 4)} + random() + random() AS x{j}" for j in range(16)]
labels = [f"'k' || if(random() < 0.8, {cluster(j % 4)}, (random() * 5)::INTEGER) AS c{j}" for j in range(16)]
duckdb.sql(f"SELECT {', '.join(numbers + labels)} FROM range({sys.argv[2]})").write_parquet(sys.argv[1])
"""

if __name__ == "__main__":
    n_rows, rows = sys.argv[1] if sys.argv[1:] else "10000000", []
    with tempfile.TemporaryDirectory() as folder, bayesloom.connect(Path(folder, "large.bdb")) as db:
        subprocess.run([sys.executable, "-c", WRITE, Path(folder, "t.parquet"), n_rows], check=True)
        for text in (
            "CREATE TABLE t FROM :file",
            "CREATE POPULATION p FOR t",
            "CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p; ANALYZE p FOR 20 SECONDS",
        ):
            started = time.perf_counter()
            db.execute(text, {"file": Path(folder, "t.parquet")})
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            rows.append([f"`{text.split('; ')[-1]}`", f"{time.perf_counter() - started:.0f} s", f"{peak:.1f} GB"])
    print_table(["Statement", "Time", "Peak resident memory so far"], rows)
