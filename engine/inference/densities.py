"""Densities of values and probabilities of events, for a fresh row."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Impossible
from bayesloom.engine.inference.conditions import Cells, all_of, as_rows, count_rows, select
from bayesloom.engine.protocol import Density, Ensemble, Event, LeavesCellsOut
from bayesloom.engine.running.progress import slices, steps
from bayesloom.engine.variables.variable import Variable

_CELLS_AT_ONCE = 1 << 21

# An event with OR or NOT in it, as a signed sum of plain events.
SignedEvents = Sequence[tuple[int, Event]]


def rows_at_once(n_variables: int) -> int:
    return max(_CELLS_AT_ONCE // n_variables, 256)


def log_joint(density: Density, n_variables: int, cells: Cells, event: Event) -> Floats:
    """log p(cells, event) for each row."""
    if any(not len(region) for region in event.values()):
        return np.full(count_rows(cells), -np.inf)
    if not count_rows(cells) or not (cells or event):
        return np.zeros(count_rows(cells))
    return np.concatenate(
        [
            density.log_probability(as_rows(select(cells, part), n_variables), event)
            for part in slices(count_rows(cells), rows_at_once(n_variables))
        ]
    )


def _log_evidence(density: Density, n_variables: int, given: Cells, event: Event) -> Floats:
    """NaN for a row whose conditions are impossible; an error if they are those of all rows."""
    evidence = log_joint(density, n_variables, given, event)
    if len(evidence) == 1 and evidence[0] == -np.inf:
        raise Impossible
    return np.where(evidence == -np.inf, np.nan, evidence)


def log_density(density: Density, n_variables: int, targets: Cells, given: Cells, event: Event) -> Floats:
    """log p(targets | given, event) for each row. NaN cells are summed out."""
    joint = log_joint(density, n_variables, {**given, **targets}, event)
    return joint - _log_evidence(density, n_variables, given, event)


def surprisals(ensemble: Ensemble, n_variables: int, cells: Cells, targets: Sequence[int]) -> Floats:
    """The mean over models of -log p(cell | the rest of its row), shaped (n_rows, n_targets); NaN for a blank.

    Mixing the densities instead would let one model hide a mistake, by giving it a cluster of its own.
    """
    result = np.empty((count_rows(cells), len(targets)))
    for part in slices(len(result), rows_at_once(n_variables)) if result.size else ():
        rows = as_rows(select(cells, part), n_variables)
        if isinstance(ensemble, LeavesCellsOut):
            result[part] = ensemble.surprisals(rows, targets)
        else:
            by_model = [_own_surprisals(model, rows, targets) for model in ensemble.models]
            result[part] = np.tensordot(ensemble.weights, by_model, 1)
    return result


def _own_surprisals(model: Density, rows: Floats, targets: Sequence[int]) -> Floats:
    if isinstance(model, LeavesCellsOut):
        return model.surprisals(rows, targets)
    positions = np.arange(rows.shape[1])
    rests = [model.log_probability(np.where(positions == target, np.nan, rows)) for target in steps(targets)]
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(rows[:, targets]), np.nan, (rests - model.log_probability(rows)).T)


def event_probability(
    density: Density, variables: Sequence[Variable], wanted: SignedEvents, given: Cells, event: Event
) -> Floats:
    """P(wanted | given, event) for each row of `given`."""
    evidence = _log_evidence(density, len(variables), given, event)
    total = np.zeros(len(evidence))
    for sign, term in wanted:
        regions = all_of([term, event])
        # Regions cover only labels that have been seen. As a cell, a new one has its reserved share.
        unseen = {
            j: regions.pop(j)[0, :1]
            for j in term
            if (labels := variables[j].labels) is not None and regions[j].tolist() == [[len(labels)] * 2]
            if j not in given
        }
        total += sign * np.exp(log_joint(density, len(variables), {**given, **unseen}, regions) - evidence)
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
        _log_evidence(density, n_variables, given, event)
    drawn = np.empty((len(targets), n_rows))
    width = max(len(targets), 8) if count_rows(given) == 1 else n_variables
    for part in slices(n_rows, rows_at_once(width)) if drawn.size else ():
        rows = as_rows(select(given, part), n_variables)
        drawn[:, part] = density.sample(drawn[:, part].shape[1], rng, rows, event, targets).T
    return drawn
