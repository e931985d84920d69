"""Listing, adding and dropping rules in a database, and their following its table."""

import gzip
from pathlib import Path

import pytest
from ruled_tables import RULES, ruled_table

import bayesloom as bl
from bayesloom.widgets.panels.data import DataPanel

TABLE = ruled_table(300)
MODELS = "CREATE GENERATOR g FOR p USING crosscat(refine = false); INITIALIZE 2 MODELS FOR g"


@pytest.fixture
def db(tmp_path):
    with bl.connect(tmp_path / "a.bdb") as db:
        db.import_frame("t", TABLE)
        db.execute("CREATE POPULATION p FOR t")
        yield db


def listed(db):
    return db.execute("LIST RULES OF p").rule.tolist()


def test_each_rule_can_be_written_as_it_is_listed(db):
    db.execute("ALTER POPULATION p DROP RULES")
    assert listed(db) == []
    for rule in RULES:
        db.execute(f"ALTER POPULATION p ADD RULE ({rule})")
    rules = db.execute("LIST RULES OF p")
    assert (rules.rule.tolist(), rules.exceptions.sum(), set(rules.source)) == (list(RULES), 0, {"added"})
    db.execute("ALTER POPULATION p FIND RULES")
    assert set(db.execute("LIST RULES OF p").source) == {"found"}


def test_choices_outlast_edits_renaming_and_reopening(db, tmp_path):
    db.execute("ALTER POPULATION p DROP RULE (net = gross - tax), ADD RULE ?", ["gross > stay"])
    db.execute("ALTER TABLE t RENAME COLUMN gross TO before; DELETE FROM t WHERE rowid = 1")
    db.close()
    with bl.connect(tmp_path / "a.bdb") as reopened:
        assert listed(reopened)[0] == "before > stay"
        assert "before = tax + net" not in listed(reopened)
        reopened.execute("ALTER POPULATION p DROP VARIABLE stay")
        assert "before > stay" not in listed(reopened)


def test_rules_and_answers_follow_edits(db):
    db.execute(f"{MODELS}; UPDATE t SET net = net + 1 WHERE rowid = 5")
    assert db.execute("LIST EXCEPTIONS OF p").row.tolist() == [5]
    query = "SIMULATE net FROM p GIVEN gross = 1000, tax = 250 LIMIT 20"
    assert set(db.execute(query).net) == {750}
    db.execute("UPDATE t SET net = gross - 2 * tax")
    assert set(db.execute(query).net) == {500}
    db.execute("BEGIN; ALTER POPULATION p DROP RULES")
    assert db.execute(query).net.nunique() > 1
    db.execute("ROLLBACK")
    assert set(db.execute(query).net) == {500}


@pytest.mark.parametrize("refine", ["true", "false"])
def test_ensured_independence_comes_before_a_rule(db, refine):
    db.execute(MODELS.replace("false", refine))
    db.execute("ALTER GENERATOR g ENSURE VARIABLES (city, country) INDEPENDENT; ANALYZE g")
    chances = [db.execute(f"ESTIMATE PROBABILITY OF (country = 'k0') GIVEN (city = '{c}') BY p") for c in ("c0", "c9")]
    assert chances[0].iloc[0, 0] == pytest.approx(chances[1].iloc[0, 0], abs=1e-4)
    drawn = db.execute("SIMULATE low, high FROM p LIMIT 500")
    assert (drawn.high >= drawn.low).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ADD RULE (net = gros - tax)", "Did you mean 'gross'"),
        ("ADD RULE (net = gross + tax)", "100% of the rows"),
        ("ADD RULE (net = gross * tax + low)", "mixes the two"),
        ("ADD RULE (net = gross / 0)", "zero or infinite"),
        ("ADD RULE (net = 3)", "two or more variables"),
        ("ADD RULE (net <= net)", "names each once"),
        ("ADD RULE (admit <= stay)", "compares a moment with a number"),
        ("ADD RULE (city <= net)", "holds none"),
        ("ADD RULE (city fixes net)", "about labels"),
        ("ADD RULE (sex = 'x' excludes ward = 'a')", "has no label 'x'"),
        ("ADD RULE (spouse is blank where net <= 'a')", "is a number"),
        ("ADD RULE (net is high)", "Cannot read"),
        ("ADD RULE ''", "Cannot read"),
        ("DROP RULE (stay >= low)", "There is no rule"),
    ],
)
def test_a_bad_rule_is_explained_and_changes_nothing(db, change, message):
    before = listed(db)
    with pytest.raises(bl.Error, match=message):
        db.execute(f"ALTER POPULATION p DROP RULE (city fixes country), {change}")
    assert listed(db) == before


def test_a_format_1_file_has_no_rules_until_it_is_analyzed(tmp_path):
    stored = Path(__file__).parents[1] / "store/format_1/database.bdb.gz"
    (tmp_path / "old.bdb").write_bytes(gzip.decompress(stored.read_bytes()))
    with bl.connect(tmp_path / "old.bdb") as db:
        db.execute("ALTER TABLE t ADD COLUMN twice DOUBLE; UPDATE t SET twice = 2 * x")
        db.execute("ALTER POPULATION p ADD VARIABLE twice")
        assert listed(db) == []
        db.execute("ANALYZE sampled")
        assert "twice = 2 * x" in listed(db)


def test_the_data_panel_lists_adds_and_drops_them(db):
    db.execute("UPDATE t SET net = 0 WHERE rowid = 5")
    panel = DataPanel("p", db)
    panel.update()
    rules, exceptions = panel.views[2:]
    panel.show_rule(rules.frame.rule.tolist().index("gross = tax + net"))
    assert exceptions.frame.row.tolist() == [5]
    panel.drop_rule(panel.rule.value)
    panel.add_rule("gross > stay")
    assert rules.frame.rule.tolist() == listed(db)
    assert {"gross > stay", "gross = tax + net"} & set(listed(db)) == {"gross > stay"}
    panel.add_rule("nonsense")
    assert "no variable named 'nonsense'" in panel.error
    panel.close()
