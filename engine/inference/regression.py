"""A linear summary of what the models believe, fitted to simulated rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Density
from bayesloom.engine.variables.variable import Variable

DEFAULT_ROWS = 100


def regress(
    density: Density,
    variables: Sequence[Variable],
    target: int,
    predictors: Sequence[int],
    n_rows: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Least-squares `coefficient`s, by `variable`. Each simulated label has one, the first being 0.

    The target is left out of the predictors. Where one does not apply, it counts as its mean or its first label.
    """
    if variables[target].labels is not None:
        raise Error(f"Only a number can be regressed, and {variables[target].name!r} is {variables[target].stattype}.")
    if not (predictors := [j for j in predictors if j != target]):
        raise Error(f"{variables[target].name!r} needs some other variable to be regressed on.")
    width = sum(1 if (labels := variables[j].labels) is None else min(len(labels), n_rows) for j in predictors)
    require_memory(32 * n_rows * (width + 2), f"A regression on {n_rows:,} rows", "Ask for fewer samples.")
    drawn = simulate(density, len(variables), n_rows, [target, *predictors], {}, {}, rng)
    response, *columns = drawn[:, np.isfinite(drawn[0]) & ~np.isinf(drawn).any(0)]
    if not len(response):
        raise Error("Every simulated row has a blank in it. Ask for more samples, or for fewer variables.")

    names, baselines, design = [], [], []
    for variable, values in zip((variables[j] for j in predictors), columns, strict=True):
        if not len(present := values[~np.isnan(values)]):
            continue
        values = np.nan_to_num(values, nan=present.mean() if variable.labels is None else present.min())
        if variable.labels is None:
            names.append(variable.name)
            design.append(values[None])
        else:
            codes = np.unique(values)
            baseline, *dummies = (f"{variable.name}_dum_{label}" for label in variable.labels[codes.astype(np.intp)])
            baselines.append(baseline)
            names += dummies
            design.append(codes[1:, None] == values)
    matrix = np.concatenate([np.empty((0, len(response))), *design]).T
    # In standard units, the solver's idea of a negligible direction does not depend on the columns' own.
    means, scales = matrix.mean(0), np.where(matrix.std(0) > 0, matrix.std(0), 1)
    slopes = np.linalg.lstsq((matrix - means) / scales, response - response.mean(), rcond=None)[0] / scales
    coefficients = [response.mean() - means @ slopes, *slopes, *[0.0] * len(baselines)]
    table = pd.DataFrame({"variable": ["intercept", *names, *baselines], "coefficient": coefficients})
    return table.sort_values("variable", ignore_index=True)
