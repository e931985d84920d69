"""Why a cell is predicted as it is: what each of the row's other cells does, or would do, to it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.inference.densities import surprisals
from bayesloom.engine.inference.information import Information
from bayesloom.engine.inference.prediction import predict
from bayesloom.engine.protocol import Ensemble
from bayesloom.engine.variables.variable import Variable

_DRAWS = 300
_LEVELS = np.linspace(0.025, 0.975, 20)


def explain(
    ensemble: Ensemble, variables: Sequence[Variable], row: Floats, target: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Explain a prediction by leaving out each other cell in turn. Gives a row for each, the most telling first.

    For a cell that has a value: `prediction_without` it; its `influence`, from 0 to 1, which is how far hiding it moves
    the target's distribution; and the `surprise`, in nats, that it adds to the target's own value. For a blank: the
    `information`, in nats, that filling it would give about the target.
    """
    others = np.delete(np.arange(len(variables)), target)
    is_blank = np.isnan(row[others])
    # The whole row without the target, and then the same without each other cell in turn.
    variants = np.tile(row, (len(others) + 1, 1))
    variants[:, target] = variants[np.arange(1, len(variants)), others] = np.nan

    given = {j: variants[:, j] for j in others.tolist()}
    cells = given | {target: np.full(len(variants), row[target])}
    [surprisal] = surprisals(ensemble, len(variables), cells, [target]).T
    information = np.full(len(others), np.nan)
    if is_blank.any():
        measure = Information(ensemble, variables, rng, _DRAWS, given={j: row[[j]] for j in others[~is_blank].tolist()})
        information[is_blank] = np.maximum(measure.pairwise(others[is_blank], np.array([target])), 0)
    predictions = variables[target].decode(predict(ensemble, variables, given, target).values[1:])
    table = pd.DataFrame(
        {
            "name": pd.Series([variables[j].name for j in others.tolist()], dtype=object),
            "value": pd.Series([variables[j].decode(row[[j]]).iloc[0] for j in others.tolist()], dtype=object),
            "prediction_without": predictions.mask(is_blank),
            "influence": np.where(is_blank, np.nan, _distances(ensemble, variants, target, variables[target])),
            "surprise": np.where(is_blank, np.nan, surprisal[0] - surprisal[1:]),
            "information": information,
        }
    )
    return table.sort_values(["influence", "information"], ascending=False, kind="stable")


def _distances(ensemble: Ensemble, variants: Floats, target: int, variable: Variable) -> Floats:
    """From the first row's distribution to each other's: total variation for labels, the widest cdf gap for numbers."""
    if variable.labels is not None:
        probabilities = ensemble.predict_labels(variants, target)
        return np.asarray(np.abs(probabilities[1:] - probabilities[0]).sum(1) / 2)
    whole, marginals = ensemble.predict_numbers(variants[:1], target), ensemble.predict_numbers(variants, target)
    cdfs = np.array([marginals.cdf(whole.quantile(level).repeat(len(variants))) for level in _LEVELS])
    return np.asarray(np.abs(cdfs[:, 1:] - cdfs[:, :1]).max(0))
