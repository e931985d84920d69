"""An exact move that splits a cluster or merges two: Dahl's sequentially allocated merge-split."""

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.crosscat.sampler.row_kernels import FOLLOW, SAMPLE, SCORE, count_rows
from bayesloom.engine.crosscat.sampler.view import View


def split_or_merge(view: View) -> bool:
    """Propose to part two random rows that share a cluster, or else to join their clusters."""
    rng = view.chain.rng
    if view.n_rows < 2:
        return False
    anchors = rng.choice(view.n_rows, 2, replace=False)
    first, second = view.clusters[anchors]
    is_involved = (view.clusters == first) | (view.clusters == second)
    is_involved[anchors] = False
    positions = np.concatenate([anchors, rng.permutation(np.flatnonzero(is_involved))])
    rows = view.rows[positions]

    is_split = first == second
    sides = np.where(is_split, -1, view.clusters[positions] == second).astype(np.int32)
    sides[:2] = 0, 1
    # The chance of the allocation cancels all but each row's total weight from the acceptance ratio.
    apart = _allocate(view, rows, sides, SAMPLE if is_split else FOLLOW)
    together = _allocate(view, rows, np.zeros_like(sides), FOLLOW)
    if np.log(rng.random()) >= (apart - together if is_split else together - apart):
        return False
    view.move(positions[sides == 1], None if is_split else int(first))
    return True


def _allocate(view: View, rows: Ints, sides: Ints, mode: int) -> float:
    """Seat rows one by one, each anchor on its side; the log of their total weights, after the first."""
    workspace = View(view.chain, view.columns, view.hypers, np.empty(0, np.int32), view.concentration)
    # While the workspace is empty, a row's weight is that of opening a cluster.
    opening = workspace.visit(rows[1:2], sides[:1], SCORE)[0] if sides[1] else 0.0
    n_seated = 1 + sides[1]
    count_rows(workspace.statistics, rows[:n_seated], sides[:n_seated], 1)
    workspace.concentration = 0.0
    return float(opening + workspace.visit(rows[n_seated:], sides[n_seated:], mode).sum())
