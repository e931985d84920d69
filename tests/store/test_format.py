"""A file of format 1 opens for ever, with the answers that it gave when it was made."""

import gzip
import json
from pathlib import Path

import pytest
from store_support import Session

FIXTURE = Path(__file__).parent / "format_1"
ANSWERS = json.loads((FIXTURE / "answers.json").read_text())


@pytest.fixture
def db(tmp_path):
    (tmp_path / "a.bdb").write_bytes(gzip.decompress((FIXTURE / "database.bdb.gz").read_bytes()))
    with Session(tmp_path / "a.bdb") as session:
        yield session


def test_the_answers_are_the_same(db):
    for query, expected in ANSWERS.items():
        rows = json.loads(db(query).to_json(orient="values", double_precision=12))
        # The kernels add float32 terms in an order that depends on the processor.
        near = [[pytest.approx(x, rel=1e-4, abs=1e-4) if isinstance(x, float) else x for x in row] for row in expected]
        assert rows == near, query


def test_work_goes_on_from_it(db):
    db("INSERT INTO t (x) VALUES (0); ANALYZE g; ANALYZE mixture")
    assert db.value("SELECT max(rowid) FROM t") == 42
    assert db.value("ESTIMATE DEPENDENCE PROBABILITY OF x WITH hour BY p MODELED BY g") == 0
    restored = db("SELECT * FROM t WHERE rowid <= 40")
    assert (restored.index.name, list(restored.kind.cat.categories)) == ("label", ["a", "b", "unused"])


def test_the_next_analysis_refines_it_and_nothing_is_lost(db):
    iterations = db("SELECT * FROM bayesdb_generator_model")
    assert db.value("SELECT version FROM bayesloom_catalog.format") == 3
    db("INSERT INTO t SELECT * FROM t; INSERT INTO t SELECT * FROM t; ANALYZE g")
    assert db.value("SELECT effort FROM bayesloom_catalog.refinements") == 1
    added = db("SELECT * FROM bayesdb_generator_model").iterations - iterations.iterations
    assert added.tolist() == [1, 1] + [0] * 8
    assert db.value("ESTIMATE MUTUAL INFORMATION OF x WITH hour BY p MODELED BY g") == 0
