"""Subsample annealing: fit a few rows, add more, and refit, so that structure settles while it is cheap."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesloom.engine.crosscat.affinity import Affinity
from bayesloom.engine.crosscat.linking import attachments
from bayesloom.engine.crosscat.search import Search
from bayesloom.engine.crosscat.split_merge import split_or_merge
from bayesloom.engine.crosscat.state import Hints, State

_FIRST_ROWS = 300
_GROWTH = 1.15
_FEWEST_STAGES = 12
# The last stages are left to the exact kernels.
_FINAL_STAGES = 4
# Up to this size, rows are swept several times a stage and columns move at every one.
_SMALL = 10_000
_SWEEPS_WHILE_SMALL = 3
# Past this size a sweep covers only a sample of the rows.
_MOST_VISITS = 150_000
_SEARCH_GROWTH = 4
# However long the time limit, annealing does at most this many times its usual work.
_MOST_STRETCH = 10
# The Python around a call into the kernels costs as much as this many rows.
_OVERHEAD = 500


class Stage(NamedTuple):
    n_rows: int
    # When there is no time limit: how many sweeps, and how many turns of splitting views and of merging them.
    sweeps: int
    proposals: int
    moves_columns: bool

    @property
    def sweeping(self) -> int:
        """The work of its sweeps, in visits to a row."""
        return (self.sweeps + self.moves_columns) * (min(self.n_rows, _MOST_VISITS) + 2 * _OVERHEAD)

    @property
    def searching(self) -> int:
        return 5 * self.proposals * (self.n_rows + 4 * _OVERHEAD)


def schedule(n_rows: int) -> list[Stage]:
    sizes = [min(n_rows, _FIRST_ROWS)]
    while sizes[-1] < n_rows:
        sizes.append(min(round(sizes[-1] * _GROWTH ** (1 + (sizes[-1] > _MOST_VISITS))), n_rows))
    sizes += [n_rows] * max(_FEWEST_STAGES - len(sizes), _FINAL_STAGES)
    stages, next_search = [], float(_SMALL)
    for to_go, size in enumerate(reversed(sizes)):
        proposals = 0
        # A table that starts whole is searched half way, when its clusters have had time to form.
        if size <= next_search and to_go >= _FINAL_STAGES + 3 * (size == sizes[0]):
            next_search, proposals = size / _SEARCH_GROWTH, 2 + 3000 // max(size, 600)
        moves_columns = size <= _SMALL or (to_go % 4 == 1 and size <= _MOST_VISITS)
        sweeps = _SWEEPS_WHILE_SMALL if size <= _SMALL else 2 if n_rows <= _MOST_VISITS and size < n_rows else 1
        stages.append(Stage(size, sweeps, proposals, moves_columns))
    return stages[::-1]


class _Pace:
    """Decides how often each step repeats: as scheduled, but within its share of the time to a deadline."""

    def __init__(self, work: float, deadline: float, may_stretch: bool) -> None:
        self.work_left = work
        # Seconds kept back for adding the rows that remain, which no time limit can skip.
        self.reserve = 0.0
        self._deadline = deadline
        self._stretch = _MOST_STRETCH if may_stretch and np.isfinite(deadline) else 1

    def turns(self, scheduled: int, work: float) -> Iterator[int]:
        started, share = time.monotonic(), work / self.work_left
        self.work_left -= work
        allowed = share * (self._deadline - self.reserve - started)
        # Take another turn if at least half of it would fit.
        return itertools.takewhile(
            lambda turn: (time.monotonic() - started) * (1 + 0.5 / max(turn, 1)) < allowed,
            range(scheduled * self._stretch),
        )


def anneal(state: State, affinity: Affinity, deadline: float, may_stretch: bool) -> Iterator[float]:
    """Take an empty state to one that covers every row, yielding the fraction done after each stage.

    `deadline` is on the monotonic clock, or infinite. If it `may_stretch`, the work grows to use the time.
    """
    n_rows = state.chain.cells.n_rows
    stages = schedule(n_rows)
    pace = _Pace(total_work := sum(stage.searching + stage.sweeping for stage in stages), deadline, may_stretch)
    state.grow(stages[0].n_rows)
    Search(state, affinity).start()
    for to_go, stage in zip(reversed(range(len(stages))), stages, strict=True):
        started, n_new = time.monotonic(), stage.n_rows - state.n_rows
        state.grow(stage.n_rows)
        if n_new >= _OVERHEAD:
            pace.reserve = 1.3 * (time.monotonic() - started) / n_new * (n_rows - stage.n_rows)
        if stage.proposals:
            search = Search(state, affinity)
            # A larger table has stages enough to come for its clusters to multiply in.
            refits = [search.refits()] * (n_rows <= _SMALL and stage.n_rows * _SEARCH_GROWTH > n_rows)
            for proposals in (moves := [search.splits(), search.merges(), *refits]):
                # A turn tries about as many variables as the table has, so the cost is linear in its width.
                for _ in pace.turns(stage.proposals, stage.searching / len(moves)):
                    n_tried = itertools.accumulate(proposals)
                    if not any(total >= 0.7 * state.chain.cells.n_variables for total in n_tried):
                        break
        # Weighing every column in every view is quadratic, so with many views it is done less often.
        moves_columns = stage.moves_columns and to_go % (1 + len(state.views) // 8) == 0
        for turn in pace.turns(stage.sweeps, stage.sweeping):
            _sweep(state, affinity, moves_columns=moves_columns and turn % _SWEEPS_WHILE_SMALL == 0)
        for view in (*state.views, state.alone):
            view.settle(0)
        yield 1 - pace.work_left / total_work if to_go else 1.0


def _sweep(state: State, affinity: Affinity, moves_columns: bool) -> None:
    rng, n_rows = state.chain.rng, state.n_rows
    start = int(rng.integers(n_rows // _MOST_VISITS)) * _MOST_VISITS if n_rows > _MOST_VISITS else 0
    movable = slice(start, start + _MOST_VISITS)
    for view in state.views:
        if n_rows <= _SMALL:
            split_or_merge(view)
        view.sweep(movable)
    if moves_columns:
        state.sweep_columns(hints=Hints(affinity.links, attachments(state)))
        state.draw_view_concentration()
