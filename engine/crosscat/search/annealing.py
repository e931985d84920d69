"""Subsample annealing: fit a few rows, add more, and refit, so that structure settles while it is cheap."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.proposals import ViewSearch
from bayesloom.engine.crosscat.search.schedule import Stage, plan_stages
from bayesloom.engine.running.budget import FitBudget, StepPacer


def rows_annealed(n_rows: int, done: float) -> int:
    """How many of a table's rows are in once this fraction of annealing is done."""
    stages = plan_stages(n_rows)
    return stages[max(_count_stages_done(stages, done) - 1, 0)].n_rows


def _count_stages_done(stages: Sequence[Stage], done: float) -> int:
    """How many stages this fraction of the work covers. The last is always left to do."""
    work = np.cumsum([stage.work for stage in stages])
    return int(np.searchsorted(work[:-1] / work[-1], done + 1e-9))


def anneal(state: State, affinity: Affinity, budget: FitBudget, may_stretch: bool, done: float = 0) -> Iterator[float]:
    """Take an empty state to one that covers every row, yielding the fraction done as it goes.

    If it `may_stretch`, the work grows to use the budget. To go on from a fraction that is `done`, give a state of
    its `rows_annealed`.
    """
    n_rows = state.chain.cells.n_rows
    stages = plan_stages(n_rows)
    total_work = sum(stage.work for stage in stages)
    stages = stages[_count_stages_done(stages, done) :]
    pacer = StepPacer(budget, sum(stage.work for stage in stages), may_stretch)
    if not state.n_rows:
        state.grow(stages[0].n_rows)
        state.affinities = affinity.graph.sum(1)
        ViewSearch(state, affinity).create_first_views()
    for n_stages_left, stage in zip(reversed(range(len(stages))), stages, strict=True):
        # Seating a few rows is mostly overhead, and says nothing of what the others will take.
        n_new = stage.n_rows - state.n_rows
        with pacer.time_compulsory_work(n_new * (n_new >= tuning.CALL_OVERHEAD_ROWS), n_rows - stage.n_rows):
            state.grow(stage.n_rows)
        if stage.n_search_turns:
            _search_views(state, affinity, stage, pacer)
        moves_columns = stage.moves_columns and n_stages_left % (1 + len(state.views) // tuning.VIEWS_PER_WAIT) == 0
        has_swept = False
        for turn in pacer.turns(stage.n_sweeps, stage.sweep_work):
            _sweep_rows(state)
            if moves_columns and turn % tuning.SMALL_SWEEPS == 0:
                state.sweep_columns(affinities=affinity.graph)
                state.draw_view_concentration()
            has_swept = True
        for view in (*state.views, state.alone):
            view.resample(n_sweeps=0)
        # Where there was no time to sweep, there is none to report either.
        if n_stages_left and has_swept:
            yield 1 - pacer.work_left / total_work
    yield 1.0


def _search_views(state: State, affinity: Affinity, stage: Stage, pacer: StepPacer) -> None:
    search, cells = ViewSearch(state, affinity), state.chain.cells
    moves = [search.try_splits(), search.try_merges()]
    # A larger table has stages enough to come for its clusters to multiply in.
    if cells.n_rows <= tuning.SMALL_ROWS and stage.n_rows * tuning.SEARCH_GROWTH > cells.n_rows:
        moves.append(search.try_fine_refits())
    for proposals in moves:
        for _ in pacer.turns(stage.n_search_turns, stage.search_work / len(moves), is_essential=True):
            n_tried = itertools.accumulate(proposals)
            if not any(total >= tuning.TURN_SHARE * cells.n_variables for total in n_tried):
                break


def _sweep_rows(state: State) -> None:
    """Redraw the clusters of all the rows so far, or on a large table of a run of them."""
    n_rows, most = state.n_rows, tuning.LARGE_ROWS
    start = int(state.chain.rng.integers(n_rows // most)) * most if n_rows > most else 0
    for view in state.views:
        view.sweep(slice(start, start + most))
