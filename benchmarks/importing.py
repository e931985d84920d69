"""Importing files and DataFrames, beside pandas.read_csv; and the commands that follow an import."""

import gzip
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SHARED, best_of, print_table

import bayesloom


def import_file(path, database=None):
    if database:
        database.unlink(missing_ok=True)
    with bayesloom.connect(database) as db:
        db.execute("CREATE TABLE t FROM ?", [str(path)])


def time_files(folder):
    header, _, body = gzip.decompress((SHARED / "data/diabetes.csv.gz").read_bytes()).partition(b"\n")
    (folder / "diabetes.csv").write_bytes(header + b"\n" + body)
    (folder / "diabetes ten times.csv").write_bytes(header + b"\n" + body * 10)
    pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 32))).add_prefix("x").to_csv(
        folder / "100,000 x 32 floats.csv", index=False
    )
    rows = []
    for path in sorted(folder.glob("*.csv"), key=lambda path: path.stat().st_size):
        repeats = 5 if path.stat().st_size < 5e7 else 2
        peer = best_of(lambda path=path: pd.read_csv(path), repeats)
        in_memory = best_of(lambda path=path: import_file(path), repeats)
        on_disk = best_of(lambda path=path: import_file(path, folder / "saved.bdb"), repeats)
        rows.append(
            [path.stem, *(f"{seconds:.2f} s" for seconds in (peer, in_memory, on_disk)), f"{in_memory / peer:.2f}"]
        )
    print_table(["File", "pandas.read_csv", "Into memory", "Into a file", "Memory / pandas"], rows)


def time_commands(folder):
    frame = pd.read_csv(folder / "diabetes.csv", low_memory=False)
    with bayesloom.connect() as db:
        rows = [
            [f"`{text}`", f"{best_of(lambda text=text: db.execute(text, {'frame': frame}), 3) * 1000:.0f} ms"]
            for text in (
                "CREATE OR REPLACE TABLE t FROM frame",
                "GUESS SCHEMA FOR t",
                "CREATE OR REPLACE POPULATION p FOR t (GUESS (*))",
                "INSERT INTO t SELECT * FROM t LIMIT 1",
                "UPDATE t SET race = 'Other' WHERE rowid = 7",
                "DELETE FROM t WHERE rowid = 8",
            )
        ]
    print_table(["On the diabetes table", "Time"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    with tempfile.TemporaryDirectory() as name:
        time_files(Path(name))
        time_commands(Path(name))
