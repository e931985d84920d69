"""Drawing PNGs in a process of their own. Importing this loads nothing heavy.

vl-convert holds the GIL while it draws, which would freeze every fit and click, and is slow to start.
"""

import atexit
import pickle
import subprocess
import sys
import threading
from functools import cache
from typing import Any

# JupyterLab draws Vega-Lite 5 only.
VEGA_LITE = "5.21"

# The first chart is drawn unasked, to start the JavaScript engine. The process ends when its input does.
_PROGRAM = f"""
import pickle, sys, vl_convert
vl_convert.vegalite_to_png({{"mark": "point", "title": "fonts"}}, vl_version="{VEGA_LITE}")
while sys.stdin.buffer.peek(1):
    try:
        reply = vl_convert.vegalite_to_png(pickle.load(sys.stdin.buffer), vl_version="{VEGA_LITE}")
    except Exception as error:
        reply = error
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""
_lock = threading.Lock()


def start() -> None:
    """Get ready in the background."""
    with _lock:
        _process()


def render(spec: dict[str, Any]) -> bytes:
    """The PNG of a Vega-Lite specification."""
    with _lock:
        if _process().poll() is not None:
            _stop()
        process = _process()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(pickle.dumps(spec))
            process.stdin.flush()
            reply: bytes | Exception = pickle.load(process.stdout)
        except BaseException:
            # Its answer would be taken for the next chart's.
            _stop()
            raise
    if isinstance(reply, Exception):
        raise reply
    return reply


@cache
def _process() -> "subprocess.Popen[bytes]":
    # In a session of its own, it does not hear the kernel's interrupts.
    command, pipe = [sys.executable, "-P", "-c", _PROGRAM], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


@atexit.register
def _stop() -> None:
    if _process.cache_info().currsize:
        process = _process()
        _process.cache_clear()
        process.kill()
        process.communicate()
