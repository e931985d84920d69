"""Times every feature through every door, on a small table and a large one, and then starting up.

python benchmarks/doors.py [small] [large] [starting] [--seed N]

Another seed draws other tables.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from door_features import FAMILIES, N_MODELS, Fitted, crosscat_features, family_features, fitting_script, messy_table
from harness import SHARED, best_of, print_table
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import bayesloom

SHAPES = {"small": (400, 12), "large": (250_000, 24)}
HEADER = ["Feature, ms", "Bare work", "Python class", "db.execute", "%bql", "Slowest / bare", "Panel", "Its BQL"]
# Milliseconds below which a ratio says nothing that a user could notice.
INSTANT = 5
SHELL = "from IPython.core.interactiveshell import InteractiveShell; shell = InteractiveShell.instance()"
LOAD = "shell.run_cell('%load_ext bayesloom')"
OPEN = "import bayesloom; db = bayesloom.connect('diabetes.bdb')"
# What is run before the clock starts, and after.
STARTS = {
    "`import bayesloom`": ("", "import bayesloom"),
    "`%load_ext bayesloom`": (SHELL, LOAD),
    "The same, and an empty cell straight after, which waits for the imports": (
        SHELL,
        f"{LOAD}; shell.run_cell('pass')",
    ),
    "Import, and open a file of 64 diabetes models": ("", OPEN),
    "The same, and all dependences": (
        "",
        f"{OPEN}; db.execute('ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p')",
    ),
}


def milliseconds(call):
    """The best of as many calls as fit in about half a second, after one that warms the caches."""
    if call is None:
        return None
    with capture_output():
        first = best_of(call, 1)
        return 1000 * best_of(call, min(max(int(0.5 / first), 1), 20))


def shown(value):
    return "" if value is None else f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def time_panel(feature, db):
    """Milliseconds to open the feature's panel in a new workbench, and for the BQL that it then shows, run alone."""
    seconds = []
    for _ in range(3):
        bench, started = bayesloom.explore("p"), time.perf_counter()
        feature.click(panel := bench[feature.panel])
        seconds.append(time.perf_counter() - started)
        error, bql = panel.error, panel.bql
        bench.close()
        if error:
            sys.exit(f"{feature.panel}: {error}")
    return 1000 * min(seconds), milliseconds(lambda: db.execute(bql))


def timed_row(feature, shell, db):
    bare = milliseconds(feature.bare)
    doors = [
        milliseconds(feature.method),
        milliseconds(lambda: db.execute(feature.bql, shell.user_ns)),
        milliseconds(lambda: shell.run_cell_magic("bql", "", feature.bql)),
    ]
    slowest = max(door for door in doors if door is not None)
    gap = f"{slowest / bare:.1f}" if slowest >= INSTANT else ""
    panel = time_panel(feature, db) if feature.panel else (None, None)
    return feature.title, *map(shown, (bare, *doors)), gap, *map(shown, panel)


def time_features(size, seed):
    frame = messy_table(*SHAPES[size], seed)
    shell = InteractiveShell.instance()
    shell.extension_manager.load_extension("bayesloom")
    shell.run_line_magic("config", "BQLMagics.heatmaps = False")
    shell.run_line_magic("bayesdb", ":memory:")
    shell.user_ns["frame"], db = frame, shell.run_line_magic("get_bdb", "")
    db.execute(fitting_script("p", "frame"), shell.user_ns)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        rows = [timed_row(feature, shell, db) for feature in crosscat_features(Fitted(frame, path, db))]
    for family in FAMILIES:
        rows += [timed_row(feature, shell, db) for feature in family_features(family, frame, db)]
    print(f"{frame.shape[0]:,} rows by {frame.shape[1]} columns, with {N_MODELS} CrossCat models:\n")
    print_table(HEADER, rows)


def time_starts():
    """Each in a new process, with Python's bytecode cached as it is after an install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        with bayesloom.connect(Path(folder) / "diabetes.bdb") as db:
            db.execute(f"CREATE TABLE stays FROM '{SHARED / 'data/diabetes.csv.gz'}'")
            db.execute(fitting_script("p", "stays", 64))
        for title, (before, timed) in STARTS.items():
            clock = "time.perf_counter()"
            script = f"import time\n{before}\nstarted = {clock}\n{timed}\nprint({clock} - started)"
            command = [sys.executable, "-c", script]
            seconds = [float(subprocess.check_output(command, cwd=folder, env=environment)) for _ in range(3)]
            rows.append((title, f"{min(seconds):.2f}"))
    print_table(["In a new process", "Seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SHAPES, "starting"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts:
        time_starts() if part == "starting" else time_features(part, arguments.seed)
