"""What the benchmarks share: timing, peers' environments, and the table of results."""

import itertools
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
UV = ROOT / ".tools/bin/uv"

Result = TypeVar("Result")


def cpu_seconds(function: Callable[[], Result]) -> tuple[Result, float]:
    """Call a function once. Returns its result, and the CPU seconds that all of this process's threads spent."""
    started = time.process_time()
    result = function()
    return result, time.process_time() - started


def best_of(function: Callable[[], object], repeats: int = 5) -> float:
    """The least wall time of several calls, in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def least_cpu_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    return min(cpu_seconds(function)[1] for _ in range(repeats))


def peak_bytes() -> int:
    """The most memory that this process has had resident. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def run_peer(
    script: str, requirements: Sequence[str], request: Any, without_dependencies: Sequence[str] = (), **environment: str
) -> Any:
    """Run benchmarks/peers/<script>.py in an environment of its own, made on first use.

    The script reads `request` as a pickle from standard input, and writes its answer as one to standard output.
    """
    home = ROOT / f".venv-{requirements[0].split('=')[0]}"
    if not home.exists():
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, home], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", home, *requirements], check=True)
    if without_dependencies:
        subprocess.run(
            [UV, "pip", "install", "--quiet", "--no-deps", "--python", home, *without_dependencies], check=True
        )
    command = [home / "bin/python", ROOT / f"benchmarks/peers/{script}.py"]
    finished = subprocess.run(
        command, input=pickle.dumps(request), stdout=subprocess.PIPE, check=True, env=os.environ | environment
    )
    return pickle.loads(finished.stdout)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, ready for the manual. A generator's rows appear as they are measured."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
