import pytest
from store_support import MODELLED, Session, two_groups

import bayesloom

QUERIES = ["SELECT rowid, * FROM t", "ESTIMATE PREDICTIVE PROBABILITY OF x FROM p", "FROM v", "FROM own.child"]


@pytest.mark.parametrize(("source", "kind"), [(None, ""), (None, "TEMP"), ("a.bdb", "")])
def test_a_saved_copy_holds_everything(tmp_path, source, kind):
    with Session(source and tmp_path / source) as db:
        db(f"CREATE {kind} TABLE t FROM frame; DELETE FROM t WHERE rowid = 60", {"frame": two_groups()})
        db("CREATE MACRO twice(a) AS 2 * a; CREATE VIEW v AS SELECT twice(x) FROM t; CREATE SCHEMA own")
        db("CREATE TABLE own.parent (a INTEGER PRIMARY KEY); INSERT INTO own.parent VALUES (1)")
        db("CREATE TABLE own.child (a INTEGER REFERENCES own.parent (a)); INSERT INTO own.child VALUES (1)")
        db.connection.start(f"{MODELLED}; ANALYZE m FOR 30 ITERATIONS")
        db(f".save '{tmp_path / 'copy.bdb'}'")
        with Session(tmp_path / "copy.bdb") as copy:
            assert copy.iterations() == [30, 30]
            assert all(copy(query).equals(db(query)) for query in QUERIES)
            assert copy.value("INSERT INTO t (x) VALUES (1); SELECT max(rowid) FROM t") == 61
            copy.refuses("INSERT INTO own.child VALUES (2)", "foreign key")


def test_saving_overwrites_nothing_and_leaves_nothing_half_done(tmp_path):
    (taken := tmp_path / "notes.txt").write_text("mine")
    with Session() as db:
        for path, message in [(taken, "never overwritten"), (tmp_path / "a" / "b", "no folder"), ("", "Name a file")]:
            with pytest.raises(bayesloom.Error, match=message):
                db.connection.save(path)
        db.refuses(f"BEGIN; .save '{tmp_path / 'a.bdb'}'", "COMMIT")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
