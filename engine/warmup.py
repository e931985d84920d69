"""Compiling the kernels before they are needed. numba keeps them on disk, so this is slow only once."""

import contextlib
import threading

import pandas as pd

# Two threads that import one package can deadlock, so all that the fit would import is imported here.
from bayesloom.engine.crosscat import learner as _crosscat_learner  # noqa: F401
from bayesloom.engine.estimator import CrossCat
from bayesloom.engine.inference import kernels  # noqa: F401
from bayesloom.engine.refinement import ensemble, learner  # noqa: F401

_thread: threading.Thread | None = None


def start() -> None:
    """Begin in the background, once a process."""
    global _thread
    if _thread is None:
        _thread = threading.Thread(target=_exercise, name="bayesloom-warmup", daemon=True)
        _thread.start()


def is_compiling() -> bool:
    return _thread is not None and _thread.is_alive()


def _exercise() -> None:
    # A background thread must not print. Whatever fails here fails again, visibly, on first use.
    with contextlib.suppress(Exception):
        frame = pd.DataFrame({"label": list("ab") * 20, "number": [row % 2 + row / 97 for row in range(40)]})
        frame["linked"] = 2 * frame["number"] + frame.index % 3 / 500
        model = CrossCat(n_models=1, random_state=0, n_jobs=1).fit(frame)
        model.sample(2)
        model.predict(frame, "number")
        model.surprisal(frame)
        model.clusters("number")
        model.correlation()
