"""A damaged file is never written to, and a copy of it says what is in doubt."""

import duckdb
import pytest
from store_support import MODELLED, Session, two_groups

import bayesloom

PAGE = 4096
FIRST_BLOCK, BLOCK = 3 * PAGE, 64 * PAGE


@pytest.fixture
def path(tmp_path):
    with Session(tmp_path / "a.bdb") as db:
        db.connection.import_frame("t", two_groups())
        db(f"{MODELLED}; ANALYZE m; CREATE TABLE constant AS SELECT 123456789 AS n")
        db("CREATE TABLE big AS SELECT hash(range) AS h, md5(range::TEXT) AS word FROM range(100_000)")
    return tmp_path / "a.bdb"


def log_of(path):
    return path.with_suffix(".bdb.wal")


def kill_after(path, text):
    """Leave the file as a kill would, with these statements only in its log."""
    with Session(path) as db:
        db(text)
        stored, log = path.read_bytes(), log_of(path).read_bytes()
    path.write_bytes(stored)
    log_of(path).write_bytes(log)


def block_of(path, column):
    with duckdb.connect(path, read_only=True) as connection:
        query = "SELECT block_id FROM pragma_storage_info('bayesloom_rows.big') WHERE column_name = ? AND block_id >= 0"
        return FIRST_BLOCK + BLOCK * connection.execute(query, [column]).fetchone()[0]


def overwrite(path, offset, replacement):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def recovered(path, says):
    """The file is refused, and its copy opened. Neither changes a byte of it."""
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(bayesloom.Error, match=r"damaged(.|\n)*bayesloom\.recover"):
        bayesloom.connect(path)
    with pytest.warns(bayesloom.BayesloomWarning, match=says):
        copy = bayesloom.recover(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir() if file != copy} == before
    return Session(copy)


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_flipped_bit_in_a_column_that_does_not_vary(path, was_killed):
    if was_killed:
        kill_after(path, "DELETE FROM t WHERE rowid > 7")
    # DuckDB's metadata spells a number in groups of seven bits.
    spellings = (bytes(n >> 7 * k & 127 | 128 * (k < 3) for k in range(4)) for n in (123456789, 123391253))
    path.write_bytes(path.read_bytes().replace(*spellings))
    with recovered(path, "cannot vouch for.*table 'constant'") as db:
        assert db.value("SELECT count(*) FROM t") == (7 if was_killed else 60)


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_flipped_bit_among_the_values_puts_only_their_column_in_doubt(path, was_killed):
    with Session(path) as db:
        words, hashes, density = db("SELECT word FROM big"), db("SELECT h FROM big"), db("ESTIMATE x FROM p")
    if was_killed:
        kill_after(path, "CREATE VIEW v AS SELECT 1")
    flip(path, block_of(path, "h") + 5000)
    with recovered(path, r"cannot vouch for: table 'big' \(h\)\.$") as db:
        assert db("SELECT word FROM big").equals(words)
        assert (db("SELECT h FROM big") != hashes).h.sum() == 1
        assert db("ESTIMATE x FROM p").equals(density)
        assert db.iterations() == [1, 1]


def test_a_column_that_cannot_be_read_does_not_cost_the_others(path):
    overwrite(path, block_of(path, "word"), b"\xff" * BLOCK)
    with recovered(path, r"could not be read: table 'big' \(word\)") as db:
        assert db("SELECT count(word), count(*) FILTER (h = hash(rowid - 1)) FROM big").values.tolist() == [
            [0, 100_000]
        ]
        assert len(db("SIMULATE x FROM p LIMIT 2")) == 2


def test_a_text_that_is_no_longer_text_is_blanked_alone(path):
    with Session(path) as db:
        db("SET force_compression = 'uncompressed'; CREATE TABLE u AS SELECT 'name ' || range AS name FROM range(50)")
    path.write_bytes(path.read_bytes().replace(b"name 33", b"\xeeame 33"))
    with recovered(path, r"could not be read: table 'u' \(name\)") as db:
        assert db.column("SELECT rowid - 1 FROM u WHERE name IS DISTINCT FROM 'name ' || (rowid - 1)") == [33]


def test_a_file_that_was_cut_short(path):
    with Session(path) as db:
        db("CREATE TABLE last AS SELECT hash(range) AS h FROM range(500_000)")
    path.write_bytes(path.read_bytes()[: -3 * BLOCK - 100])
    with recovered(path, "table 'last'") as db:
        assert db.value("SELECT count(*) FROM big") == 100_000


def test_a_damaged_log_is_left_out_and_named(path):
    kill_after(path, "INSERT INTO constant VALUES (555666777); DELETE FROM t")
    flip(log_of(path), log_of(path).read_bytes().index((555666777).to_bytes(4, "little")))
    with recovered(path, "Lost: the latest changes") as db:
        assert db.column("FROM constant") == [123456789]


@pytest.mark.parametrize("cut", [1, -1])
def test_a_kill_in_the_middle_of_a_write_loses_nothing(path, cut):
    with Session(path) as db:
        db("CREATE TABLE u AS SELECT 1 AS n; DELETE FROM t WHERE rowid > 7")
        before, log = path.read_bytes(), log_of(path).read_bytes()
        db("CHECKPOINT")
        after, blocks = path.read_bytes(), db.column("SELECT block_id FROM pragma_metadata_info()")
    torn = bytearray(before)
    for start in (FIRST_BLOCK + BLOCK * block for block in blocks):
        pages = [slice(page, page + PAGE) for page in range(start, start + BLOCK, PAGE)]
        for page in [page for page in pages if before[page] != after[page]][:cut]:
            torn[page] = after[page]
    path.write_bytes(torn)
    log_of(path).write_bytes(log)
    with recovered(path, "describes every table") as db:
        assert db.value("SELECT count(*) FROM t") == 7
        assert db.value("SELECT n FROM u") == 1
        assert db.iterations() == [1, 1]


def test_damage_to_a_block_that_is_not_in_use_does_no_harm(path):
    start = block_of(path, "h")
    with Session(path) as db:
        db("CREATE TABLE last AS SELECT hash(range) FROM range(100_000); DROP TABLE big")
    flip(path, start + 5000)
    with Session(path) as db:
        assert db.value("SELECT count(*) FROM last") == 100_000


def test_damage_that_comes_while_a_file_is_open_ends_all_writing(path):
    start = block_of(path, "h")
    with Session(path) as db:
        db("DELETE FROM t")
        flip(path, start + 5000)
        before = path.read_bytes()
        with pytest.raises(bayesloom.Error, match=r"bayesloom\.recover"):
            db("SELECT sum(h) FROM big")
        with pytest.raises(bayesloom.Error, match="closed"):
            db("CREATE TABLE u AS SELECT 1")
    assert path.read_bytes() == before


def test_recovery_overwrites_nothing_and_knows_its_limits(path):
    with pytest.raises(bayesloom.Error, match="never overwritten"):
        bayesloom.recover(path, path)
    with pytest.warns(bayesloom.BayesloomWarning, match="No table is damaged"):
        bayesloom.recover(path, path.with_name("b.bdb"))
    overwrite(path, PAGE, bytes(path.stat().st_size - PAGE))
    with pytest.raises(bayesloom.Error, match="Nothing can be recovered"):
        bayesloom.recover(path)
    assert sorted(file.name for file in path.parent.iterdir()) == ["a.bdb", "b.bdb"]
