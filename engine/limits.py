"""The largest inputs that are taken, and the refusals past them. docs/limits.md states the same figures."""

import sys
from pathlib import Path

from bayesloom.engine.errors import Error

# A float32 counts exactly up to 2**24.
MAX_FITTED_ROWS = 16_000_000
MAX_COLUMNS = 10_000
MAX_LABELS = 200_000
MAX_MODELS = 10_000
MAX_STATEMENT_LENGTH = 2_000_000
MAX_NESTING = 100

# Asking the system takes longer than a small query does.
_ALWAYS_FITS = 32 * 2**20
_CONTAINER = Path("/sys/fs/cgroup")


def require_at_most(count: int, limit: int, what: str, advice: str, offset: int | None = None) -> None:
    """`what` is a sentence with {} in place of the count, as in "The table has {} columns"."""
    if count > limit:
        before, _, after = what.rpartition("{}")
        raise Error(f"{before}{count:,}{after}, and the limit is {limit:,}. {advice}", offset)


def require_memory(n_bytes: float, what: str, advice: str, offset: int | None = None) -> None:
    """Refuse work that would not fit, before the system kills the kernel for it."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise Error(f"{what} needs about {_size(n_bytes)} of memory, and {_size(free)} is free. {advice}", offset)


def free_memory() -> int:
    """The bytes that the machine, the container and the process's own limit all allow."""
    import psutil

    process = psutil.Process()
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        used = process.memory_info()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(cap - used.vms)
        for path in (_CONTAINER / "memory.max", _CONTAINER / "memory" / "memory.limit_in_bytes"):
            if path.exists() and (stated := path.read_text().strip()).isdigit():
                room.append(int(stated) - used.rss)
    return max(int(min(room)), 0)


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
