"""Peak memory while a planted table is imported from Parquet into a database file, fitted and scored.

python benchmarks/large_table.py [n_rows]
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import peak_bytes, print_table
from planted import planted_table

import bayesloom


def write_table(n_rows, path):
    task = planted_table(n_rows, seed=5)
    task.train.to_parquet(path)
    return task.test, task.true_score


if __name__ == "__main__":
    n_rows, rows = int(sys.argv[1]) if sys.argv[1:] else 10_000_000, []
    with tempfile.TemporaryDirectory() as folder, bayesloom.connect(Path(folder, "large.bdb")) as db:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            test, true_score = process.submit(write_table, n_rows, file := Path(folder, "t.parquet")).result()
        for text in (
            "CREATE TABLE t FROM :file",
            "CREATE POPULATION p FOR t (GUESS (*))",
            "CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p; ANALYZE p",
            "ESTIMATE AVG(LOG PREDICTIVE PROBABILITY OF (*)) FROM test BY p",
        ):
            started = time.perf_counter()
            result = db.execute(text, {"file": file, "test": test})
            seconds = time.perf_counter() - started
            rows.append([f"`{text.split('; ')[-1]}`", f"{seconds:.0f} s", f"{peak_bytes() / 1e9:.1f} GB"])
    print_table(["Statement", "Time", "Peak resident memory so far"], rows)
    print(f"Nats from the truth: {true_score - result.iloc[0, 0]:.3f}")
