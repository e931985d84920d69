"""What is handed to `fit` and its kin: a table, and the vectors that go with its rows."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import Frame, as_pandas, is_frame
from bayesloom.engine.notes import warn
from bayesloom.engine.variables.design import as_groups, as_weights

T = TypeVar("T")

# Two names are nearly the same if they share this much of their letters.
_NEARLY = 0.75


def as_table(data: Any) -> Frame:
    """A frame as it is, and rows in any other form as an array. Numbers beside text stay numbers."""
    is_array = isinstance(data, list | tuple) or hasattr(data, "__array__") or hasattr(data, "toarray")
    if is_frame(data) or not is_array or getattr(getattr(data, "dtype", None), "names", None):
        return data
    try:
        array = check_array(data, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        raise Error(str(error)) from None
    return np.array(data, object) if array.dtype.kind in "SU" else array


def warn_of_misnamed_columns(given: Iterable[Any], modelled: Iterable[Any], fitted: Iterable[Any]) -> None:
    """A modelled column that is absent counts as blank. That is seldom meant if a new one has nearly its name."""
    present, known = ({label for label in labels if isinstance(label, str)} for labels in (given, fitted))
    absent = {label.lower(): label for label in modelled if isinstance(label, str) and label not in present}
    for label in sorted(present - known) if absent else ():
        if nearest := difflib.get_close_matches(label.lower(), absent, n=1, cutoff=_NEARLY):
            warn(
                f"Column {label!r} is not used, and {absent[nearest[0]]!r} counts as blank. Rename it if they are one."
            )


def align_with_rows(values: Any, frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """One value for each row. A Series with the frame's index labels is matched by those, and all else by position."""
    values = as_pandas(values)
    if not isinstance(values, pd.Series):
        array = values if isinstance(values, list | tuple) else np.asarray(values)
        values = pd.Series(array) if np.ndim(array) == 1 else None
    elif not values.index.equals(frame.index) and values.index.is_unique and frame.index.isin(values.index).all():
        values = values.reindex(frame.index)
    if values is None or len(values) != len(frame):
        raise Error(f"{name} must hold {len(frame):,} values, one for each row.")
    column: pd.Series[Any] = values.set_axis(frame.index)
    return column


class WeightsAndGroups(NamedTuple):
    weights: Floats | None
    groups: Ints | None
    # What each of the frame's own columns was taken for.
    roles: dict[Any, str]


def read_weights_and_groups(frame: pd.DataFrame, sample_weight: Any, groups: Any) -> WeightsAndGroups:
    """Read the sampling design that `fit` is given. Each is None, a column's name, or a value for each row."""
    roles = {}

    def read(given: Any, name: str, role: str, convert: "Callable[[pd.Series[Any], str], T]") -> T | None:
        if given is None:
            return None
        if isinstance(given, str) and given not in frame.columns:
            raise unknown("column", given, frame.columns)
        column = align_with_rows(frame[given] if isinstance(given, str) else given, frame, name)
        if types.is_hashable(column.name) and column.name in frame.columns and column.equals(frame[column.name]):
            roles[column.name] = role
        return convert(column, name)

    weights = read(sample_weight, "sample_weight", "the weights", as_weights)
    return WeightsAndGroups(weights, read(groups, "groups", "the groups", as_groups), roles)
