"""Fitting an ensemble outside the database, and scoring one on rows that it has not seen."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells
from bayesloom.engine.inference.densities import log_density
from bayesloom.engine.protocol import Dataset, Density, Family, Plan
from bayesloom.engine.running.jobs import Job, Refinement, useful_threads
from bayesloom.engine.running.progress import report
from bayesloom.engine.running.runs import Task
from bayesloom.engine.variables.variable import Variable

_PARTS = 5


class Score(NamedTuple):
    # The mean over rows, in nats, and that mean's standard error.
    log_density: float
    standard_error: float
    n_rows: int


class Fit(NamedTuple):
    """What `Family.load` takes."""

    models: Mapping[int, Arrays]
    variables: Sequence[Variable]
    refinement: Arrays | None


def fit(
    family: Family,
    dataset: Dataset,
    options: Mapping[str, Any],
    n_models: int,
    seed: int,
    n_threads: int,
    seconds: float | None = None,
    client: Any = None,
) -> Fit:
    models: dict[int, Arrays] = {number: {} for number in range(n_models)}
    refinement, saved = None, list[Arrays | None]([None])
    if family.refines(options):
        refiner = family.refiner(dataset, seed)
        # Only the refinement follows weights, so no time limit may leave it out.
        usual = refiner.seconds if dataset.weights is None else min(refiner.seconds, seconds or np.inf)
        refinement = Refinement(
            usual, lambda: refiner.learner([*models.values()], n_models, None), partial(saved.__setitem__, 0)
        )
    job = Job(
        lambda: family.learner(dataset, options, seed),
        [Task(number, lambda: None, (seed, number)) for number in range(n_models)],
        Plan(iterations=1, seconds=seconds),
        lambda number, arrays, iterations: models.update({number: arrays}),
        useful_threads(dataset, n_threads),
        client=client,
        refinement=refinement,
    )
    try:
        while not job.wait(0.1):
            report(job.progress.fraction)
    finally:
        job.cancel()
    return Fit(models, dataset.variables, saved[0])


def hold_out(training: Dataset, rowids: Ints, rng: np.random.Generator) -> tuple[Dataset, Ints]:
    """Choose a fifth of a table's `rowids` to test on, and take them out of the rows that a generator is fitted to."""
    tested = np.sort(rng.choice(rowids, len(rowids) // _PARTS, replace=False))
    is_kept = ~np.isin(training.rowids, tested)
    if not len(tested) or not is_kept.any():
        raise Error(f"The table has too few rows to hold a fifth of them out; it needs at least {_PARTS}.")
    return training.take(is_kept), tested


def score(density: Density, cells: Cells) -> Score:
    """`cells` has every variable."""
    values = log_density(density, len(cells), cells, {}, {})
    with np.errstate(invalid="ignore"):
        error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return Score(float(values.mean()) if len(values) else np.nan, float(error), len(values))
