"""Between the cells of a table and floats."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.models.data.reading import RawTable

# For each column, its labels, or None if it holds numbers.
Labels = list[list[Any] | None]


def _columns(table: RawTable) -> Iterable[tuple[Hashable, Any]]:
    return table.items() if isinstance(table, pd.DataFrame) else enumerate(np.ascontiguousarray(table.T))


def holds_labels(table: RawTable) -> list[bool]:
    """Which columns hold something other than numbers."""
    if isinstance(table, np.ndarray) and table.dtype.kind in "fiu":
        return [False] * table.shape[1]
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "empty")

    def is_labelled(position: int) -> bool:
        column = table.iloc[:, position] if isinstance(table, pd.DataFrame) else table[:, position]
        return types.infer_dtype(column[pd.notna(column)]) not in numeric

    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [table.dtype] * table.shape[1]
    return [dtype.kind not in "fiu" and (dtype != np.object_ or is_labelled(j)) for j, dtype in enumerate(dtypes)]


def plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def in_order(labels: Iterable[Any]) -> list[Any]:
    listed = list(labels)
    try:
        return sorted(listed)
    except TypeError:  # Labels of mixed types have no order.
        return listed


def union(lists: Iterable[list[Any] | None]) -> list[Any] | None:
    present = [labels for labels in lists if labels is not None]
    return list(dict.fromkeys(label for labels in present for label in labels)) if present else None


def encode_labels(column: Any, known: list[Any], name: Hashable, unseen: str) -> Floats:
    """Positions in `known`. An unseen label is appended ("learn"), is an "error", or is coded one past the end."""
    declared, values = isinstance(column.dtype, pd.CategoricalDtype), getattr(column, "array", column)
    try:
        # Without a hint, pandas makes a hash table as long as the column.
        codes, found = (values.codes, values.categories) if declared else pd.factorize(column, size_hint=64)
    except TypeError:
        raise Error(f"Column {name!r} of X holds a value that cannot be a label, such as a list.") from None
    distinct = [plain(label) for label in found.tolist()]
    positions = {label: position for position, label in enumerate(known)}
    if fresh := [label for label in distinct if label not in positions]:
        if unseen == "learn":
            known.extend(fresh if declared else in_order(fresh))
            positions = {label: position for position, label in enumerate(known)}
        elif unseen == "error" and (used := [label for label in fresh if (codes == distinct.index(label)).any()]):
            listed = ", ".join(map(repr, known[:10])) + ", ..." * (len(known) > 10)
            hint = suggest(used[0], known) if len(known) > 10 else ""
            raise Error(f"Column {name!r} holds {used[0]!r}, which is not among the model's labels: {listed}.{hint}")
    return np.array([*(positions.get(label, len(known)) for label in distinct), np.nan])[codes]  # type: ignore[no-any-return]


def encode(table: RawTable, labels: Labels, unseen: str) -> Floats:
    """An array of numbers comes back as it is, so that a memory map stays on disk."""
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
    values = column if isinstance(column, pd.Series) else pd.Series(column)
    if values.dtype.kind not in "fiub":
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        if len(text := values[parsed.isna() & values.notna()]):
            raise Error(f"Column {name!r} of X holds {text.iloc[0]!r}, but the model takes numbers there.")
        values = parsed
    return values.to_numpy(np.float64, na_value=np.nan)


def label_array(labels: Sequence[Any]) -> Any:
    """Labels as an array of their own dtype if they share one, and otherwise of objects."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


@lru_cache(maxsize=1024, typed=True)
def label_index(*labels: Any) -> "pd.Index[Any]":
    """Labels in the dtype that pandas would infer. That takes long, so each is made once: do not change it."""
    index: pd.Index[Any] = pd.Index(label_array(labels), tupleize_cols=False).infer_objects()
    return index


def decode(rows: Floats, labels: Labels, names: Sequence[Hashable] | None) -> Any:
    """A DataFrame if the columns have names, and otherwise an array, which is flat if there is one column."""
    if all(known is None for known in labels):
        if names is not None:
            return pd.DataFrame(rows, columns=list(names), copy=False)
        return rows[:, 0] if len(labels) == 1 else rows
    columns = list(rows.T)
    for position, known in enumerate(labels):
        if known is not None:
            choices = label_array(known) if names is None else label_index(*known).array
            columns[position] = choices.take(columns[position].astype(np.intp))
    if names is not None:
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
    if len(columns) == 1:
        return columns[0]
    return np.stack(columns, axis=1, dtype=None if len({column.dtype for column in columns}) == 1 else object)
