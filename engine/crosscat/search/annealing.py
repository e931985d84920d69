"""Subsample annealing: fit a few rows, add more, and refit, so that structure settles while it is cheap."""

import itertools
import time
from collections.abc import Iterator, Sequence

import numpy as np

from bayesloom.engine.crosscat.sampler.split_merge import split_or_merge
from bayesloom.engine.crosscat.sampler.state import Hints, State
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.linking import attachments
from bayesloom.engine.crosscat.search.proposals import Search
from bayesloom.engine.crosscat.search.schedule import (
    MOST_VISITS,
    OVERHEAD,
    SEARCH_GROWTH,
    SMALL,
    SWEEPS_WHILE_SMALL,
    Stage,
    schedule,
)

# However long the time limit, annealing does at most this many times its usual work.
_MOST_STRETCH = 10
# Adding the remaining rows slows down as clusters multiply.
_RESERVE_MARGIN = 1.3
# A turn of the search tries this share of the table's variables, so that its cost is linear in the width.
_TURN_SHARE = 0.7
# Weighing every column in every view is quadratic, so for each this many views it waits a stage longer.
_VIEWS_PER_WAIT = 8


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


def rows_annealed(n_rows: int, done: float) -> int:
    """How many of a table's rows are in once this fraction of annealing is done."""
    stages = schedule(n_rows)
    return stages[max(_n_stages_done(stages, done) - 1, 0)].n_rows


def _n_stages_done(stages: Sequence[Stage], done: float) -> int:
    """The last is always left to do."""
    work = np.cumsum([stage.searching + stage.sweeping for stage in stages])
    return int(np.searchsorted(work[:-1] / work[-1], done + 1e-9))


def anneal(state: State, affinity: Affinity, deadline: float, may_stretch: bool, done: float = 0) -> Iterator[float]:
    """Take an empty state to one that covers every row, yielding the fraction done as it goes.

    `deadline` is on the monotonic clock, or infinite. If it `may_stretch`, the work grows to use the time.
    To go on from a fraction that is `done`, give a state of its `rows_annealed`.
    """
    n_rows = state.chain.cells.n_rows
    stages = schedule(n_rows)
    total_work = sum(stage.searching + stage.sweeping for stage in stages)
    stages = stages[_n_stages_done(stages, done) :]
    pace = _Pace(sum(stage.searching + stage.sweeping for stage in stages), deadline, may_stretch)
    if not state.n_rows:
        state.grow(stages[0].n_rows)
        state.affinities = affinity.links.sum(1)
        Search(state, affinity).start()
    for to_go, stage in zip(reversed(range(len(stages))), stages, strict=True):
        started, n_new = time.monotonic(), stage.n_rows - state.n_rows
        state.grow(stage.n_rows)
        if n_new >= OVERHEAD:
            pace.reserve = _RESERVE_MARGIN * (time.monotonic() - started) / n_new * (n_rows - stage.n_rows)
        if stage.proposals:
            _search(state, affinity, stage, pace)
        moves_columns = stage.moves_columns and to_go % (1 + len(state.views) // _VIEWS_PER_WAIT) == 0
        turn = None
        for turn in pace.turns(stage.sweeps, stage.sweeping):
            _sweep(state, affinity, moves_columns=moves_columns and turn % SWEEPS_WHILE_SMALL == 0)
        for view in (*state.views, state.alone):
            view.settle(0)
        # Where there was no time to sweep, there is none to report either.
        if to_go and turn is not None:
            yield 1 - pace.work_left / total_work
    yield 1.0


def _search(state: State, affinity: Affinity, stage: Stage, pace: _Pace) -> None:
    search, cells = Search(state, affinity), state.chain.cells
    moves = [search.splits(), search.merges()]
    # A larger table has stages enough to come for its clusters to multiply in.
    if cells.n_rows <= SMALL and stage.n_rows * SEARCH_GROWTH > cells.n_rows:
        moves.append(search.refits())
    for proposals in moves:
        for _ in pace.turns(stage.proposals, stage.searching / len(moves)):
            n_tried = itertools.accumulate(proposals)
            if not any(total >= _TURN_SHARE * cells.n_variables for total in n_tried):
                break


def _sweep(state: State, affinity: Affinity, moves_columns: bool) -> None:
    rng, n_rows = state.chain.rng, state.n_rows
    start = int(rng.integers(n_rows // MOST_VISITS)) * MOST_VISITS if n_rows > MOST_VISITS else 0
    movable = slice(start, start + MOST_VISITS)
    for view in state.views:
        if n_rows <= SMALL:
            split_or_merge(view)
        view.sweep(movable)
    if moves_columns:
        state.sweep_columns(hints=Hints(affinity.links, attachments(state)))
        state.draw_view_concentration()
