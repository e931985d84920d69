"""Guess a column's stattype from its dtype, its values and its name."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.variables.variable import as_numbers, is_datetime

IGNORE = "ignore"

_CODE_WORDS = {
    "id",
    "code",
    "key",
    "type",
    "class",
    "category",
    "zip",
    "zipcode",
    "postcode",
    "nbr",
    "status",
}
_COUNT_WORDS = {"n", "num", "number", "count", "counts", "visits", "children", "times"}
# Below this many values, all of them being distinct says nothing.
_FEWEST_FOR_KEY = 10
_MOST_CLOSED_LABELS = 100


class Guess(NamedTuple):
    stattype: str
    reason: str


def guess_stattype(name: str, column: "pd.Series[Any]") -> Guess:
    values = column.dropna()
    n_distinct = values.nunique()
    if n_distinct == 0:
        return Guess(IGNORE, "every cell is blank")
    if n_distinct == 1:
        return Guess(IGNORE, "it has only one value")
    if types.is_bool_dtype(values.dtype):
        return Guess("boolean", "it is true or false")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return Guess("ordinal", "its categories are ordered")
    if is_datetime(values.dtype):
        return Guess("datetime", "it holds dates or times")
    if types.is_timedelta64_dtype(values.dtype):
        return Guess("numerical", "it holds durations")
    if types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float", "decimal"):
        return _guess_numbers(name, as_numbers(values, name), n_distinct)
    return _guess_labels(len(values), n_distinct)


def _guess_labels(n_values: int, n_distinct: int) -> Guess:
    if n_values >= _FEWEST_FOR_KEY and n_distinct > 0.9 * n_values:
        return Guess(IGNORE, "nearly every value is different, as in a key or free text")
    if n_distinct > _MOST_CLOSED_LABELS:
        return Guess("unbounded_nominal", f"it has {n_distinct:,} labels, and more would be no surprise")
    return Guess("nominal", f"it has {n_distinct} labels")


def _guess_numbers(name: str, values: "np.ndarray[Any, Any]", n_distinct: int) -> Guess:
    if not np.isfinite(values).all() or (values % 1 != 0).any():
        return Guess("numerical", "it holds measurements")
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if values.min() >= 0 and words and {words[0], words[-1]} & _COUNT_WORDS and words[-1] not in _CODE_WORDS:
        return Guess("counts", "it holds whole numbers, and its name says that they count something")
    if words and words[-1] in _CODE_WORDS:
        if len(values) >= _FEWEST_FOR_KEY and n_distinct > 0.5 * len(values):
            return Guess(IGNORE, "its name and its many distinct values mark it as an identifier")
        return _guess_labels(len(values), n_distinct)._replace(reason="its name marks its numbers as codes")
    if len(values) >= _FEWEST_FOR_KEY and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return Guess(IGNORE, "it numbers the rows")
    if n_distinct == 2:
        return Guess("nominal", "it has only two values")
    few_and_scattered = n_distinct <= min(8, len(values) / 10) and np.ptp(values) > 20 * n_distinct
    if few_and_scattered:
        return Guess("nominal", f"its {n_distinct} values lie far apart, as codes do")
    if np.mean(values == 0) >= 0.3:
        return Guess("numerical", "it holds whole numbers, with a spike at zero")
    return Guess("numerical", "it holds whole numbers")
