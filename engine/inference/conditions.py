"""Values and ranges as a user gives them, turned into the cells and events that models take."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.notes import Caution
from bayesloom.engine.protocol import as_region, intersect
from bayesloom.engine.variables.text_dates import zone_in
from bayesloom.engine.variables.values import as_numbers, holds_times, is_duration, zone_of
from bayesloom.engine.variables.variable import BLANK, Variable

# Encoded values by variable: one for each row, or one for all rows.
Cells = Mapping[int, Floats]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def count_rows(cells: Cells) -> int:
    """The number of rows that some cells are for: one, if every value is for all rows."""
    return next((len(values) for values in cells.values() if len(values) != 1), 1)


def select(cells: Cells, rows: Ints | Bools | slice) -> dict[int, Floats]:
    """The cells of some of the rows. A value that is for all rows stays as it is."""
    return {variable: values if len(values) == 1 else values[rows] for variable, values in cells.items()}


def as_rows(cells: Cells, n_variables: int) -> Floats:
    """The cells as an array shaped (n_rows, n_variables), with NaN for other variables. Its columns are contiguous."""
    columns = np.full((n_variables, count_rows(cells)), np.nan)
    for variable, values in cells.items():
        columns[variable] = values
    return columns.T


def encode(variable: Variable, values: "pd.Series[Any]") -> Floats:
    """Like `Variable.encode`, for values that may be spelt in another type: '7' for 7, or a date as text."""
    if variable.labels is None:
        numbers = _read_numbers(variable, values)
        return np.where(np.isnan(numbers), BLANK, numbers) if variable.informative_blanks else numbers
    codes = variable.encode(values)
    if (is_unseen := codes == len(variable.labels)).any():
        known = {spelt: code for code, label in enumerate(variable.labels) for spelt in (str(label), label)}
        repeats, distinct = pd.factorize(values[is_unseen])
        found = [known.get(value, known.get(str(value), len(variable.labels))) for value in distinct]
        codes[is_unseen] = np.take(found, repeats)
    return codes


def encode_given(variable: Variable, values: "pd.Series[Any]", must_be_known: bool = True) -> Floats:
    """Encode values as conditions, with NaN for each NULL, which conditions on nothing.

    A label that was never seen is likelier a mistake than a condition, so by default it is an error.
    """
    codes = np.where(values.isna().to_numpy(), np.nan, encode(variable, values))
    if must_be_known and variable.labels is not None and (is_unseen := codes == len(variable.labels)).any():
        raise _unknown_label_error(variable, values[is_unseen].tolist()[0], variable.labels)
    return codes


def as_given(variable: Variable, drawn: "pd.Series[Any]", given: "pd.Series[Any]") -> "pd.Series[Any]":
    """Put conditions back into drawn values: one for all of them, or one for each equal run. NULL is no condition.

    A float cannot hold every whole number or moment, nor a column of whole numbers 2.5.
    """
    if variable.labels is not None or drawn.empty or given.isna().all():
        return drawn
    places, is_given = np.arange(len(given)).repeat(len(drawn) // len(given)), given.notna().to_numpy()
    numbers = _read_numbers(variable, given)
    is_kept = np.array_equal(_read_numbers(variable, drawn[:: len(drawn) // len(given)])[is_given], numbers[is_given])
    is_exact = drawn.dtype.kind not in "Mm" and np.abs(numbers[is_given]).max() < 2**53
    if (is_kept and is_exact) or (types.is_float_dtype(drawn.dtype) and not variable.unobserved):
        return drawn
    if variable.date_example:
        # Text that was given stays as it was written.
        exact = given.map(str, na_action="ignore").astype(drawn.dtype)
    elif variable.is_time:
        exact = _read_moments(variable, given.infer_objects())
    else:
        exact = pd.to_timedelta(given) if is_duration(variable.dtype) else pd.to_numeric(given.convert_dtypes())
    with suppress(Error, TypeError, ValueError, OverflowError):
        if np.array_equal(_read_numbers(variable, typed := exact.astype(drawn.dtype)), numbers, equal_nan=True):
            exact = typed
    exact = pd.Series(exact.array.take(places), drawn.index, name=drawn.name)
    return exact if is_given.all() else exact.astype(object).where(is_given[places], drawn).convert_dtypes()


def unseen_label_caution(variable: Variable, values: Sequence[Any]) -> Caution | None:
    """What to say when the chance of a label that no row has is asked for. It has one, but may well be misspelt."""
    if variable.labels is None:
        return None
    try:
        encode_given(variable, pd.Series(values, dtype=object))
    except Error as error:
        return Caution(f"{error.message} It counts as a new label, whose probability is small.")
    return None


def _unknown_label_error(variable: Variable, label: Any, labels: Iterable[Any]) -> Error:
    return Error(f"{variable.name!r} has no label {label!r}.{suggest(label, labels)}")


def _read_numbers(variable: Variable, values: "pd.Series[Any]") -> Floats:
    """Read values as floats, with NaN for a blank; an error that shows one which is not of the variable's kind."""
    kind = "a date or time" if variable.is_time else "a duration" if is_duration(variable.dtype) else "a number"
    values = values.infer_objects() if types.is_object_dtype(values.dtype) else values
    with suppress(Error, TypeError, ValueError, OverflowError):
        is_alike = values.dtype == variable.dtype and not (types.is_object_dtype(values.dtype) or variable.date_example)
        if is_alike or (kind == "a number" and values.dtype.kind not in "mM"):
            return variable.as_numbers(values)
        if kind != "a number" and not types.is_numeric_dtype(values.dtype):
            typed = _read_moments(variable, values) if variable.is_time else pd.to_timedelta(values)
            return as_numbers(typed, variable.name)
    if not len(present := values.dropna()):
        return np.full(len(values), np.nan)
    suspects = present[pd.to_numeric(present.astype(str), errors="coerce").isna()] if kind == "a number" else present
    raise Error(f"{variable.name!r} is {kind}, and {[*suspects[:1], *present[:1]][0]!r} is not.")


def _read_moments(variable: Variable, values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Read values as timestamps, with text as ISO 8601. A time that names no zone is in the column's."""
    values = variable.parsed(values)
    moments = values if holds_times(values) else pd.to_datetime(values, format="ISO8601")
    zone = zone_in(variable.date_example) if variable.date_example else zone_of(variable.dtype)
    return moments.dt.tz_localize(zone) if zone and types.is_datetime64_dtype(moments) else moments


def region(variable: Variable, relation: str, values: Sequence[Any], must_be_known: bool = True) -> Floats | None:
    """The intervals where `variable relation values` holds, or None if NULL leaves that open.

    The relations are <, <=, >, >=, and, each with or without NOT before it, IN, BETWEEN and NULL.
    """
    if relation.endswith("NULL"):
        if relation == "NULL" and not variable.informative_blanks:
            raise Error(f"The blanks of {variable.name!r} are not modelled, so it is never NULL.")
        return np.array([[BLANK, BLANK if relation == "NULL" else np.inf]])
    series = pd.Series(values, dtype=object)
    if len(series) and (series.isna().all() or (series.isna().any() and relation != "IN")):
        return None
    if relation.endswith("BETWEEN"):
        is_inside = relation == "BETWEEN"
        low = _half_line(variable, ">=" if is_inside else "<", values[0])
        high = _half_line(variable, "<=" if is_inside else ">", values[1])
        if is_inside:
            return intersect(low, high)
        return np.concatenate([low, intersect(high, _half_line(variable, ">=", values[0]))])
    if relation in _ORDERINGS:
        return _half_line(variable, relation, values[0])
    points = np.unique(encode_given(variable, series.dropna(), must_be_known))
    if relation == "IN":
        return as_region(points)
    if variable.labels is not None:
        return as_region(np.setdiff1d(np.arange(len(variable.labels) + 1), points))
    return np.column_stack([[-np.inf, *np.nextafter(points, np.inf)], [*np.nextafter(points, -np.inf), np.inf]])


def _half_line(variable: Variable, relation: str, value: Any) -> Floats:
    """The region where the variable compares so with a value.

    Ordered labels compare by their order. Others, and any with a value that is none of them, compare as values.
    """
    if variable.labels is not None and (variable.support is None or value not in variable.labels):
        if variable.support is not None and isinstance(value, str):
            raise _unknown_label_error(variable, value, variable.labels)
        try:
            codes = np.flatnonzero([_ORDERINGS[relation](label, value) for label in variable.labels])
        except TypeError:
            raise Error(f"The labels of {variable.name!r} cannot be compared with {value!r}.") from None
        return as_region(codes)
    [bound] = encode_given(variable, pd.Series([value], dtype=object))
    if "=" not in relation:
        bound = np.nextafter(bound, np.inf if relation == ">" else -np.inf)
    return np.array([[bound, np.inf] if ">" in relation else [-np.inf, bound]])
