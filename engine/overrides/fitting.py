"""Fitting the overrides that a user declared, in an order in which each one's inputs come first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.overrides.conditionals import Conditional, LabelConditional, NumberConditional
from bayesloom.engine.overrides.noise import learn_noise
from bayesloom.engine.overrides.predictors import Examples, fit_predictor
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import Variable

MOST_ROWS = 20_000
_LEAST_ROWS = 10
_N_LANDMARKS = 17
_PILE_ROWS = 5


class Override(NamedTuple):
    """An override as it was declared. Variables are given by their positions."""

    target: int
    inputs: Sequence[int]
    name: str
    # A built-in model's name, an estimator or a function.
    using: Any
    arguments: Mapping[str, Any]


class FittedOverrides(NamedTuple):
    """All of a generator's overrides, fitted to its table."""

    variables: Sequence[Variable]
    overrides: Sequence[Override]
    # By target, each after those of its inputs.
    conditionals: Mapping[int, Conditional]
    # Quantiles of each number that is a target or an input, from which an integral over it starts.
    landmarks: Mapping[int, Floats]

    def table(self) -> pd.DataFrame:
        """A row for each override: the `name`, what it is `given`, the `model`, `n_rows` and `typical_error`."""
        rows = [
            (
                self.variables[override.target].name,
                ", ".join(self.variables[j].name for j in override.inputs),
                override.name,
                self.conditionals[override.target].n_rows,
                self.conditionals[override.target].typical_error,
            )
            for override in self.overrides
        ]
        types = {"name": "string", "given": "string", "model": "string", "n_rows": "int64", "typical_error": "float64"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)


def fit_overrides(overrides: Sequence[Override], dataset: Dataset) -> FittedOverrides:
    """Check some overrides and fit them to a table; an error if they run in a circle."""
    variables, by_target = dataset.variables, {override.target: override for override in overrides}
    for override in overrides:
        _check_override(override, variables)
    try:
        order = list(TopologicalSorter({target: by_target[target].inputs for target in by_target}).static_order())
    except CycleError as error:
        circle = " to ".join(repr(variables[j].name) for j in error.args[1])
        raise Error(f"Overrides cannot run in a circle, and these lead from {circle}.") from None
    columns = {j: dataset.column(j) for j in order}
    variables = [_without_incidental_ends(v, columns[j]) if j in by_target else v for j, v in enumerate(variables)]
    dataset = replace(dataset, variables=variables)
    conditionals = {j: _fit_conditional(by_target[j], dataset, columns) for j in order if j in by_target}
    levels = np.linspace(0, 1, _N_LANDMARKS)
    numbers = [j for j in order if variables[j].labels is None]
    return FittedOverrides(variables, overrides, conditionals, {j: np.nanquantile(columns[j], levels) for j in numbers})


def _without_incidental_ends(variable: Variable, values: Floats) -> Variable:
    """The variable without the ends at which its data happen to stop. An end where rows pile up, as at a cap, stays."""
    if (support := variable.support) is None or variable.labels is not None:
        return variable
    least = support.least if (values == support.least).sum() >= _PILE_ROWS else -np.inf
    most = support.most if (values == support.most).sum() >= _PILE_ROWS else np.inf
    return replace(variable, support=support._replace(least=least, most=most))


def _check_override(override: Override, variables: Sequence[Variable]) -> None:
    target = variables[override.target]
    if override.target in override.inputs:
        raise Error(f"{target.name!r} cannot be given itself.")
    if target.support is not None and target.support.wraps:
        raise Error(f"{target.name!r} is cyclic, and an override's noise does not wrap round. Make it numerical.")
    for variable in (variables[j] for j in (override.target, *override.inputs)):
        if variable.informative_blanks:
            raise Error(
                f"{variable.name!r} has informative blanks, so it cannot be in the override for {target.name!r}."
            )


def _fit_conditional(override: Override, dataset: Dataset, columns: Mapping[int, Floats]) -> Conditional:
    """Fit one override's predictor, and then its noise to the errors of held-out predictions."""
    target, members = dataset.variables[override.target], [override.target, *override.inputs]
    is_whole = np.isfinite([columns[j] for j in members]).all(0)
    rows = _subsample(np.flatnonzero(is_whole if dataset.weights is None else is_whole & (dataset.weights > 0)))
    _require_enough(len(rows), f"have {target.name!r} and all that it is given")
    values, *inputs = (columns[j][rows] for j in members)
    weights = None if dataset.weights is None else dataset.weights[rows] / dataset.weights[rows].mean()
    examples = Examples(target, [dataset.variables[j] for j in override.inputs], values, inputs, weights)
    predict, held_out = fit_predictor(override.name, override.using, override.arguments, examples)
    weights = np.ones(len(rows)) if weights is None else weights

    if target.labels is not None:
        codes, held_out = values.astype(np.intp), np.nan_to_num(held_out)
        frequencies = np.bincount(codes, weights, len(target.labels)) / len(rows)
        slip_rate = _fit_slip_rate(held_out[np.arange(len(rows)), codes], frequencies[codes], weights)
        error = float(np.average(held_out.argmax(1) != codes, weights=weights))
        return LabelConditional(override.target, override.inputs, predict, len(rows), error, slip_rate, frequencies)
    is_answered, support = np.isfinite(held_out), target.support or Support()
    _require_enough(n_rows := int(is_answered.sum()), f"get a number from {override.name}")
    values, held_out, weights = values[is_answered], held_out[is_answered], weights[is_answered]
    noise, error = learn_noise(values, held_out, weights, support.step), float(np.median(np.abs(values - held_out)))
    return NumberConditional(override.target, override.inputs, predict, n_rows, error, noise, support)


def _subsample(rows: Ints) -> Ints:
    return rows if len(rows) <= MOST_ROWS else np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))


def _require_enough(n_rows: int, which: str) -> None:
    if n_rows < _LEAST_ROWS:
        raise Error(f"An override needs {_LEAST_ROWS} rows to learn its noise from, and only {n_rows} {which}.")


def _fit_slip_rate(predicted: Floats, usual: Floats, weights: Floats) -> float:
    """The likeliest share of labels that ignore the prediction, counting half a slip more than were seen. By EM."""
    rate = 0.5
    for _ in range(100):
        slips = rate * usual / (rate * usual + (1 - rate) * predicted)
        rate = float(weights @ slips + 0.5) / (len(weights) + 1)
    return rate
