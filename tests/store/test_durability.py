"""No work is lost: not to a kill, a full disk, a second notebook or another thread."""

import io
import os
import random
import re
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from store_support import MODELLED, Session, two_groups

import bayesloom

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and resource limits")


@pytest.fixture
def path(tmp_path):
    with Session(tmp_path / "a.bdb") as db:
        db.connection.import_frame("t", two_groups())
        db(f"{MODELLED}; ANALYZE m")
    return tmp_path / "a.bdb"


def python(script, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=150, **options)


# Each victim is forked from one warm parent, since thirty cold starts would take minutes. It writes a
# line to its log after each step is saved.
VICTIMS = """
    import os, random, shutil, signal, sys, time
    import bayesloom
    from store_support import MODELLED
    folder, draws = sys.argv[1], random.Random(0)
    with bayesloom.connect() as warm:
        warm.execute(f"CREATE TABLE t FROM '{folder}/big.csv'; DELETE FROM t WHERE rowid > 50; {MODELLED}")
        warm.execute("ANALYZE m FOR 3 ITERATIONS; ANALYZE m")

    def work(number, log):
        db = bayesloom.connect(f"{folder}/{number}.bdb")
        if number % 2:
            db.start("ANALYZE m FOR 1 HOUR CHECKPOINT 1 ITERATION")
        for step in range(10**6):
            db.execute(f"CREATE TABLE u{step} FROM '{folder}/big.csv'" + "; CHECKPOINT" * (step % 2 and not number % 2))
            done = db.execute("SELECT min(iterations) FROM bayesdb_generator_model").iloc[0, 0] if number else 0
            os.write(log, f"{step + 1} {done}\\n".encode())

    for number in range(32):
        if number:
            shutil.copy(f"{folder}/a.bdb", f"{folder}/{number}.bdb")
        log = os.open(f"{folder}/{number}.log", os.O_WRONLY | os.O_CREAT)
        os.write(log, b"0 0\\n")
        if not (victim := os.fork()):
            work(number, log)
        while number % 4 and os.fstat(log).st_size <= 4 and not os.waitpid(victim, os.WNOHANG)[0]:
            time.sleep(0.002)
        time.sleep(draws.uniform(0, 0.15))
        os.kill(victim, signal.SIGKILL)
        assert os.waitpid(victim, 0)[1] == signal.SIGKILL
"""


def after_a_kill(path):
    """Now and then a kill cuts short a write of metadata. That file is refused, and its copy must hold everything."""
    try:
        return Session(path)
    except bayesloom.Error:
        with pytest.warns(bayesloom.BayesloomWarning, match="describes every table"):
            return Session(bayesloom.recover(path))


@posix_only
def test_a_kill_at_any_moment_leaves_all_that_was_saved(path):
    two_groups(5000).to_csv(path.parent / "big.csv", index=False)
    finished = python(VICTIMS, path.parent, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert finished.returncode == 0, finished.stderr
    most_iterations = 0
    for number in range(32):
        n_tables, n_iterations = map(int, (path.parent / f"{number}.log").read_text().splitlines()[-1].split())
        with after_a_kill(path.parent / f"{number}.bdb") as db:
            names = [name for name in db.workspace.tables.names() if name != "t"]
            assert len(names) in (n_tables, n_tables + 1)
            assert [db.value(f"SELECT count(*) FROM {name}") for name in names] == [5000] * len(names)
            if number:
                before = db.iterations()
                assert min(before) >= max(n_iterations, 1)
                db("ANALYZE m FOR 1 ITERATION")
                assert db.iterations() == [count + 1 for count in before]
                most_iterations = max(most_iterations, *before)
    assert most_iterations > 1


@posix_only
@pytest.mark.parametrize("n_rows", [30_000, 1_000_000])
def test_a_full_disk_gives_an_error_and_the_earlier_state(path, n_rows):
    script = """
        import resource, sys, pytest, bayesloom
        db = bayesloom.connect(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
        big = f"CREATE TABLE big AS SELECT random() AS r FROM range({sys.argv[2]})"
        for text in (big, f"BEGIN; DELETE FROM t; {big}; COMMIT"):
            with pytest.raises(bayesloom.Error, match="disk"):
                db.execute(text)
        db.execute("ROLLBACK")
        assert db.execute("SELECT count(*) FROM t").iloc[0, 0] == 60
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        db.execute("INSERT INTO t (x) VALUES (1)")
    """
    finished = python(script, path, n_rows)
    assert finished.returncode == 0, finished.stderr
    with Session(path) as db:
        assert db.workspace.tables.names() == ["t"]
        assert db.value("SELECT count(*) FROM t") == 61


def test_a_failed_save_fails_the_analysis_once_and_keeps_the_models(path, monkeypatch):
    def full(*arguments):
        raise bayesloom.Error("Could not save")

    with Session(path) as db:
        with monkeypatch.context() as patch:
            patch.setattr(db.workspace.database, "_commit", full)
            db.connection.start("ANALYZE m").join()
        db.refuses("SIMULATE x FROM p LIMIT 1", "Could not save")
        assert len(db("SIMULATE x FROM p LIMIT 1")) == 1
        assert db.iterations() == [1, 1]


def test_a_second_notebook_is_told_so(path):
    with Session(path):
        with pytest.raises(bayesloom.Error, match="already open"):
            bayesloom.connect(path)
        assert (
            "open in another notebook" in python("import bayesloom, sys; bayesloom.connect(sys.argv[1])", path).stderr
        )
    bayesloom.connect(path)
    bayesloom.connect(path).close()


@posix_only
@pytest.mark.parametrize("opener", ["bayesloom", "duckdb"])
def test_copying_an_open_file_does_not_let_another_process_in(path, opener):
    script = f"import sys, {opener}; {opener}.connect(sys.argv[1]).execute('CREATE TABLE u AS SELECT 1')"
    with Session(path):
        shutil.copy(path, path.with_name("backup.bdb"))
        assert re.search("open in another notebook|Could not set lock", python(script, path).stderr)
    assert python(script, path).returncode == 0


@posix_only
def test_a_second_name_for_an_open_file_does_not_open_it_twice(path):
    os.link(path, alias := path.with_name("alias.bdb"))
    with Session(path), pytest.raises(bayesloom.Error, match="open in another"):
        bayesloom.connect(alias)


@posix_only
def test_a_forked_worker_does_not_keep_a_closed_file_locked(path):
    script = """
        import bayesloom, multiprocessing, sys
        db = bayesloom.connect(sys.argv[1])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(int)
            db.close()
            bayesloom.connect(sys.argv[1]).close()
    """
    assert python(script, path).returncode == 0


def edit(path, sql, *parameters):
    with duckdb.connect(path) as connection:
        connection.execute(sql, parameters)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("a,b\n1,2\n"), "not a bayesloom database"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(4000)), "not a bayesloom database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "Cannot open"),
        (lambda path: edit(path, "DROP SCHEMA bayesloom_catalog CASCADE"), "not a bayesloom database"),
        (lambda path: edit(path, "UPDATE bayesloom_catalog.format SET version = 99"), "newer bayesloom"),
        (
            lambda path: edit(
                path, "DROP TABLE bayesloom_catalog.format; CREATE VIEW bayesloom_catalog.format AS SELECT error('ran')"
            ),
            "not a bayesloom database",
        ),
    ],
)
def test_a_file_that_is_not_ours_is_left_untouched(path, spoil, message):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(bayesloom.Error, match=message):
        bayesloom.connect(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_pickle_in_place_of_a_model_is_never_loaded(path):
    archive, sink = io.BytesIO(), pa.BufferOutputStream()
    np.savez(archive, header=np.array([{}], dtype=object))
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(archive.getvalue())
    edit(path, "UPDATE bayesloom_catalog.models SET arrays = ?", bytes(sink.getvalue()))
    with Session(path) as db:
        db.refuses("SIMULATE x FROM p LIMIT 1", "damaged")


def test_exiting_neither_waits_for_the_analysis_nor_loses_it(path):
    script = """
        import bayesloom, sys, time
        db = bayesloom.connect(sys.argv[1])
        job = db.start("ANALYZE m FOR 1 HOUR")
        while not job.progress.traces:
            time.sleep(0.01)
    """
    assert python(script, path).returncode == 0
    with Session(path) as db:
        assert max(db.iterations()) > 1


def test_the_file_alone_holds_an_import_or_an_analysis_as_soon_as_it_ends(path):
    with Session(path) as db:
        for number, text in enumerate(["ANALYZE m", "CREATE TABLE u FROM frame"]):
            db(text, {"frame": two_groups()})
            with Session(shutil.copy(path, path.with_name(f"{number}.bdb"))) as copy:
                assert copy.everything()[0] == db.everything()[0]
                assert copy.iterations() == [2, 2]


def test_exiting_leaves_nothing_in_the_log(path):
    script = """
        import bayesloom, ctypes, sys
        db = bayesloom.connect(sys.argv[1])
        db.execute("DELETE FROM t WHERE rowid > 7")
        # As in a notebook's kernel, something still holds the connection at the end.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(db))
    """
    assert python(script, path).stderr == ""
    with Session(shutil.copy(path, path.with_name("copy.bdb"))) as copy:
        assert copy.value("SELECT count(*) FROM t") == 7


def test_a_closed_connection_says_so(path):
    with Session(path) as db:
        job = db.connection.start("ANALYZE m FOR 1 HOUR")
    assert job.done
    db.connection.close()
    with pytest.raises(bayesloom.Error, match="closed"):
        db("SELECT 1")


def test_queries_edits_and_cancels_from_several_threads(path):
    statements = [
        "SIMULATE x, g FROM p LIMIT 3",
        "INFER * FROM p",
        "ESTIMATE SIMILARITY TO (rowid = 2) FROM p",
        "INSERT INTO t (x, g) VALUES (1, 'new' || (random() * 5)::INTEGER)",
        "UPDATE t SET y = y + 1 WHERE rowid = 3",
        "ALTER POPULATION p ADD VARIABLE spare",
        "ALTER POPULATION p DROP VARIABLE spare",
        "ALTER GENERATOR m ENSURE (x, y) DEPENDENT",
        "DROP MODEL 1 FROM m",
        "INITIALIZE 2 MODELS IF NOT EXISTS FOR m",
        "ANALYZE m FOR 20 ITERATIONS CHECKPOINT 1 ITERATION",
    ]
    inserted, is_over = [], threading.Event()

    def run(seed):
        for text in random.Random(seed).choices(statements, k=25):
            try:
                list(db.connection.run(text))
                inserted.extend([1] * text.startswith("INSERT"))
            except bayesloom.Error as error:
                # What another thread has just done may rightly refuse a statement.
                if not any(cause in str(error) for cause in ("spare", "no model 1", "fitted", "Run it again")):
                    raise

    def cancel():
        while not is_over.is_set():
            db.workspace.jobs.stop()
            time.sleep(0.05)

    with Session(path) as db, ThreadPoolExecutor(5) as pool:
        canceller = pool.submit(cancel)
        try:
            list(pool.map(run, range(4), timeout=150))
        finally:
            is_over.set()
        canceller.result()
    with Session(path) as db:
        assert db.column("SELECT rowid FROM t") == list(range(1, 61 + len(inserted)))
        assert np.isfinite(db.column("ESTIMATE LOG PREDICTIVE PROBABILITY OF x FROM p")).all()
