"""Importing the engine and the charts in the background, while the next cell is being written."""

import contextlib
import gc
import importlib
import importlib.util
import sys
import threading
import types

from bayesloom.engine import warmup

_GRAMMAR = "rfc3987_syntax"


def start() -> threading.Thread:
    """The thread ends once statements can run."""
    # A thread that imports pandas while a cell imports a part of it can deadlock, so it comes first.
    importlib.import_module("pandas")
    thread = threading.Thread(target=_load, name="bayesloom-import", daemon=True)
    thread.start()
    return thread


def _load() -> None:
    # Imports make little garbage, and searching for it takes a good part of their time.
    was_collecting = gc.isenabled()
    gc.disable()
    # A background thread must not print. Whatever fails here fails again, visibly, on first use.
    with contextlib.suppress(Exception):
        _import_jsonschema()
        importlib.import_module("bayesloom.magics.cell")
        warmup.start()
    if was_collecting:
        gc.enable()


def _import_jsonschema() -> None:
    """Altair imports jsonschema, which imports a checker of IRIs that JupyterLab installs.

    That takes a second to build its parsers, and no chart has an IRI, so it is put off until it is first called.
    """
    if _GRAMMAR in sys.modules or importlib.util.find_spec(_GRAMMAR) is None:
        return
    stand_in = sys.modules[_GRAMMAR] = types.ModuleType(_GRAMMAR)
    vars(stand_in)["is_valid_syntax"] = lambda *args: importlib.import_module(_GRAMMAR).is_valid_syntax(*args)
    try:
        importlib.import_module("jsonschema")
    finally:
        del sys.modules[_GRAMMAR]
