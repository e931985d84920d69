"""Densities of values and probabilities of events, for a fresh row."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Impossible
from bayesloom.engine.inference.conditions import Cells, as_rows, both, count_rows, select
from bayesloom.engine.progress import slices
from bayesloom.engine.protocol import Density, Event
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


def surprisals(density: Density, n_variables: int, cells: Cells, targets: Sequence[int]) -> Floats:
    """-log p(cell | the rest of its row) for each target, shaped (n_rows, n_targets); NaN for a blank."""
    n_rows, joint = count_rows(cells), log_joint(density, n_variables, cells, {})
    result = np.empty((len(targets), n_rows))
    # A call costs much for each variable however few the rows are, so several targets share one.
    for part in slices(len(targets), max(rows_at_once(n_variables) // max(n_rows, 1), 1)) if result.size else ():
        copies = {j: np.tile(values, (len(targets[part]), 1)) for j, values in cells.items()}
        for copy, target in enumerate(targets[part]):
            copies[target][copy] = np.nan
        rest = log_joint(density, n_variables, {j: values.ravel() for j, values in copies.items()}, {})
        with np.errstate(invalid="ignore"):
            result[part] = np.where(
                [np.isnan(cells[j]) for j in targets[part]], np.nan, rest.reshape(-1, n_rows) - joint
            )
    return result.T


def event_probability(
    density: Density, variables: Sequence[Variable], wanted: SignedEvents, given: Cells, event: Event
) -> Floats:
    """P(wanted | given, event) for each row of `given`."""
    evidence = _log_evidence(density, len(variables), given, event)
    total = np.zeros(len(evidence))
    for sign, term in wanted:
        regions = both(term, event)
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
