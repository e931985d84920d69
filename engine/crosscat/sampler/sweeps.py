"""One iteration of every exact kernel."""

import numpy as np

from bayesloom.engine.arrays import Bools
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.split_merge import split_or_merge
from bayesloom.engine.crosscat.sampler.state import State

SUBPROBLEMS = frozenset(
    {
        "row clustering",
        "row clustering concentration",
        "variable clustering",
        "variable clustering concentration",
        "variable hyperparameters",
    }
)


def sweep(
    state: State,
    subproblems: frozenset[str] = SUBPROBLEMS,
    variables: Bools | None = None,
    rows: Bools | None = None,
    may_change_view: Bools | None = None,
) -> None:
    """Apply each kernel once, to the variables and rows marked. `may_change_view` narrows only column moves."""
    if "variable clustering" in subproblems:
        masks = [mask for mask in (variables, may_change_view) if mask is not None]
        state.sweep_columns(np.logical_and.reduce(masks) if masks else None)
    if "variable clustering concentration" in subproblems:
        state.draw_view_concentration()
    if "variable hyperparameters" in subproblems:
        for view in (*state.views, state.alone):
            view.draw_hypers(variables)
    for view in state.views:
        if variables is not None and not variables[view.variables].any():
            continue
        if "row clustering" in subproblems:
            for _ in range(tuning.SPLIT_MERGES if rows is None else 0):
                split_or_merge(view)
            view.sweep(rows)
        if "row clustering concentration" in subproblems:
            view.draw_concentration()
