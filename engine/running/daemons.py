"""Background threads that are stopped, and briefly waited for, when Python exits.

Python kills a daemon thread that is still at work, and one that is inside C++ code then aborts the whole process.
"""

import atexit
import threading
import time
from collections.abc import Callable

# No thread can be stopped while it compiles a kernel, and exit does not wait long for that.
_SECONDS_TO_STOP = 5


class Daemon(threading.Thread):
    """A thread that does `work`. Calling `stop`, from another thread, must make that work end soon."""

    def __init__(self, name: str, work: Callable[[], object], stop: Callable[[], object] = lambda: None) -> None:
        super().__init__(target=work, name=f"bayesloom-{name}", daemon=True)
        self.stop = stop


def _running_daemons() -> list[Daemon]:
    return [thread for thread in threading.enumerate() if isinstance(thread, Daemon) and thread.is_alive()]


@atexit.register
def _stop_daemons() -> None:
    deadline = time.monotonic() + _SECONDS_TO_STOP
    # One may start another before it ends.
    while (daemons := _running_daemons()) and (seconds_left := deadline - time.monotonic()) > 0:
        for daemon in daemons:
            daemon.stop()
        daemons[0].join(seconds_left)
