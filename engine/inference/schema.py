"""A DataFrame's columns as variables, whatever their labels and dtypes, and the way back."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import Frame, as_frame
from bayesloom.engine.inference.conditions import (
    Cells,
    as_given,
    as_rows,
    encode,
    encode_given,
    region,
    unseen_label_caution,
)
from bayesloom.engine.notes import warn
from bayesloom.engine.protocol import Dataset, Event, all_of
from bayesloom.engine.variables.guess import IGNORE
from bayesloom.engine.variables.schema import describe_columns
from bayesloom.engine.variables.variable import Variable


class Schema:
    """The modelled columns of the frame that was fitted. Columns that share a label are told apart by their order."""

    def __init__(
        self,
        frame: pd.DataFrame,
        stattypes: Mapping[Any, str],
        informative_blanks: Collection[Any],
        roles: Mapping[Any, str] | None = None,
    ) -> None:
        """Describe a frame's columns. One with a role, such as "the weights", is modelled only if it has a stattype."""
        identities = _identities(frame)
        if frame.empty:
            raise Error(f"The table is empty, so there is nothing to model: its shape is {frame.shape}.")
        for label in (*stattypes, *informative_blanks):
            if (label, 0) not in identities:
                raise unknown("column", label, frame.columns)
        roles = {label: role for label, role in (roles or {}).items() if label not in stattypes}
        stattypes = {**dict.fromkeys(roles, IGNORE), **stattypes}
        columns = [column for _, column in frame.items()]
        self.variables, set_aside = describe_columns(
            [str(label) for label in frame.columns],
            columns.__getitem__,
            {key: str(stattypes[label]) for key, label in enumerate(frame.columns) if label in stattypes},
            [key for key, label in enumerate(frame.columns) if label in informative_blanks],
        )
        keys = [variable.key for variable in self.variables]
        self.labels = frame.columns[keys]
        reasons = (set_aside.get(key, "it was set to be ignored") for key in range(len(columns)))
        self.ignored = {frame.columns[key]: reason for key, reason in enumerate(reasons) if key not in keys}
        self.ignored |= {label: f"it holds {role}" for label, role in roles.items()}
        self.index, self.columns = frame.index, frame.columns
        self._positions = {identities[key]: position for position, key in enumerate(keys)}
        self._columns = [columns[key].copy() for key in keys]

    @property
    def dataset(self) -> Dataset:
        """The fitted frame, encoded. Rowids count its rows from 1."""
        rowids = np.arange(1, len(self.index) + 1)
        return Dataset(self.variables, lambda j: self.variables[j].encode(self._columns[j]), rowids)

    def position(self, label: Any) -> int:
        """The position among the variables of the column with this label; an error that says why if there is none."""
        if not types.is_hashable(label) or (label, 0) not in self._positions:
            if types.is_hashable(label) and label in self.ignored:
                raise Error(f"Column {label!r} is not modelled: {self.ignored[label]}. Name it in `stattypes`.")
            raise unknown("column", label, self.labels)
        if (label, 1) in self._positions:
            raise Error(f"More than one column is named {label!r}. Rename one, and fit again.")
        return self._positions[label, 0]

    def positions(self, labels: Any) -> list[int]:
        """The positions of one column or a list of them; None means all."""
        if labels is None:
            return list(range(len(self.variables)))
        if not (listed := _listed(labels)):
            raise Error("Name at least one column.")
        return list(dict.fromkeys(map(self.position, listed)))

    def rowids(self, labels: Any) -> Ints:
        """The rowids of the fitted rows that have one index label, or any of a list of them."""
        listed = _listed(labels)
        for label in listed:
            if not types.is_hashable(label) or label not in self.index:
                raise Error(f"The fitted DataFrame has no row labelled {label!r}.")
        places = np.arange(1, len(self.index) + 1)
        return np.concatenate([places[:0], *(np.atleast_1d(places[self.index.get_loc(label)]) for label in listed)])

    def read(self, frame: Frame) -> pd.DataFrame:
        """Any table as pandas. An array has the columns of the fitted table, in order."""
        table = as_frame(frame)
        if not isinstance(frame, np.ndarray) or frame.dtype.names:
            return table
        if table.shape[1] != len(self.columns):
            raise Error(
                f"X has {table.shape[1]} features, but CrossCat is expecting {len(self.columns)} features as input: "
                "an array must have all of the fitted table's columns."
            )
        return table.set_axis(self.columns, axis=1)

    def places(self, frame: pd.DataFrame) -> dict[int, int]:
        """For each variable that another frame has, which of its columns that is."""
        found = {self._positions[key]: place for place, key in enumerate(_identities(frame)) if key in self._positions}
        if not found:
            raise Error(f"The DataFrame has none of the modelled columns, such as {self.labels[0]!r}.")
        return found

    def cells(self, frame: Frame) -> dict[int, Floats]:
        """Encode the modelled columns that a table has, by their variables' positions."""
        frame = self.read(frame)
        return {j: encode(self.variables[j], frame.iloc[:, place]) for j, place in self.places(frame).items()}

    def conditions(self, given: Mapping[Any, Any] | None, as_event: bool = False) -> tuple[Cells, Event]:
        """Encode a dict of conditions, as single values and an event. With `as_event`, all go into the event.

        A list or a set is any of its values; a slice or a `pd.Interval` is a range; None is no condition.
        """
        if not isinstance(given, Mapping | pd.Series | None):
            raise Error(f"Conditions must be a dict from columns to values; these are a {type(given).__name__}.")
        cells, event = {}, dict[int, Floats]()
        for label, value in () if given is None else given.items():
            variable = self.variables[position := self.position(label)]
            if not (comparisons := _comparisons(variable, value)) and not as_event:
                cells[position] = encode_given(variable, pd.Series([value], dtype=object))
                continue
            for relation, values in comparisons or [("IN", [value])]:
                if as_event and relation == "IN" and (caution := unseen_label_caution(variable, values)):
                    warn(caution)
                if (found := region(variable, relation, values, must_be_known=not as_event)) is not None:
                    event = all_of([event, {position: found}])
        return cells, event

    def rows(self, described: Sequence[Mapping[Any, Any] | None]) -> Floats:
        """Hypothetical rows, shaped (n_rows, n_variables), with NaN where one gives no value."""
        if not types.is_list_like(described):
            raise Error(f"Hypothetical rows must be a list of dicts; these are a {type(described).__name__}.")
        rows = [np.empty((0, len(self.variables)))]
        for cells, event in map(self.conditions, described):
            if event:
                raise Error("A hypothetical row has one value for a column, and no range or list.")
            rows.append(as_rows(cells, len(self.variables)))
        return np.concatenate(rows)

    def decoded(self, columns: Floats, positions: Sequence[int], given: Mapping[Any, Any] | None) -> pd.DataFrame:
        """Decode drawn columns into a DataFrame, with any single values that were `given` put back exactly."""
        series = {j: self.variables[j].decode(values) for j, values in zip(positions, columns, strict=True)}
        for label, value in () if given is None else given.items():
            if (j := self.position(label)) in series and not _comparisons(self.variables[j], value):
                series[j] = as_given(self.variables[j], series[j], pd.Series([value], dtype=object))
        return pd.DataFrame(series, copy=False).set_axis(self.labels[list(positions)], axis=1)

    def left_blank(self, imputed: pd.DataFrame, inapplicable: Collection[int]) -> str:
        """The columns that imputing has left blanks in, each with their number and the reason. Empty if none."""
        variables = {place: self.variables[position] for position, place in self.places(imputed).items()}
        ruled = {place for position, place in self.places(imputed).items() if position in inapplicable}
        entries = []
        for place, (label, n_blanks) in enumerate(imputed.isna().sum().items()):
            if (variable := variables.get(place)) is None:
                reason = f"not modelled: {self.ignored.get(cast(Any, label), 'it was not in the fitted frame')}"
            elif variable.informative_blanks:
                reason = "its blanks are informative"
            elif place in ruled:
                reason = "by a rule, it does not always apply"
            else:
                reason = "it was blank in every fitted row" if variable.unobserved else "too unsure"
            entries += [f"{label!r} ({n_blanks:,}; {reason})"] if n_blanks else []
        return ", ".join(entries)

    def square(self, values: Floats, positions: Sequence[int]) -> pd.DataFrame:
        """A DataFrame with a row and a column for each of these variables, from the values of all their pairs."""
        labels = self.labels[list(positions)]
        return pd.DataFrame(values.reshape(len(labels), len(labels)), labels, labels)


def _listed(labels: Any) -> list[Any]:
    """One label or several, as a list. A tuple is one label, as in a MultiIndex."""
    is_one = isinstance(labels, tuple) or not types.is_list_like(labels)
    return [labels] if is_one else list(labels)


def _identities(frame: pd.DataFrame) -> list[tuple[Hashable, int]]:
    """Each column's label, with how often it has come before."""
    seen: Counter[Hashable] = Counter()
    identities: list[tuple[Hashable, int]] = []
    # NaN is not equal to itself, and so cannot be looked up.
    for label in (None if pd.isna(label) is True else label for label in frame.columns):
        identities.append((label, seen[label]))
        seen[label] += 1
    return identities


def _comparisons(variable: Variable, value: Any) -> list[tuple[str, list[Any]]]:
    """The relations and operands that a range or a list of values stands for; none for a single value."""
    if variable.labels is not None and isinstance(value, tuple | pd.Interval) and value in variable.labels:
        return []
    is_text_range = isinstance(value, slice) and isinstance(value.start, str) and isinstance(value.stop, str)
    if is_text_range and variable.support is None and value.start > value.stop:
        raise Error(
            f"The labels of {variable.name!r} have no order but the alphabet's, in which {value.start!r} comes after "
            f"{value.stop!r}. Give the labels as a list, or make the column an ordered categorical."
        )
    if isinstance(value, pd.Interval):
        return [(">" + "=" * value.closed_left, [value.left]), ("<" + "=" * value.closed_right, [value.right])]
    if isinstance(value, slice):
        return [(">=", [value.start]), ("<=", [value.stop])]
    if isinstance(value, tuple):
        raise Error(f"For {variable.name!r}, give a range as slice(low, high), or several values as a list.")
    return [("IN", list(value))] if types.is_list_like(value) else []


def filled(column: "pd.Series[Any]", places: Ints, values: "pd.Series[Any]") -> "pd.Series[Any]":
    """A copy of the column with some cells replaced, in its own dtype if that can hold them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(pd.Index(values.dropna().unique()).difference(column.cat.categories))
        values = values.astype(object)
    if types.is_numeric_dtype(column.dtype) == types.is_numeric_dtype(values.dtype) or column.notna().any():
        with suppress(TypeError, ValueError):
            cells = column.array.copy()
            cells[places] = values.array
            return pd.Series(cells, column.index, column.dtype)
    objects = column.to_numpy(object, copy=True)
    objects[places] = values.to_numpy(object)
    result = pd.Series(objects, column.index, object)
    keeps_dtype = isinstance(column.dtype, pd.SparseDtype) or types.is_object_dtype(column.dtype)
    return result.astype(column.dtype) if keeps_dtype else result.infer_objects()
