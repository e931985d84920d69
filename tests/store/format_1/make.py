"""Make the format 1 fixture: `python tests/store/format_1/make.py`.

Once a release has written format 1, this must never be run again: the point of the fixture is its age.
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesloom

HERE = Path(__file__).parent
FAMILIES = {
    "mixture": "(2)",
    "kmeans": "(2)",
    "naive_bayes": "(kind)",
    "bayes_classifier": "(kind)",
    "bayes_net": "",
    "markov_chain": "(kind)",
    "hmm": "(2)",
}
BUILD = """
CREATE TABLE t FROM frame;
DELETE FROM t WHERE rowid = 3;
CREATE POPULATION p FOR t (
    size MAGNITUDE; share NUMERICALRANGED(0, 1); hour CYCLIC(24); code UNBOUNDED_NOMINAL;
    GUESS (*); INFORMATIVE BLANKS IN extra
);
CREATE GENERATOR g FOR p;
CREATE GENERATOR sampled FOR p (SUBSAMPLE 30; SET CATEGORY MODEL FOR visits TO normal);
INITIALIZE 3 MODELS FOR g;
INITIALIZE 1 MODEL FOR sampled;
ALTER GENERATOR g ENSURE (x, hour) INDEPENDENT;
DROP MODEL 1 FROM g;
ANALYZE g FOR 3 ITERATIONS;
ANALYZE sampled;
INSERT INTO t (x, kind) VALUES (1.5, 'added');
CREATE POPULATION q FOR t (
    x, y NUMERICAL; kind NOMINAL; IGNORE size, share, hour, code, extra, visits, level, day, flag
);
"""
# None of these draws random numbers.
QUERIES = [
    "SELECT rowid, COLUMNS(* EXCLUDE (label))::VARCHAR FROM t",
    "SELECT * FROM bayesdb_variable",
    "SELECT * FROM bayesdb_generator_model",
    "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p MODELED BY g",
    "ESTIMATE SIMILARITY TO (rowid = 1) IN THE CONTEXT OF x FROM p MODELED BY g",
    "ESTIMATE LOG PREDICTIVE PROBABILITY OF * FROM p",
    "INFER EXPLICIT PREDICT kind CONFIDENCE sure, PREDICT level CONFIDENCE surer FROM p",
    *(f"ESTIMATE LOG PREDICTIVE PROBABILITY OF kind GIVEN (x) FROM q MODELED BY {family}" for family in FAMILIES),
]


def table(n_rows=40):
    rng, group = np.random.default_rng(0), np.arange(n_rows) % 2
    columns = {
        "x": 5 * group + rng.normal(size=n_rows),
        "y": -3 * group + rng.normal(size=n_rows),
        "kind": pd.Categorical.from_codes(group, ["a", "b", "unused"]),
        "size": rng.lognormal(group, 0.5),
        "share": rng.beta(1 + group, 2),
        "hour": rng.integers(20, 28, n_rows) % 24,
        "code": rng.integers(100, 110, n_rows),
        "extra": np.where(group, rng.normal(size=n_rows), np.nan),
        "visits": pd.array(rng.poisson(1 + 3 * group), dtype="Int64"),
        "level": pd.Categorical.from_codes(group + rng.integers(0, 2, n_rows), ["low", "mid", "high"], ordered=True),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), unit="D"),
        "flag": rng.random(n_rows) < 0.5,
    }
    return pd.DataFrame(columns).set_axis(pd.Index([f"r{row}" for row in range(n_rows)], name="label"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with bayesloom.connect(Path(folder, "database.bdb")) as db:
            db.execute(BUILD, {"frame": table()})
            for family, arguments in FAMILIES.items():
                db.execute(f"CREATE GENERATOR {family} FOR q USING {family}{arguments}")
                db.execute(f"INITIALIZE 1 MODEL FOR {family}; ANALYZE {family}")
            answers = {
                query: json.loads(db.execute(query).to_json(orient="values", double_precision=12)) for query in QUERIES
            }
        (HERE / "database.bdb.gz").write_bytes(gzip.compress(Path(folder, "database.bdb").read_bytes(), mtime=0))
    lines = [f"{json.dumps(query)}: {json.dumps(rows)}" for query, rows in answers.items()]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
