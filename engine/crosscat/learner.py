"""Fits CrossCat models to one table."""

import itertools
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.crosscat import editing, stored
from bayesloom.engine.crosscat.affinity import Affinity
from bayesloom.engine.crosscat.annealing import anneal
from bayesloom.engine.crosscat.cells import Cells
from bayesloom.engine.crosscat.constraints import Constraints
from bayesloom.engine.crosscat.state import State
from bayesloom.engine.crosscat.sweeps import SUBPROBLEMS, sweep
from bayesloom.engine.crosscat.view import Chain
from bayesloom.engine.edits import Edit
from bayesloom.engine.protocol import Dataset, Monitor, Plan


class CrossCatLearner:
    def __init__(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> None:
        self.dataset = dataset
        self._rng = np.random.default_rng(seed)
        self.cells = Cells.pack(dataset, self._rng)
        self.header = stored.pack_header(dataset, list(self.cells.codings))
        self._affinity: Affinity | None = None
        self._lock = threading.Lock()

    @property
    def affinity(self) -> Affinity:
        with self._lock:
            self._affinity = self._affinity or Affinity.measure(self.cells, self._rng)
            return self._affinity

    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """A new model's first iteration is a whole annealed fit; every other is a sweep of the exact kernels."""
        started = time.monotonic()
        iterations = plan.iterations if plan.iterations is not None or plan.seconds is not None else 1
        chain = Chain(self.cells, rng, monitor.check)
        if previous is None:
            state = State(chain, Constraints.none(self.cells.n_variables))
            affinity = self.affinity
            # A little is kept back for packing the model.
            seconds = None if plan.seconds is None else 0.97 * plan.seconds - (time.monotonic() - started)
            anneal(state, affinity, seconds, monitor)
            monitor.on_iteration(lambda: stored.pack(state, self.header))
        else:
            state = stored.restore(previous, chain, self.dataset)

        variables = None if plan.variables is None else np.isin(np.arange(self.cells.n_variables), plan.variables)
        rows = None if plan.rowids is None else np.isin(self.dataset.rowids[chain.order], plan.rowids)
        for done in itertools.count(int(previous is None)):
            elapsed = time.monotonic() - started
            if (iterations is not None and done >= iterations) or (
                plan.seconds is not None and elapsed >= plan.seconds
            ):
                break
            sweep(state, SUBPROBLEMS if plan.subproblems is None else plan.subproblems, variables, rows)
            monitor.fraction = min(max((done + 1) / (iterations or np.inf), elapsed / (plan.seconds or np.inf)), 1)
            monitor.view_of = state.view_of()
            state.trace.append((state.trace[-1][0] + 1, state.score()))
            monitor.trace.append((monitor.fraction, state.trace[-1][1]))
            monitor.on_iteration(lambda: stored.pack(state, self.header))
        return stored.pack(state, self.header)

    def edit(self, previous: Arrays, edits: Sequence[Edit], rng: np.random.Generator) -> Arrays:
        state = stored.restore(previous, Chain(self.cells, rng), self.dataset)
        for edit in edits:
            editing.apply(state, edit, self.dataset.rowids)
        return stored.pack(state, self.header)
