"""Importing the engine and the charts while the next cell is being written."""

import contextlib
import gc
import importlib
import importlib.util
import sys
import threading
import types

from IPython.core.interactiveshell import InteractiveShell

from bayesloom.engine import warmup

_GRAMMAR = "rfc3987_syntax"


class Loader:
    """Two threads that import parts of one package can deadlock, so this one runs only between cells."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._thread: threading.Thread | None = None
        shell.events.register("post_run_cell", self._start)
        shell.events.register("pre_run_cell", self._wait)

    def finish(self) -> None:
        """Return once statements can run."""
        self._start()
        self._wait()

    def _start(self, *_: object) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=load, name="bayesloom-import", daemon=True)
            self._thread.start()

    def _wait(self, *_: object) -> None:
        if self._thread is not None:
            self._thread.join()


def load() -> None:
    # Imports make little garbage, and searching for it takes a good part of their time.
    was_collecting = gc.isenabled()
    gc.disable()
    # A background thread must not print. Whatever fails here fails again, visibly, on first use.
    with contextlib.suppress(Exception):
        _import_jsonschema()
        importlib.import_module("bayesloom.magics.cell")
        # The warm-up goes on beside cells, so what it needs is imported here.
        for module in ("estimator", "crosscat.learner", "crosscat.ensemble"):
            importlib.import_module(f"bayesloom.engine.{module}")
        warmup.start()
    if was_collecting:
        gc.enable()


def _import_jsonschema() -> None:
    """Altair imports jsonschema, which imports a checker of IRIs that JupyterLab installs.

    That takes half a second to build its parsers, and no chart has an IRI, so it is put off until it is first called.
    """
    if _GRAMMAR in sys.modules or importlib.util.find_spec(_GRAMMAR) is None:
        return
    stand_in = sys.modules[_GRAMMAR] = types.ModuleType(_GRAMMAR)
    vars(stand_in)["is_valid_syntax"] = lambda *args: importlib.import_module(_GRAMMAR).is_valid_syntax(*args)
    try:
        importlib.import_module("jsonschema")
    finally:
        del sys.modules[_GRAMMAR]
