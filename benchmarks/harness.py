"""What the benchmarks share: the data folder, timing, peers' environments, and the table of results."""

import importlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Holds tasks.py, scorecard.py and data/, which are not part of this repository.
SHARED = Path(os.environ.get("BAYESLOOM_BENCHMARK_DATA", ROOT.parent / "shared"))


def shared(name: str) -> ModuleType:
    if not (SHARED / f"{name}.py").exists():
        sys.exit(f"No {name}.py in {SHARED}. Set BAYESLOOM_BENCHMARK_DATA to the folder that holds it.")
    sys.path.append(str(SHARED))
    return importlib.import_module(name)


def tasks() -> ModuleType:
    return shared("tasks")


def best_of(function: Callable[[], object], repeats: int = 5) -> float:
    """The least wall time of several calls, in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def peak_bytes() -> int:
    """The most memory that this process has had resident. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def run_peer(
    script: str, requirements: Sequence[str], request: Any, without_dependencies: Sequence[str] = (), **environment: str
) -> Any:
    """Run benchmarks/peers/<script>.py in an environment of its own, made on first use.

    The script reads `request` as a pickle from standard input, and writes its answer as one to standard output.
    """
    uv, home = ROOT / ".tools/bin/uv", ROOT / f".venv-{requirements[0].split('=')[0]}"
    if not home.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, home], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", home, *requirements], check=True)
    if without_dependencies:
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--no-deps", "--python", home, *without_dependencies], check=True
        )
    command = [home / "bin/python", ROOT / f"benchmarks/peers/{script}.py"]
    finished = subprocess.run(
        command, input=pickle.dumps(request), stdout=subprocess.PIPE, check=True, env=os.environ | environment
    )
    return pickle.loads(finished.stdout)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the manual."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
