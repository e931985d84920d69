"""Compiling the kernels before they are needed. numba keeps them on disk, so this is slow only once."""

import contextlib

import numpy as np
import pandas as pd

# Two threads that import one package can deadlock, so all that the fit would import is imported here.
from bayesloom.engine.crosscat import learner as _crosscat_learner  # noqa: F401
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES
from bayesloom.engine.inference import (
    comparison,
    densities,
    kernels,  # noqa: F401
)
from bayesloom.engine.inference.consensus import consensus_clusters
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.prediction import predict
from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.refinement import ensemble, learner  # noqa: F401
from bayesloom.engine.running.daemons import Daemon
from bayesloom.engine.running.progress import Watch, watched
from bayesloom.engine.running.threads import limited_to

_thread: Daemon | None = None


def start() -> None:
    """Begin compiling in the background, once a process."""
    global _thread
    if _thread is None:
        watch = Watch(report=lambda fraction: None)
        _thread = Daemon("warmup", lambda: _compile_kernels(watch), watch.stop)
        _thread.start()


def is_compiling() -> bool:
    return _thread is not None and _thread.is_alive()


def _compile_kernels(watch: Watch) -> None:
    # A background thread must not print. Whatever fails here fails again, visibly, on first use.
    with contextlib.suppress(Exception), watched(watch):
        frame = pd.DataFrame({"label": list("ab") * 20, "number": [row % 2 + row / 97 for row in range(40)]})
        frame["correlated"] = 2 * frame["number"] + frame.index % 3 / 500
        # The CrossCat class would import scikit-learn, which the first heatmap must not wait for.
        family, schema, positions = FAMILIES[DEFAULT_FAMILY], Schema(frame, {}, ()), range(frame.shape[1])
        with limited_to(1):
            ensemble = family.load(*comparison.fit(family, schema.dataset, {}, n_models=1, seed=0, n_threads=1))
            densities.simulate(ensemble, len(positions), 2, positions, {}, {}, np.random.default_rng(0))
            predict(ensemble, schema.variables, schema.cells(frame), target=1, tolerance=0.1)
            densities.surprisals(ensemble, len(positions), schema.cells(frame), positions)
            consensus_clusters(ensemble, schema.dataset.rowids, 1)
            correlate(schema.dataset, np.repeat(positions, len(positions)), np.tile(positions, len(positions)))
