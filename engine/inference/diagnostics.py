"""Whether an ensemble has settled: what its models look like, how far they agree, and whether they fit the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.inference.checking import MOST_CHECKED_COLUMNS, check, summarize
from bayesloom.engine.inference.dependence import dependence_probability, partitioned
from bayesloom.engine.protocol import Dataset, Ensemble

# Advice is given when more than this share of the dependent pairs is expected to be miscalled.
_MOST_DOUBT = 0.1


class Diagnostics(NamedTuple):
    """How far an ensemble's models have settled. `CrossCat.diagnostics` and `Connection.diagnostics` return one.

    A score is the mean log-density of a row, in nats. `bayesloom.charts.diagnostics_chart` draws the three tables.

    Attributes
    ----------
    traces : pandas.DataFrame
        Each `model`'s `score` at each `iteration` of its analysis. Iterations up to 1 are fractions of the first,
        annealed fit.
    models : pandas.DataFrame
        A row for each `model`, with its `iterations`, `n_views`, `n_clusters` in all of its views, and last `score`.
    agreement : pandas.DataFrame
        For each `model0` and `model1`, a `value` from 0 to 1: of the pairs of variables that either puts in one view,
        the share that both do.
    advice : str or None
        A remark if the models' answers differ from the data, or if more models would change which columns seem
        dependent. None if there is nothing to remark on.
    """

    traces: pd.DataFrame
    models: pd.DataFrame
    agreement: pd.DataFrame
    advice: str | None


def diagnose(
    ensemble: Ensemble, dataset: Dataset, rng: np.random.Generator, numbers: Sequence[int] | None = None
) -> Diagnostics:
    """Diagnose an ensemble's convergence and fit. `numbers` names the models; the default counts from 0."""
    models = partitioned(ensemble, "A diagnosis")
    numbers = list(range(len(models)) if numbers is None else numbers)
    traces = pd.DataFrame(np.concatenate([model.trace for model in models]), columns=["iteration", "score"])
    traces.insert(0, "model", np.repeat(numbers, [len(model.trace) for model in models]))
    summary = pd.DataFrame(
        {
            "model": numbers,
            "iterations": [round(model.trace[-1, 0]) for model in models],
            "n_views": [len(model.n_clusters) for model in models],
            "n_clusters": [model.n_clusters.sum() for model in models],
            "score": [model.trace[-1, 1] for model in models],
        }
    )
    upper = np.triu_indices(len(models[0].view_of), 1)
    together = np.array([model.view_of[upper[0]] == model.view_of[upper[1]] for model in models], np.float32)
    both = (together @ together.T).astype(np.float64)
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    agreement = pd.DataFrame(
        {
            "model0": np.repeat(numbers, len(numbers)),
            "model1": np.tile(numbers, len(numbers)),
            "value": np.where(either > 0, both / np.maximum(either, 1), 1.0).ravel(),
        }
    )
    misfit = summarize(check(ensemble, dataset, rng)) if len(dataset.variables) <= MOST_CHECKED_COLUMNS else None
    remarks = filter(None, [misfit, advise(dependence_probability(ensemble), len(models))])
    return Diagnostics(traces, summary, agreement, " ".join(remarks) or None)


def advise(dependence: Floats, n_models: int) -> str | None:
    """A remark if more models would probably move many pairs across a dependence probability of one half."""
    if n_models == 1:
        return "One model cannot show how sure its findings are. Try 16."
    shares = dependence[np.triu_indices(len(dependence), 1)]
    disputed = shares[(shares > 0) & (shares < 1)]
    errors = np.sqrt(disputed * (1 - disputed) / n_models)
    n_miscalled = float(special.ndtr(-np.abs(disputed - 0.5) / errors).sum())
    if n_miscalled <= max(_MOST_DOUBT * np.sum(shares >= 0.5), 0.45):
        return None
    n_open = int(np.sum(np.abs(disputed - 0.5) < 2 * errors))
    return (
        f"The {n_models} models disagree about {n_open:,} of {len(shares):,} pairs of columns, enough that more "
        f"analysis would change the picture. Try {4 * n_models} models, or a longer time limit."
    )
