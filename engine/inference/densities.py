"""Densities of values, probabilities of events, and simulation, all for a new row."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Impossible
from bayesloom.engine.inference.conditions import Cells, as_rows, count_rows, select
from bayesloom.engine.protocol import Density, Ensemble, Event, all_of
from bayesloom.engine.running.progress import slices
from bayesloom.engine.variables.variable import Variable

_CELLS_AT_ONCE = 1 << 21

# An event with OR or NOT in it, as a signed sum of plain events.
SignedEvents = Sequence[tuple[int, Event]]


def rows_at_once(n_variables: int) -> int:
    """How many rows of this width make one batch."""
    return max(_CELLS_AT_ONCE // n_variables, 256)


def log_density(density: Density, n_variables: int, targets: Cells, given: Cells, condition: Event) -> Floats:
    """log p(targets | given, condition) for each row. NaN cells are summed out."""
    return _log_conditional(density, n_variables, targets, {}, given, condition)


def _log_conditional(
    density: Density, n_variables: int, targets: Cells, event: Event, given: Cells, condition: Event
) -> Floats:
    """log p(targets, event | given, condition). NaN where a row's conditions are impossible, or an error if shared."""
    n_rows = count_rows(given) if count_rows(targets) == 1 else count_rows(targets)
    if any(not len(region) for region in condition.values()):
        logs = np.full(n_rows, np.nan)
    elif any(not len(region) for region in all_of([event, condition]).values()):
        logs = _log_conditional(density, n_variables, {}, {}, given, condition) + np.full(n_rows, -np.inf)
    elif not n_rows or not (targets or event or given or condition):
        logs = np.zeros(n_rows)
    else:
        parts = []
        for part in slices(n_rows, rows_at_once(n_variables)):
            rows, known = (as_rows(select(cells, part), n_variables) for cells in (targets, given))
            parts.append(density.log_conditional(rows, event, known, condition))
        logs = np.concatenate(parts)
    if count_rows(given) == 1 and np.isnan(logs[:1]).any():
        raise Impossible
    return logs


def surprisals(ensemble: Ensemble, n_variables: int, cells: Cells, targets: Sequence[int]) -> Floats:
    """The mean over models of -log p(cell | the rest of its row), shaped (n_rows, n_targets); NaN for a blank.

    Mixing the densities instead would let one model hide a mistake, by giving it a cluster of its own.
    """
    result = np.empty((count_rows(cells), len(targets)))
    for part in slices(len(result), rows_at_once(n_variables)) if result.size else ():
        result[part] = ensemble.surprisals(as_rows(select(cells, part), n_variables), targets)
    return result


def event_probability(
    density: Density, variables: Sequence[Variable], wanted: SignedEvents, given: Cells, event: Event
) -> Floats:
    """P(wanted | given, event) for each row of `given`."""
    total = np.zeros(count_rows(given))
    for sign, term in wanted or [(0, {})]:
        regions = all_of([term, event])
        # Regions cover only labels that have been seen. As a cell, a new one has its reserved share.
        unseen = {
            j: regions[j][0, :1]
            for j in term
            if (labels := variables[j].labels) is not None and regions[j].tolist() == [[len(labels)] * 2]
            if j not in given
        }
        seen = {j: region for j, region in term.items() if j not in unseen}
        total += sign * np.exp(_log_conditional(density, len(variables), unseen, seen, given, event))
    return np.clip(total, 0, 1)


def simulate(
    density: Density,
    n_variables: int,
    n_rows: int,
    targets: Sequence[int],
    given: Cells,
    event: Event,
    rng: np.random.Generator,
) -> Floats:
    """Independent draws, shaped (n_targets, n_rows). `given` has one row of conditions for all, or one for each."""
    if count_rows(given) == 1:
        log_density(density, n_variables, {}, given, event)
    drawn = np.empty((len(targets), n_rows))
    width = max(len(targets), 8) if count_rows(given) == 1 else n_variables
    for part in slices(n_rows, rows_at_once(width)) if drawn.size else ():
        rows = as_rows(select(given, part), n_variables)
        drawn[:, part] = density.sample(drawn[:, part].shape[1], rng, rows, event, targets).T
    return drawn
