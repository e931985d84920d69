"""The sampling design of a table's rows: their survey weights, and the groups, or clusters, that were drawn whole."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.variables.guess import names_units
from bayesloom.engine.variables.values import factorize
from bayesloom.engine.variables.variable import Variable

# A key is remarked on if it has this many values, and overstates the evidence about some pair by this factor.
_FEWEST_UNITS, _CLEAR_INFLATION = 12, 1.5
_MOST_ROWS, _MOST_VARIABLES = 20_000, 30


def as_weights(column: "pd.Series[Any]", name: str) -> Floats | None:
    """Check a column of weights, and scale it to a largest of 1. None if all rows count alike."""
    column = column.infer_objects()
    if not types.is_numeric_dtype(column.dtype):
        raise Error(f"{name} must hold numbers, one for each row.")
    values = column.to_numpy(np.float64, na_value=np.nan)
    if n_unfit := int(np.sum(~(values >= 0) | np.isinf(values))):
        raise Error(f"{name} must hold a weight for each row, but {n_unfit:,} are blank, negative or infinite.")
    if len(values) and not values.any():
        raise Error(f"{name} must not be all zero.")
    return values / values.max() if len(values) and np.ptp(values) else None


def as_groups(column: "pd.Series[Any]", name: str) -> Ints | None:
    """Number a column's groups from 0, with each blank a group by itself. None if every row is one."""
    codes, distinct = factorize(column, name)
    codes = np.where(codes < 0, len(distinct) + np.cumsum(codes < 0), codes)
    found, groups = np.unique(codes, return_inverse=True)
    if len(found) == 1 and len(groups) > 1:
        raise Error(f"{name} puts all rows in one group, which leaves nothing to compare it with.")
    return None if len(found) == len(groups) else groups


def effective_rows(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted rows would give a mean as precisely."""
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def intraclass_correlation(values: Floats, groups: Ints, is_ordered: bool) -> float:
    """From 0 to 1, how much more alike two rows of a group are than any two. NaN marks a blank.

    That is the intraclass correlation of ordered values, and Cohen's kappa of labels.
    """
    values, groups = values[~np.isnan(values)], groups[~np.isnan(values)]
    sizes = np.bincount(groups)
    if not (n_pairs := sizes @ (sizes - 1)) or values.min() == values.max():
        return 0.0
    if is_ordered:
        scores = (values - values.mean()) / values.std()
        return float(np.clip(((np.bincount(groups, scores) ** 2).sum() - scores @ scores) / n_pairs, 0, 1))
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    together = np.unique(groups * len(counts) + codes, return_counts=True)[1]
    chance = counts @ counts / len(values) ** 2
    return float(np.clip((together @ (together - 1) / n_pairs - chance) / (1 - chance), 0, 1))


def mean_others_in_group(groups: Ints) -> float:
    """The mean number of other rows in a row's group.

    A chance association of two variables has 1 + that times their two likenesses of the variance that it would
    have in independent rows.
    """
    return float(np.bincount(groups)[groups].mean() - 1)


def find_repeated_key(
    names: Sequence[str], column_of: Callable[[int], "pd.Series[Any]"], variables: Sequence[Variable]
) -> tuple[str, str] | None:
    """The name of a column that shows the rows to be repeated measurements of some units, and a sentence on it."""
    for position in (position for position, name in enumerate(names) if names_units(name)):
        try:
            groups = as_groups(column_of(position), name := names[position])
        except Error:
            continue
        if groups is None or (n_units := groups.max() + 1) < _FEWEST_UNITS:
            continue
        # A code, such as a type's, is told from a unit's key by the few values that most rows have.
        if np.sum((np.bincount(groups) / len(groups)) ** 2) > 2 / _FEWEST_UNITS:
            continue
        rows = np.flatnonzero(groups % (1 + len(groups) // _MOST_ROWS) == 0)
        others = [variable for variable in variables if variable.name != name][:_MOST_VARIABLES]
        cells = ((each, each.encode(column_of(names.index(each.name)).iloc[rows])) for each in others)
        if _design_effect(cells, groups[rows]) >= _CLEAR_INFLATION:
            return name, (
                f"The {len(groups):,} rows are of {n_units:,} values of {name!r}, and those of one are alike. "
                "Counted as separate evidence, they can make unrelated columns look dependent."
            )
    return None


def _design_effect(cells: Iterable[tuple[Variable, Floats]], groups: Ints) -> float:
    """How many times the groups inflate the variance of an association, for the two variables most alike in them."""
    found = [0.0, 0.0]
    for variable, values in cells:
        found.append(
            intraclass_correlation(
                np.asarray(pd.Series(values).rank(), np.float64), groups, variable.support is not None
            )
        )
    return 1 + mean_others_in_group(groups) * float(np.prod(sorted(found)[-2:]))
