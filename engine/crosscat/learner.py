"""Fits CrossCat models to one table."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.crosscat import stored, tuning
from bayesloom.engine.crosscat.resuming import Draft, resume
from bayesloom.engine.crosscat.sampler import editing
from bayesloom.engine.crosscat.sampler.cells import PackedCells
from bayesloom.engine.crosscat.sampler.constraints import ViewConstraints
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.sampler.sweeps import SUBPROBLEMS, sweep
from bayesloom.engine.crosscat.sampler.view import Chain
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.annealing import anneal, rows_annealed
from bayesloom.engine.crosscat.search.covariance_blocks import find_correlated
from bayesloom.engine.crosscat.search.direct_dependence import as_matrix, direct_dependence
from bayesloom.engine.edits import Edit
from bayesloom.engine.protocol import UNFINISHED, Dataset, Monitor, Plan
from bayesloom.engine.running.budget import ANNEALING_SHARE, FitBudget
from bayesloom.engine.running.threads import PortableLock, one_blas_thread

# A long run's trace keeps about this many points.
_TRACE_POINTS = 200


class CrossCatLearner:
    """Holds what all the models of one table share: its packed cells, direct dependence and affinities."""

    @one_blas_thread()
    def __init__(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> None:
        # Only the packed cells are kept, so the table that they came from can be let go.
        self._variables, self._rowids = dataset.variables, dataset.rowids
        self._rng = np.random.default_rng(seed)
        self.cells = PackedCells.pack(dataset, self._rng)
        direct = direct_dependence(self.cells)
        self.header = {**stored.pack_header(dataset, self.cells.codings), "direct_dependence": direct}
        self._direct_dependence = as_matrix(direct, len(self._variables)) if len(direct) else None
        self._affinity: Affinity | None = None
        self._lock = PortableLock()

    @property
    def affinity(self) -> Affinity:
        with self._lock:
            self._affinity = self._affinity or Affinity.measure(self.cells, self._rng)
            return self._affinity

    @one_blas_thread()
    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """Fit a new model, or carry on from `previous`.

        A model's first iteration is a whole annealed fit; every other is a sweep of the exact kernels. One that was
        stopped in its first iteration goes on with that.
        """
        budget = FitBudget(plan.seconds, ANNEALING_SHARE)
        n_sweeps = plan.iterations if plan.iterations is not None else 1 if plan.seconds is None else np.inf
        is_free = plan.variables is None and plan.rowids is None and plan.subproblems is None
        chain, monitor.direct_dependence = Chain(self.cells, rng, monitor.check), self._direct_dependence
        resumed = None if previous is None else self._resume(previous, chain, not n_sweeps, may_give_up=is_free)
        is_first = previous is None or UNFINISHED in previous
        annealed = 0.0 if previous is None or resumed is None else float(previous.get(UNFINISHED, 1))
        head_start = tuning.ANNEALING_SWEEPS * (annealed < 1)
        if resumed is not None and annealed < 1 and not n_sweeps:
            return {**stored.pack(resumed, self.header), UNFINISHED: np.array(annealed)}

        def report(iteration: float, sweeps_done: float) -> None:
            monitor.fraction = min(max(sweeps_done / (head_start + n_sweeps), budget.fraction_spent), 1)
            monitor.view_of, score = state.view_of(), state.score()
            state.trace.append((iteration, score))
            monitor.trace.append((monitor.fraction, score))
            for trace in (state.trace, monitor.trace):
                if len(trace) > _TRACE_POINTS:
                    del trace[1:-1:2]

        state = resumed or State(chain, ViewConstraints.none(self.cells.n_variables))
        if annealed < 1:
            if resumed is not None:
                state = Draft(resumed, rows_annealed(self.cells.n_rows, annealed)).as_state(chain)
            n_sweeps = max(n_sweeps - 1, 0)
            # With sweeps counted out too, whichever limit comes first ends the run, so time only caps annealing.
            may_stretch = n_sweeps in (0, np.inf)
            for fraction in anneal(state, self.affinity, budget, may_stretch, annealed):
                report(fraction, fraction * head_start)
                # A draft must not take the place of a whole model that is being fitted anew.
                if is_first and fraction < 1:
                    monitor.on_draft(partial(Draft(state, state.n_rows).pack, self.header))
            if is_first or plan.iterations != 0:
                monitor.on_iteration(lambda: stored.pack(state, self.header))

        if n_sweeps and (annealed == 1 or budget.fraction_spent < 1):
            for done in self._sweeps(state, plan):
                report(state.trace[-1][0] + 1, head_start + done)
                monitor.on_iteration(lambda: stored.pack(state, self.header))
                if monitor.fraction >= 1:
                    break
        return stored.pack(state, self.header)

    def _resume(self, previous: Arrays, chain: Chain, is_outdated: bool, may_give_up: bool) -> State | None:
        return resume(previous, chain, self._variables, self._rowids, lambda: self.affinity, is_outdated, may_give_up)

    def _sweeps(self, state: State, plan: Plan) -> Iterator[int]:
        """Sweep once for each item taken, counting from 1."""
        variables = None if plan.variables is None else np.isin(np.arange(self.cells.n_variables), plan.variables)
        rows = None if plan.rowids is None else np.isin(self._rowids[state.chain.order], plan.rowids)
        # Column moves are blind to covariance blocks, and would break them. Which variables stay is decided once, so
        # that the kernels are exact given their views.
        may_change_view = ~find_correlated(state)
        for done in itertools.count(1):
            # Packing renumbers the clusters. Doing so every time keeps the draws the same whenever checkpoints fall.
            for view in state.views:
                view.compact()
            sweep(
                state, SUBPROBLEMS if plan.subproblems is None else plan.subproblems, variables, rows, may_change_view
            )
            yield done

    def edit(self, previous: Arrays, edits: Sequence[Edit], rng: np.random.Generator) -> Arrays:
        """Apply ALTER GENERATOR's changes to a stored model."""
        state = self._resume(previous, Chain(self.cells, rng), is_outdated=False, may_give_up=False)
        assert state is not None
        for edit in edits:
            editing.apply(state, edit, self._rowids)
        return stored.pack(state, self.header)
