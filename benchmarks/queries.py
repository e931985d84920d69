"""Times BQL's queries beside Lace's, and each query form on a small table and a large one.

python benchmarks/queries.py [lace] [forms] [streams]
"""

import multiprocessing
import sys
import tempfile
import time

from harness import least_cpu_seconds, peak_bytes, print_table, run_peer
from planted import planted_table

import bayesloom

N_MODELS = 8
# Enough sweeps for Lace's views and clusters to settle, which is what its queries' cost depends on.
LACE_SWEEPS = 30
BESIDE_LACE = {
    "density": ("Joint log-density of 10,000 rows", "ESTIMATE LOG PREDICTIVE PROBABILITY OF (*) FROM complete BY p"),
    "simulate": ("Simulate 10,000 whole rows", "SIMULATE * FROM p LIMIT 10000"),
    "impute": ("Impute 1,000 cells, with confidence", "INFER EXPLICIT PREDICT c0 CONFIDENCE k FROM p WHERE c0 IS NULL"),
    "impute only": ("Impute 1,000 cells, values only", "INFER c0 FROM p WHERE c0 IS NULL"),
    "information": (
        "Mutual information of 496 pairs, 1,000 draws",
        "ESTIMATE MUTUAL INFORMATION FROM PAIRWISE VARIABLES OF p WHERE name0 < name1",
    ),
}
FORMS = [
    "ESTIMATE PROBABILITY DENSITY OF c0 = 0.5 GIVEN (c4 = 'a') BY p",
    "ESTIMATE PROBABILITY OF (c0 > 1 AND c4 = 'a') BY p",
    "ESTIMATE DEPENDENCE PROBABILITY OF c0 WITH c4 BY p",
    "ESTIMATE MUTUAL INFORMATION OF c0 WITH c4 BY p",
    "ESTIMATE PREDICTIVE PROBABILITY OF c1 FROM p WHERE rowid = 7",
    "INFER EXPLICIT PREDICT c0 CONFIDENCE k FROM p WHERE rowid = 7",
    "SIMULATE c0 FROM p GIVEN c4 = 'a' LIMIT 1",
    "SIMULATE * FROM p GIVEN c0 > 1 LIMIT 10000",
    "SIMULATE MUTUAL INFORMATION OF c0 WITH c4 FROM MODELS OF p",
    "REGRESS c0 GIVEN (*) USING 1000 SAMPLES BY p",
    "EXPLAIN PREDICTION OF c0 FOR (rowid = 7) BY p",
    "ESTIMATE name, ENTROPY FROM VARIABLES OF p",
    "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p",
    "ESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF p",
    "ESTIMATE SIMILARITY FROM PAIRWISE p WHERE rowid0 <= 100 AND rowid1 <= 100",
    "ESTIMATE LOG PREDICTIVE PROBABILITY OF (*) FROM p",
    "ESTIMATE rowid, SURPRISAL OF c1 AS s FROM p ORDER BY s DESC LIMIT 10",
    "ESTIMATE SIMILARITY TO (rowid = 7) IN THE CONTEXT OF c0 FROM p",
    "ESTIMATE PREDICTIVE RELEVANCE TO EXISTING ROWS (rowid < 3) IN THE CONTEXT OF c0 FROM p",
    "ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF c0 FROM p",
    "INFER * FROM p",
    "INFER EXPLICIT PREDICT c4 CONFIDENCE k FROM p",
    "INFER EXPLICIT PREDICT c0 CONFIDENCE k FROM p",
]
STREAMS = [
    "CREATE TABLE scores AS ESTIMATE rowid AS id, LOG PREDICTIVE PROBABILITY OF (*) AS score FROM p",
    "COPY (INFER * FROM p) TO 'filled.parquet'",
]
# DuckDB would otherwise keep as much of the file in memory as there is room for.
DUCKDB_MEMORY = "1GB"


def fitted(frame, path=None):
    """The first tenth of column c0 is blank."""
    db = bayesloom.connect(path)
    db.import_frame("t", frame.assign(c0=frame["c0"].mask(frame.index < len(frame) // 10)))
    db.execute(f"CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p; INITIALIZE {N_MODELS} MODELS FOR g")
    db.execute("ANALYZE g")
    return db


def milliseconds(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.02 else 0}f}"


def beside_lace():
    frame = planted_table(10_000).train
    request = {"columns": frame.to_dict("list"), "blanked": "c0", "n_models": N_MODELS, "sweeps": LACE_SWEEPS}
    theirs, rows = run_peer("lace_queries", ["pylace==0.10.1"], request, RAYON_NUM_THREADS="1"), []
    with fitted(frame) as db:
        for key, (title, query) in BESIDE_LACE.items():
            ours = least_cpu_seconds(lambda query=query: db.execute(query, {"complete": frame}))
            rows.append([title, milliseconds(theirs[key]), milliseconds(ours), f"{theirs[key] / ours:.1f}"])
    print_table(["Query", "Lace, CPU ms", "BQL, CPU ms", "Times faster"], rows)


def forms(sizes=(100, 100_000)):
    columns = []
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder, fitted(planted_table(n_rows).train, f"{folder}/t.bdb") as db:
            columns.append(
                [milliseconds(least_cpu_seconds(lambda query=query: db.execute(query), 3)) for query in FORMS]
            )
    header = ["Query", *(f"{n_rows:,} rows, CPU ms" for n_rows in sizes)]
    print_table(header, [[f"`{query}`", *times] for query, *times in zip(FORMS, *columns, strict=True)])


def run_alone(path, statement):
    """Seconds, and this process's peak resident gigabytes, which Linux reports."""
    with bayesloom.connect(path) as db:
        db.execute(f"SET memory_limit = '{DUCKDB_MEMORY}'; SIMULATE * FROM p LIMIT 1")
        started = time.perf_counter()
        db.execute(statement)
        seconds = time.perf_counter() - started
    return seconds, peak_bytes() / 1e9


def streams(n_copies=100):
    frame, rows = planted_table(100_000).train, []
    frame = frame.assign(c0=frame["c0"].mask(frame.index % 10 == 0), c4=frame["c4"].mask(frame.index % 10 == 5))
    with tempfile.TemporaryDirectory() as folder:
        with bayesloom.connect(path := f"{folder}/large.bdb") as db:
            db.execute(
                f"""CREATE TABLE t AS FROM frame; CREATE POPULATION p FOR t (GUESS (*));
                CREATE GENERATOR g FOR p USING crosscat(refine = false) (SUBSAMPLE 10000);
                INITIALIZE {N_MODELS} MODELS FOR g; ANALYZE g;
                INSERT INTO t SELECT frame.* FROM range({n_copies - 1}), frame""",
                {"frame": frame},
            )
        for statement in STREAMS:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(run_alone, (path, statement.replace("filled.", f"{folder}/filled.")))
            rows.append([f"`{statement}`", f"{seconds:.0f}", f"{peak:.1f}"])
    print_table([f"Statement on {n_copies * len(frame):,} x 32", "Seconds", "Peak memory, GB"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["lace", "forms", "streams"]:
        {"lace": beside_lace, "forms": forms, "streams": streams}[part]()
