"""Users' tables and sequences as the floats that models see: a number, a label's position, or NaN for a blank."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, suggest, unknown

# For each column, its labels, or None if it holds numbers.
Labels = list[list[Any] | None]
# Rows shaped (n, n_columns), or `Sequences`. Either has a length, and takes a slice or an array of positions.
Data = Any
# A two-dimensional array or a DataFrame, as the user gave it.
Table = Any


@dataclass(frozen=True)
class Sequences:
    """Sequences laid end to end."""

    rows: Floats
    # Where each sequence starts in `rows`, and where the last ends.
    bounds: Ints
    # Each step's state, or -1 where it is unknown.
    states: Ints | None = None

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    def __getitem__(self, which: Any) -> "Sequences":
        starts, lengths = self.bounds[:-1][which], self.lengths[which]
        bounds = bounds_of(lengths)
        if isinstance(which, slice) and len(starts):
            steps: Any = slice(starts[0], starts[0] + bounds[-1])
        else:
            steps = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
        return Sequences(self.rows[steps], bounds, None if self.states is None else self.states[steps])

    def split(self, per_step: Any) -> list[Any]:
        return [per_step[start:end] for start, end in pairwise(self.bounds)]


def bounds_of(lengths: Any) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def rows_of(data: Data) -> Floats:
    return data.rows if isinstance(data, Sequences) else data


class Batch(NamedTuple):
    """Encoded training data."""

    data: Data
    weights: Floats
    # Each observation's component, or -1 where it is unknown.
    labels: Ints | None = None

    def take(self, which: Any) -> "Batch":
        """Some observations. Only now are they read from a memory map, or converted from another dtype."""
        labels = None if self.labels is None else self.labels[which]
        return Batch(as_floats(self.data[which]), np.ascontiguousarray(self.weights[which]), labels)


def join(batches: Sequence[Batch]) -> Batch:
    parts, weights, labels = zip(*batches, strict=True)
    data: Data = np.concatenate([rows_of(part) for part in parts])
    if isinstance(parts[0], Sequences):
        states = None if parts[0].states is None else np.concatenate([part.states for part in parts])
        data = Sequences(data, bounds_of(np.concatenate([part.lengths for part in parts])), states)
    return Batch(data, np.concatenate(weights), None if labels[0] is None else np.concatenate(labels))


def as_floats(data: Data) -> Data:
    """Contiguous doubles, always marked read-only so that each kernel is compiled once."""
    if isinstance(data, Sequences):
        return Sequences(as_floats(data.rows), data.bounds, data.states)
    rows = np.ascontiguousarray(data, np.float64).view()
    rows.flags.writeable = False
    return rows


def as_array(values: Any, name: str = "X") -> Any:
    """An array in which labels of mixed types keep their types."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if isinstance(values, np.ndarray):
        return values
    if hasattr(values, "tocsr"):
        raise Error(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        array = np.asarray(values)
    except ValueError:
        raise Error(f"The rows of {name} differ in length.") from None
    return array if array.dtype.kind in "fiub" else np.array(values, object)


def as_table(X: Any, width: int | None) -> Table:
    """A vector is one column, unless the model has several and it is one row."""
    if isinstance(X, Mapping):
        X = pd.DataFrame(X) if all(np.ndim(value) == 1 for value in X.values()) else [X]
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(X, dtype=object).infer_objects()
    if isinstance(X, pd.Series) and width in (None, 1):
        return X.to_frame() if X.name is not None else as_table(X.to_numpy(), width)
    if isinstance(X, pd.Series) and not isinstance(X.index, pd.RangeIndex):
        return as_table(X.to_dict(), width)
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise Error(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
        return X
    array = as_array(X)
    if array.ndim > 2:
        raise Error(f"X must be a table of rows and columns, but its shape is {array.shape}.")
    if array.ndim < 2:
        return array.reshape(1, -1) if width != 1 and width == array.size else array.reshape(-1, 1)
    return array


def is_one_sequence(X: Any, width: int | None, labels: list[Any] | None) -> bool:
    """`labels` are those that a model of one column knows."""
    if isinstance(X, str | pd.DataFrame | pd.Series):
        return True
    if not hasattr(X, "__len__") or not len(X):
        raise Error("X must be a sequence, or a list of sequences, and not empty.")
    first = X[0]
    if np.ndim(first) == 0:
        if not (isinstance(first, str) and all(isinstance(word, str) for word in X) and max(map(len, X)) > 1):
            return True
        # Strings are spelled out if the model knows only letters or, before it knows any, if nearly all differ.
        return not (all(len(str(label)) == 1 for label in labels) if labels else len(set(X)) > 0.8 * len(X))
    if np.ndim(first) > 1 or isinstance(first, pd.Series):
        return False
    if width is not None and width > 1:
        return True
    if isinstance(X, np.ndarray):
        if width is None and len(X) > len(first) > 1:
            raise Error(
                f"X has shape {X.shape}, which could be one sequence or many. "
                "Pass [X] for one sequence of rows, or list(X) for one sequence in each row."
            )
        return len(first) == 1
    return False


def as_steps(X: Any, width: int | None, is_one: bool) -> tuple[Table, Ints]:
    """One table of every sequence's steps, and the bounds of each sequence in it."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[1]:
        return X.reshape(-1, X.shape[2]), np.arange(len(X) + 1) * X.shape[1]
    sequences = [X] if is_one else X
    tables = [as_table(list(steps) if isinstance(steps, str) else steps, width) for steps in sequences]
    lengths = [len(table) for table in tables]
    if 0 in lengths:
        raise Error(f"Sequence {lengths.index(0)} of X is empty.")
    if len({(type(table) is pd.DataFrame, table.shape[1]) for table in tables}) > 1:
        raise Error("The sequences of X must all have the same columns.")
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True), bounds_of(lengths)
    is_mixed = len({table.dtype.kind in "fiub" for table in tables}) > 1
    return np.concatenate(tables, dtype=object if is_mixed else None), bounds_of(lengths)


def align(table: Table, names: Sequence[Hashable] | None, width: int, partial: bool = False) -> Table:
    """Put a table's columns in the model's order. If it is `partial`, those that it lacks are blank."""
    if isinstance(table, pd.DataFrame) and (names is not None or (partial and table.columns.dtype.kind == "i")):
        names = list(range(width) if names is None else names)
        if list(table.columns) != names:
            if partial and (extra := [name for name in table.columns if name not in names]):
                raise unknown("column", extra[0], names)
            if not partial and (absent := [name for name in names if name not in table.columns]):
                raise Error(f"X has no column {absent[0]!r}. To leave it unobserved, fill it with NaN.")
            table = table.reindex(columns=names)
    if table.shape[1] != width:
        raise Error(f"X has {table.shape[1]} column{'s' * (table.shape[1] != 1)}, but the model has {width}.")
    return table


def _columns(table: Table) -> Iterable[tuple[Hashable, Any]]:
    return table.items() if isinstance(table, pd.DataFrame) else enumerate(table.T)


def holds_labels(table: Table) -> list[bool]:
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
        codes, found = (values.codes, values.categories) if declared else pd.factorize(column)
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


def encode(table: Table, labels: Labels, unseen: str) -> Floats:
    """An array of numbers comes back as it is, so that a memory map stays on disk."""
    is_frame = isinstance(table, pd.DataFrame)
    dtypes = set(table.dtypes) if is_frame else {table.dtype}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes) and labels == [None] * len(labels):
        return table.to_numpy(np.float64) if is_frame else table  # type: ignore[no-any-return]
    columns = np.empty(table.shape[::-1])
    for coded, (name, column), known in zip(columns, _columns(table), labels, strict=True):
        coded[:] = encode_column(column, known, name, unseen)
    return columns.T


def encode_column(column: Any, known: list[Any] | None, name: Hashable, unseen: str) -> Floats:
    if known is not None:
        return encode_labels(column, known, name, unseen)
    values = pd.Series(column)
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


def decode(rows: Floats, labels: Labels, names: Sequence[Hashable] | None) -> Any:
    """A DataFrame if the columns have names, and otherwise an array, which is flat if there is one column."""
    columns = [
        values if known is None else label_array(known)[values.astype(np.intp)]
        for values, known in zip(rows.T, labels, strict=True)
    ]
    if names is not None:
        return pd.DataFrame(dict(zip(names, columns, strict=True))).infer_objects()
    if len(columns) == 1:
        return columns[0]
    return np.stack(columns, axis=1, dtype=None if len({column.dtype for column in columns}) == 1 else object)


def sort_patterns(flags: Bools) -> tuple[Ints, Ints]:
    """An order of a matrix's rows that brings equal ones together, and the bounds of each run in it."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    words = packed.view(np.uint64)
    ranked = words[order := np.lexsort(words.T)]
    starts = np.flatnonzero((ranked[1:] != ranked[:-1]).any(1)) + 1
    return order, np.concatenate([[0], starts, [len(flags)]])[: len(flags) + 1]


def groups_of(flags: Bools) -> list[tuple[Bools, Ints]]:
    """Each distinct row of a matrix, with the positions where it stands."""
    if len(flags) and (flags == flags[0]).all():
        return [(flags[0], np.arange(len(flags)))]
    order, bounds = sort_patterns(flags)
    return [(flags[order[start]], order[start:end]) for start, end in pairwise(bounds)]
