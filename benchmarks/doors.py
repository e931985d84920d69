"""Times every feature through every door, on a small table and a large one, and then starting up.

python benchmarks/doors.py [small] [large] [starting] [--seed N]

Another seed draws other tables. Times are CPU time, summed over threads.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import public_data
from door_features import (
    FAMILIES,
    N_MODELS,
    crosscat_features,
    family_features,
    fitting_script,
    messy_table,
    one_off_features,
)
from harness import cpu_seconds, print_table
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import bayesloom

SHAPES = {"small": (400, 12), "large": (100_000, 16)}
WARM_UP_SHAPE = (200, 8)
ONE_OFF_HEADER = ["Feature, CPU ms", "Python class", "db.execute", "Panel", "Slowest / fastest"]
QUERY_HEADER = [
    "Query, CPU ms",
    "Bare work",
    "Python class",
    "db.execute",
    "%bql",
    "Slowest / bare",
    "Panel",
    "Its BQL",
]
# Milliseconds below which a ratio says nothing that a user could notice.
INSTANT = 5
SHELL = "from IPython.core.interactiveshell import InteractiveShell; shell = InteractiveShell.instance()"
LOAD = "shell.run_cell('%load_ext bayesloom')"
OPEN = "import bayesloom; db = bayesloom.connect('diabetes.bdb')"
# What is run before the clock starts, and after.
STARTS = {
    "`import bayesloom`": ("", "import bayesloom"),
    "`%load_ext bayesloom`": (SHELL, LOAD),
    f"Import, and open a file of {N_MODELS} models of the hospital stays": ("", OPEN),
    "The same, and all dependences": (
        "",
        f"{OPEN}; db.execute('ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p')",
    ),
}


def time_once(call):
    with capture_output():
        return 1000 * cpu_seconds(call)[1]


def time_repeatedly(call):
    """The least milliseconds of as many calls as fit in about a quarter of a second. A slow call is made once."""
    times = [time_once(call)]
    while sum(times) < 250 and len(times) <= 20:
        times.append(time_once(call))
    return min(times)


def format_milliseconds(value):
    return "" if value is None else f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def use_panel(feature, bench):
    feature.click(panel := bench[feature.panel])
    if panel.error:
        sys.exit(f"{feature.panel}: {panel.error}")
    return panel


def time_one_offs(frame, model, db):
    """Fit `model` and `db`. Each door has its own copy of the table, so that none gains from another's work."""
    db.import_frame("frame", frame)
    with bayesloom.connect() as clicked:
        clicked.import_frame("frame", frame)
        bench = bayesloom.explore("frame", clicked)
        for feature in one_off_features(frame, model):
            times = (
                feature.method and time_once(feature.method),
                time_once(partial(db.execute, feature.bql)),
                feature.panel and time_once(partial(use_panel, feature, bench)),
            )
            measured = [each for each in times if each is not None]
            yield feature.title, *map(format_milliseconds, times), f"{max(measured) / min(measured):.1f}"
        bench.close()


def time_panel(feature, db):
    """Milliseconds to open the feature's panel in a new workbench, and for the BQL that it then shows, run alone."""
    times = []
    for _ in range(2):
        bench = bayesloom.explore("p")
        times.append(time_once(partial(use_panel, feature, bench)))
        bql = bench[feature.panel].bql
        bench.close()
    return min(times), time_repeatedly(lambda: db.execute(bql))


def time_query(feature, shell, db):
    bare = time_repeatedly(feature.bare)
    doors = [
        feature.method and time_repeatedly(feature.method),
        time_repeatedly(lambda: db.execute(feature.bql, shell.user_ns)),
        time_repeatedly(lambda: shell.run_cell_magic("bql", "", feature.bql)),
    ]
    slowest = max(door for door in doors if door is not None)
    gap = f"{slowest / bare:.1f}" if slowest >= INSTANT else ""
    panel = time_panel(feature, db) if feature.panel else (None, None)
    return feature.title, *map(format_milliseconds, (bare, *doors)), gap, *map(format_milliseconds, panel)


def time_queries(frame, model, shell, db):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        for feature in crosscat_features(frame, model, path):
            yield time_query(feature, shell, db)
    for family in FAMILIES:
        for feature in family_features(family, frame, db):
            yield time_query(feature, shell, db)


def time_features(frame):
    """The rows of the two tables of results, each timed as it is read. The one-offs must be read first."""
    shell = InteractiveShell.instance()
    with capture_output():
        shell.extension_manager.load_extension("bayesloom")
        shell.run_line_magic("config", "BQLMagics.heatmaps = False")
        shell.run_line_magic("bayesdb", ":memory:")
    model, db = bayesloom.CrossCat(N_MODELS, random_state=0), shell.run_line_magic("get_bdb", "")
    return time_one_offs(frame, model, db), time_queries(frame, model, shell, db)


def print_features(size, seed):
    frame = messy_table(*SHAPES[size], seed)
    one_offs, queries = time_features(frame)
    print(f"{frame.shape[0]:,} rows by {frame.shape[1]} columns, with {N_MODELS} CrossCat models:\n")
    print_table(ONE_OFF_HEADER, one_offs)
    print_table(QUERY_HEADER, queries)


def load_kernels():
    """A call that is timed once must not be the one that compiles or imports."""
    for rows in time_features(messy_table(*WARM_UP_SHAPE, seed=0)):
        list(rows)


def time_starts():
    """Each in a new process, with Python's bytecode cached as it is after an install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        with bayesloom.connect(Path(folder) / "diabetes.bdb") as db:
            db.execute(f"CREATE TABLE stays FROM '{public_data.hospital_file()}'")
            db.execute(fitting_script("p", "stays", limit="FOR 3 SECONDS"))
        for title, (before, timed) in STARTS.items():
            clock = "time.process_time()"
            script = f"import time\n{before}\nstarted = {clock}\n{timed}\nprint({clock} - started)"
            command = [sys.executable, "-c", script]
            seconds = [float(subprocess.check_output(command, cwd=folder, env=environment)) for _ in range(3)]
            rows.append((title, f"{min(seconds):.2f}"))
    print_table(["In a new process", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SHAPES, "starting"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if SHAPES.keys() & arguments.parts:
        load_kernels()
    for part in arguments.parts:
        time_starts() if part == "starting" else print_features(part, arguments.seed)
