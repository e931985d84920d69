"""Subsample annealing: fit a few rows, add more, and refit, so that structure settles while it is cheap to move."""

import numpy as np

from bayesloom.engine.crosscat.affinity import Affinity
from bayesloom.engine.crosscat.search import Search
from bayesloom.engine.crosscat.state import State
from bayesloom.engine.protocol import Monitor


def anneal(state: State, affinity: Affinity, seconds: float | None, monitor: Monitor) -> None:
    n_rows = state.chain.cells.n_rows
    state.grow(min(n_rows, 256))
    state.alone.draw_hypers()
    search = Search(state, affinity)
    search.start()
    sizes = [
        *np.geomspace(state.n_rows, n_rows, max(int(np.log(n_rows / state.n_rows) / np.log(1.15)), 8) + 1)
        .round()
        .astype(int)
    ]
    for step, size in enumerate(sizes):
        state.grow(size)
        for view in state.views:
            view.sweep()
            view.draw_hypers()
            view.draw_concentration()
        if size < 30_000:
            if step % 3 == 0:
                search.step()
            state.sweep_columns()
        monitor.fraction, monitor.view_of = sum(sizes[: step + 1]) / sum(sizes), state.view_of()
        monitor.trace.append((monitor.fraction, state.score()))
    state.trace = list(monitor.trace)
