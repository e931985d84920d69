"""From the cells of a table to floats. `engine/variables/values.py` says what a column holds, and reads it."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import suggest
from bayesloom.engine.models.data.checks import InvalidInput
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.variables import values

# For each column, its labels, or None if it holds numbers.
ColumnLabels = list[list[Any] | None]


def _columns(table: RawTable) -> Iterable[tuple[Hashable, Any]]:
    return table.items() if isinstance(table, pd.DataFrame) else enumerate(np.ascontiguousarray(table.T))


def _series(column: Any) -> "pd.Series[Any]":
    if isinstance(column, pd.Series):
        return column
    return pd.Series(column, dtype=object if column.dtype.kind in "OUS" else None, copy=False)


def holds_labels(table: RawTable) -> list[bool]:
    """Which columns hold something other than numbers or times."""
    if isinstance(table, np.ndarray) and table.dtype.kind in "fiu":
        return [False] * table.shape[1]

    def is_labelled(position: int) -> bool:
        column = _series(table.iloc[:, position] if isinstance(table, pd.DataFrame) else table[:, position])
        is_blank = column.dtype == object and not column.notna().any()
        return not (is_blank or values.holds_numbers(column) or values.holds_times(column))

    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [table.dtype] * table.shape[1]
    # Taking a column out of a frame is slow, and most dtypes leave no doubt.
    return [
        dtype.kind not in "fiu" and (isinstance(dtype, pd.StringDtype | pd.CategoricalDtype) or is_labelled(position))
        for position, dtype in enumerate(dtypes)
    ]


def as_python_value(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def sort_if_comparable(labels: Iterable[Any]) -> list[Any]:
    listed = list(labels)
    try:
        return sorted(listed)
    except TypeError:  # Labels of mixed types have no order.
        return listed


def merge_labels(lists: Iterable[list[Any] | None]) -> list[Any] | None:
    present = [labels for labels in lists if labels is not None]
    return list(dict.fromkeys(label for labels in present for label in labels)) if present else None


def encode_labels(column: Any, known: list[Any], name: Hashable, unseen: str) -> Floats:
    """Encode labels as their positions in `known`.

    One that is unseen is appended ("learn"), is refused ("error"), or is encoded one past the end ("score").
    """
    codes, found = values.codes_and_values(column, name)
    distinct = [as_python_value(label) for label in found.tolist()]
    positions = {label: position for position, label in enumerate(known)}
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    offered = column.dtype.categories.tolist() if is_declared and unseen == "learn" else distinct
    if fresh := [label for label in offered if label not in positions]:
        if unseen == "learn":
            known.extend(fresh if is_declared else sort_if_comparable(fresh))
            positions = {label: position for position, label in enumerate(known)}
        elif unseen == "error":
            listed = ", ".join(map(repr, known[:10])) + ", ..." * (len(known) > 10)
            hint = suggest(fresh[0], known) if len(known) > 10 else ""
            raise InvalidInput(
                f"Column {name!r} holds {fresh[0]!r}, which is not among the model's labels: {listed}.{hint}"
            )
    return np.array([*(positions.get(label, len(known)) for label in distinct), np.nan])[codes]


def encode(table: RawTable, labels: ColumnLabels, unseen: str) -> Floats:
    """Encode every column. An array of numbers comes back as it is, so that a memory map stays on disk."""
    if all(known is None for known in labels) and (numbers := _as_numbers(table)) is not None:
        return numbers
    columns = np.empty(table.shape[::-1])
    for coded, (name, column), known in zip(columns, _columns(table), labels, strict=True):
        coded[:] = encode_column(column, known, name, unseen)
    return columns.T


def _as_numbers(table: RawTable) -> Floats | None:
    """The cells, if they are plain numbers."""
    if isinstance(table, pd.DataFrame):
        # A short frame is quicker to convert than to ask for its dtypes.
        if len(table) <= 1000:
            table = table.to_numpy()
        elif all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(table.dtypes)):
            table = table.to_numpy(np.float64)
    return table if isinstance(table, np.ndarray) and table.dtype.kind in "fiub" else None


def encode_column(column: Any, known: list[Any] | None, name: Hashable, unseen: str) -> Floats:
    if known is not None:
        return encode_labels(column, known, name, unseen)
    series = _series(column)
    # Among numbers, true and false are 1 and 0.
    is_truth = series.dtype == object and pd.api.types.infer_dtype(series) == "boolean"
    return values.as_numbers(
        series.astype("boolean") if is_truth else series, name, "The model takes numbers there: leave the column out"
    )
