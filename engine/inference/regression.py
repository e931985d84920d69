"""Least squares on a table's real rows, with blanks imputed many times over; or on simulated rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.inference.imputation import LinearImputer
from bayesloom.engine.inference.pooling import checked_interval, combine
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.variables.design import effective_rows
from bayesloom.engine.variables.variable import Variable

DEFAULT_INTERVAL = 0.95

# There are as many imputations as this many visits to cells allow. With the most, and half of the information
# missing, their noise is a fourteenth of a standard error.
_WORK, _FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS = 3_000_000, 10, 100


class _Fit(NamedTuple):
    # Indexed by term.
    coefficients: "pd.Series[float]"
    variances: "pd.Series[float]"
    # Each label's first term, which has no coefficient of its own.
    baselines: list[str]
    freedom: float


def regress(
    ensemble: Callable[[], Ensemble],
    dataset: Dataset,
    target: int,
    predictors: Sequence[int],
    rng: np.random.Generator,
    n_samples: int | None = None,
    interval: float = DEFAULT_INTERVAL,
) -> pd.DataFrame:
    """By `variable`: its `coefficient`, that one's `standard_error`, and the `low` and `high` ends of its interval.

    The target is left out of the predictors. Each label has a coefficient, the first being 0. The models are not
    asked for if there is no blank to fill, and no `n_samples` to simulate in place of the real rows.
    """
    variables, interval = dataset.variables, checked_interval(interval)
    if variables[target].labels is not None:
        raise Error(f"Only a number can be regressed, and {variables[target].name!r} is {variables[target].stattype}.")
    if not (predictors := [j for j in predictors if j != target]):
        raise Error(f"{variables[target].name!r} needs some other variable to be regressed on.")
    chosen, n_rows = [target, *predictors], n_samples or len(dataset.rowids)
    width = sum(1 if (labels := variables[j].labels) is None else min(len(labels), n_rows) for j in predictors)
    advice = "Ask for fewer samples." if n_samples else "Give fewer predictors."
    require_memory(32 * (n_rows + width) * (width + 2), f"A regression on {n_rows:,} rows", advice)
    real, described = np.array([dataset.column(j) for j in chosen]), [variables[j] for j in chosen]

    if n_samples is None:
        tables = _completed(ensemble, dataset, chosen, real, rng)
        fits = [_fit(cells, described, real, dataset.weights, dataset.groups) for cells in tables]
    else:
        drawn = simulate(ensemble(), len(variables), n_samples, chosen, {}, {}, rng)
        fit, n_real = _fit(drawn, described, drawn), _count_evidence(dataset, real)
        # More samples lessen their own noise, but know no more than the real rows did.
        freedom = min(fit.freedom, n_real - len(fit.coefficients))
        fits = [fit._replace(variances=fit.variances * (1 + n_samples / n_real), freedom=freedom)]

    estimates, variances = np.array([(fit.coefficients, fit.variances) for fit in fits]).swapaxes(0, 1)
    pooled = combine(estimates, variances, min(fit.freedom for fit in fits), interval)
    table = pooled[["estimate", "standard_error", "low", "high"]].rename(columns={"estimate": "coefficient"})
    table = table.reindex(range(len(table) + len(fits[0].baselines)))
    table.loc[len(pooled) :, "coefficient"] = 0.0
    table.insert(0, "variable", [*fits[0].coefficients.index, *fits[0].baselines])
    return table.sort_values("variable", ignore_index=True)


def _completed(
    ensemble: Callable[[], Ensemble], dataset: Dataset, chosen: Sequence[int], real: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    if not np.isnan(real).any():
        yield real
        return
    imputer = LinearImputer(ensemble(), dataset, chosen)
    count = int(np.clip(_WORK // max(imputer.work, 1), _FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS))
    for fills in imputer.completions(count, rng):
        cells = real.copy()
        for variable, values in fills.items():
            cells[chosen.index(variable), imputer.blanks[variable]] = values
        yield cells


def _count_evidence(dataset: Dataset, real: Floats) -> float:
    """The rows, or else the groups, that have the regression's most often blank variable."""
    is_known = ~np.isnan(real[np.isnan(real).sum(1).argmax()])
    weights = is_known * (np.ones(1) if dataset.weights is None else dataset.weights)
    if dataset.groups is not None:
        weights = np.bincount(dataset.groups, weights).astype(np.float64)
    return max(effective_rows(weights), 1)


def _design(cells: Floats, variables: Sequence[Variable], seen: Floats) -> tuple[Floats, list[str], list[str]]:
    """The predictors' terms, their names and the baselines. One that does not apply is its mean or its first label.

    Only the labels `seen` have terms, so that all imputations have the same.
    """
    terms, names, baselines = [np.empty((0, cells.shape[1]))], [], []
    for variable, values, own in zip(variables, cells, seen, strict=True):
        if not len(own := own[np.isfinite(own)]):
            continue
        if variable.labels is None:
            present = values[~np.isnan(values)]
            names.append(variable.name)
            terms.append(np.nan_to_num(values, nan=present.mean() if len(present) else 0)[None])
        else:
            codes = np.unique(own)
            baseline, *dummies = (f"{variable.name}_dum_{label}" for label in variable.labels[codes.astype(np.intp)])
            baselines.append(baseline)
            names += dummies
            terms.append(1.0 * (codes[1:, None] == values))
    return np.concatenate(terms), names, baselines


def _fit(
    cells: Floats,
    variables: Sequence[Variable],
    seen: Floats,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> _Fit:
    """`cells` is (n_variables, n_rows), with the response first. A row with an informative blank is left out."""
    weights = np.ones(cells.shape[1]) if weights is None else weights
    is_used = np.isfinite(cells[0]) & ~np.isinf(cells).any(0) & (weights > 0)
    if not is_used.any():
        raise Error("Every row has a blank in it that cannot be filled. Give fewer predictors.")
    response, shares = cells[0, is_used], weights[is_used] / weights[is_used].sum()
    groups = None if groups is None else groups[is_used]
    terms, names, baselines = _design(cells[1:, is_used], variables[1:], seen[1:])

    # In standard units, the idea of a negligible direction does not depend on the columns' own.
    means, scales = terms @ shares, np.where(np.ptp(terms, axis=1) > 0, terms.std(1), np.inf)
    matrix = np.vstack([np.ones(len(response)), (terms - means[:, None]) / scales[:, None]])
    sizes, directions = np.linalg.eigh((matrix * shares) @ matrix.T)
    is_kept = sizes > 1e-11 * sizes.max()
    inverse = directions[:, is_kept] / sizes[is_kept] @ directions[:, is_kept].T
    standard = inverse @ (matrix @ (shares * response))

    to_units = np.diag(np.append(1, 1 / scales))
    to_units[0, 1:] = -means / scales
    # How far each row's response moves each coefficient.
    pulls = (to_units @ inverse) @ (matrix * shares)
    variances, freedom = _variances(pulls, response - standard @ matrix, shares, groups, int(is_kept.sum()))
    # Terms that stand in for each other have a coefficient only together.
    variances[1:][np.abs(directions[1:, ~is_kept]).max(1, initial=0) > 1e-6] = np.nan
    index = ["intercept", *names]
    return _Fit(pd.Series(to_units @ standard, index), pd.Series(variances, index), baselines, freedom)


def _variances(
    pulls: Floats, residuals: Floats, shares: Floats, groups: Ints | None, rank: int
) -> tuple[Floats, float]:
    """The coefficients', and the degrees of freedom.

    A sandwich allows for uneven noise, for weights and for groups, but is too small for a term that few rows have.
    So, as Angrist and Pischke advise, the classical variance stands where it is the larger.
    """
    n_rows = len(residuals)
    n_groups = n_rows if groups is None else len(np.unique(groups))
    if n_rows <= rank or n_groups < 2:
        return np.full(len(pulls), np.nan), np.nan
    effects, freedom = pulls * residuals, float(n_rows - rank)
    classical = (pulls**2).sum(1) * (shares @ residuals**2) * n_rows / freedom
    if groups is None:
        return np.maximum((effects**2).sum(1) * n_rows / freedom, classical), freedom
    sandwich = np.array([(np.bincount(groups, own) ** 2).sum() for own in effects])
    return np.maximum(sandwich * n_groups / (n_groups - 1) * (n_rows - 1) / freedom, classical), n_groups - 1.0
