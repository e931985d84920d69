"""Fitting an ensemble outside the database, and scoring one on rows that it has not seen."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells
from bayesloom.engine.inference.densities import log_density
from bayesloom.engine.protocol import Dataset, Density, Family, Plan
from bayesloom.engine.running.jobs import Job, Refinement, useful_threads
from bayesloom.engine.running.runs import Task
from bayesloom.engine.variables.variable import Variable

_PARTS = 5
# A model is behind another if the difference is this many standard errors.
_CLEAR = 2.0


class FittedModels(NamedTuple):
    """Fitted models as arrays, in the order that `Family.load` takes them."""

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
) -> FittedModels:
    """Fit `n_models` models for one iteration, and their refinement if the family has one, and wait for the result."""
    models: dict[int, Arrays] = {number: {} for number in range(n_models)}
    refinement, saved = None, list[Arrays | None]([None])
    if family.refines(options):
        refiner = family.refiner(dataset, seed)
        refinement = Refinement(
            refiner.seconds_within(seconds, dataset),
            lambda: refiner.learner([*models.values()], n_models, None),
            partial(saved.__setitem__, 0),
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
    job.wait_as_step()
    return FittedModels(models, dataset.variables, saved[0])


def hold_out(training: Dataset, table: Dataset, rng: np.random.Generator) -> tuple[Dataset, Ints]:
    """Hold out a fifth of a table's rows, or of its groups. Returns the training rows that are left, and the rowids."""
    units = np.arange(len(table.rowids)) if table.groups is None else table.groups
    n_units = units.max(initial=-1) + 1
    tested = table.rowids[np.isin(units, rng.choice(n_units, n_units // _PARTS, replace=False))]
    is_kept = ~np.isin(training.rowids, tested)
    if not len(tested) or not is_kept.any():
        kind = "rows" if table.groups is None else "groups"
        raise Error(f"The table has too few {kind} to hold a fifth of them out; it needs at least {_PARTS}.")
    return training.take(is_kept), tested


def score(density: Density, cells: Cells) -> Floats:
    """Each row's log-density. `cells` has every variable."""
    return log_density(density, len(cells), cells, {}, {})


@np.errstate(invalid="ignore")
def rank(scores: Sequence[Floats]) -> pd.DataFrame:
    """Rank models by their scores of the same rows, which are empty for a model that has none.

    Each has its mean `log_density` with a `standard_error`, and its `n_rows`. Those errors are mostly that some rows
    are odd to every model, so the `verdict` rests on each row's own difference from the best model: the mean that it is
    `behind`, and that mean's `behind_error`.
    """

    def mean_and_error(values: Floats) -> tuple[float, float]:
        error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return float(values.mean()) if len(values) else np.nan, float(error)

    table = pd.DataFrame(map(mean_and_error, scores), columns=["log_density", "standard_error"])
    table["n_rows"] = [len(own) for own in scores]
    best = scores[int(np.argmax(table["log_density"].fillna(-np.inf)))]
    gaps = (np.where(best == own, 0.0, best - own) if len(own) == len(best) else own[:0] for own in scores)
    table[["behind", "behind_error"]] = list(map(mean_and_error, gaps))
    is_behind = (table["behind"] > _CLEAR * table["behind_error"]) | np.isinf(table["behind"])
    is_level = table["behind"].notna() & ~is_behind
    verdicts = np.select([is_behind, is_level], ["behind", "tied" if is_level.sum() > 1 else "best"], "")
    return table.assign(verdict=pd.array([verdict or None for verdict in verdicts.tolist()], "string"))
