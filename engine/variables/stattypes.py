"""The statistical types. Each says which values a column can take; models follow that support.

To add one, write a function that gives a `Variable` its labels or support, and decorate it with `_stattype`.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.limits import MAX_LABELS, require_at_most
from bayesloom.engine.variables.bounds import bounded_grid, with_observed_ends, with_sign_bounds
from bayesloom.engine.variables.grids import ValueCounts, number_grid, time_grid, usual_step, with_calendar
from bayesloom.engine.variables.orders import natural_order
from bayesloom.engine.variables.strays import grid_despite_strays
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.text_dates import most_precise_text, parse_text_dates
from bayesloom.engine.variables.values import as_numbers, distinct_labels, holds_times, precision_of, zone_of
from bayesloom.engine.variables.variable import Variable

# Radians, weekdays, months, hours, minutes, degrees and days of the year.
_USUAL_PERIODS = (2 * np.pi, 7.0, 12.0, 24.0, 60.0, 360.0, 366.0)


_Describer = Callable[[Variable, "pd.Series[Any]"], Variable]


class _StattypeDefinition(NamedTuple):
    describe: _Describer
    synonyms: tuple[str, ...]
    takes_arguments: bool


STATTYPES: dict[str, _StattypeDefinition] = {}


def _stattype(name: str, *synonyms: str, takes_arguments: bool = False) -> Callable[[_Describer], _Describer]:
    def register(function: _Describer) -> _Describer:
        STATTYPES[name] = _StattypeDefinition(function, synonyms, takes_arguments)
        return function

    return register


@_stattype("numerical")
def _numerical(variable: Variable, column: "pd.Series[Any]") -> Variable:
    return _with_learnt_support(variable, column, _finite_values(variable, column), with_sign_bounds)


@_stattype("magnitude")
def _magnitude(variable: Variable, column: "pd.Series[Any]") -> Variable:
    values = _finite_values(variable, column)
    _require(variable, values, values >= 0, "is negative")
    has_zero = (values == 0).any()
    return _with_learnt_support(
        variable,
        column,
        values,
        lambda grid, _: bounded_grid(grid, 0.0 if has_zero or not grid.step else np.nextafter(0, 1), np.inf),
    )


@_stattype("counts")
def _counts(variable: Variable, column: "pd.Series[Any]") -> Variable:
    values = _finite_values(variable, column)
    _require(variable, values, (values >= 0) & (values % 1 == 0), "is not a count")
    return _with_learnt_support(
        variable, column, values, lambda grid, _: bounded_grid(grid if grid.step else Support(step=1.0), 0.0, np.inf)
    )


def _with_learnt_support(
    variable: Variable, column: "pd.Series[Any]", values: Floats, bound: Callable[[Support, ValueCounts], Support]
) -> Variable:
    """The variable with the grid, calendar and ends that its values show, inside the bounds that its stattype gives."""
    precision, tally = precision_of(column.dtype), ValueCounts.of(values)

    def find_grid(own: ValueCounts) -> Support:
        return with_calendar(grid := number_grid(own, precision), own.tidied(grid, precision))

    grid, kept = grid_despite_strays(tally, find_grid, precision)
    whole = tally.tidied(grid, precision)
    support = bound(grid, whole)
    # The models must be able to take every value, strays too.
    if kept is not tally and not support.low <= whole.values[0] <= whole.values[-1] <= support.high:
        grid, kept = find_grid(tally), tally
        support = bound(grid, tally.tidied(grid, precision))
    has_blanks = len(values) < len(column) and not variable.harmless_blanks
    return replace(variable, support=with_observed_ends(support, kept.tidied(grid, precision), has_blanks))


@_stattype("numericalranged", "ranged", takes_arguments=True)
def _ranged(variable: Variable, column: "pd.Series[Any]") -> Variable:
    values = _finite_values(variable, column)
    grid = number_grid(ValueCounts.of(values), precision_of(column.dtype))
    values = grid.round(values)
    if variable.arguments:
        low, high = _stated_interval(variable, "NUMERICALRANGED(0, 100)")
        _require(variable, values, (values >= low) & (values <= high), f"is not between {low:g} and {high:g}")
        return replace(variable, support=_with_stated_ends(grid, values, low, high))
    if not len(values) or (values.min() >= 0 and values.max() <= 1):
        return replace(variable, support=_with_stated_ends(grid, values, 0.0, 1.0))
    low, high = float(values.min()), float(values.max())
    if not grid.step:
        # A sample's extremes fall short of the true ends by about one gap between values.
        gap = (high - low) / len(values) or abs(high)
        low, high = max(low - gap, 0.0) if low >= 0 else low - gap, high + gap
    return replace(variable, support=grid._replace(low=low, high=high, inferred=True))


def _with_stated_ends(grid: Support, values: Floats, low: float, high: float) -> Support:
    """The grid from `low` to `high`, made finer if that is needed for both to be on it."""
    ends = np.array([low, high])
    if not len(values) or not np.array_equal(grid.round(ends), ends):
        grid = Support(step=usual_step(np.append(values, ends)))
    return grid._replace(low=low, high=high)


@_stattype("cyclic", takes_arguments=True)
def _cyclic(variable: Variable, column: "pd.Series[Any]") -> Variable:
    values = _finite_values(variable, column)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    step = 1.0 if usual_step(values) == 1 else 0.0
    if variable.arguments:
        start, end = _stated_interval(variable, "CYCLIC(24) or CYCLIC(-180, 180)")
        period, step = end - start, 0.0 if start % 1 or end % 1 else step
        if len(variable.arguments) == 2:
            return replace(variable, support=_cyclic_support(values, start, end, step))
    else:
        # Hours 0 to 24 may name midnight twice, but weekdays 0 to 7 are more likely eight things.
        span = high - low + (step if high - low < 24 else 0)
        fitting = (period for period in _USUAL_PERIODS if span <= period and not (step and period % 1))
        period = next(fitting, high - low + (step or (high - low) / max(len(values), 1)))
    # Keep the data's own convention: 0 to 23 o'clock, months 1 to 12, or -180 to 180 degrees.
    starts = (0.0, 1.0, -(period // 2) if step else -period / 2)
    start = next((start for start in starts if start <= low and high + step <= start + period), low)
    return replace(variable, support=_cyclic_support(values, start, start + period, step))


def _cyclic_support(values: Floats, start: float, end: float, step: float) -> Support:
    """One turn of a cycle, on the values' own grid if it is a whole number of steps, as of half hours."""
    grid = number_grid(ValueCounts.of(values), 0.0)
    period = np.array([end - start])
    # On a decimal grid, adding a turn would leave floating-point error.
    is_exact = grid.step * 8 % 1 == 0 and start % 1 == 0
    if not (grid.step and is_exact and not grid.origin and grid.round(period) == period):
        return Support(start, end, step, wraps=True)
    first = bounded_grid(grid, start, np.inf).low
    return Support(first, first + end - start, grid.step, wraps=True)


@_stattype("datetime")
def _datetime(variable: Variable, column: "pd.Series[Any]") -> Variable:
    if (moments := parse_text_dates(column)) is not None:
        variable, column = replace(variable, date_example=most_precise_text(column)), moments
    if not holds_times(column):
        raise Error(f"Column {variable.name!r} holds something other than dates. Convert it to a timestamp first.")
    tally, zone = ValueCounts.of(_finite_values(variable, column)), str(zone_of(column.dtype) or "")
    return replace(variable, support=grid_despite_strays(tally, lambda own: time_grid(own, zone))[0])


@_stattype("nominal", "categorical", takes_arguments=True)
def _nominal(variable: Variable, column: "pd.Series[Any]") -> Variable:
    """Labels listed after the name come first, whether or not the column holds them yet."""
    listed = pd.Index(variable.arguments, dtype=object).unique()
    for label in variable.arguments:
        if not _could_hold(column, label):
            kind = "text" if types.is_string_dtype(column.dropna()) else f"values of type {column.dtype}"
            raise Error(f"Column {variable.name!r} holds {kind}, and so not {label!r}.")
    return with_labels_of(replace(variable, labels=listed), column)


def with_labels_of(variable: Variable, column: "pd.Series[Any]") -> Variable:
    """Append the labels that the variable lacks, so that the codes of the others stay as they are."""
    assert variable.labels is not None
    seen = distinct_labels(column, variable.name)
    if not len(new := seen[variable.labels.get_indexer(seen) < 0]):
        return variable
    require_at_most(
        len(variable.labels) + len(new), MAX_LABELS, f"Column {variable.name!r} has {{}} labels", "Ignore it."
    )
    # Labels of mixed types have no order.
    with suppress(TypeError):
        new = new.sort_values()
    return replace(variable, labels=pd.Index(np.concatenate([variable.labels, new]), dtype=object))


def _could_hold(column: "pd.Series[Any]", label: Any) -> bool:
    """Whether the label is of the same kind as the column's cells, and within the range of their dtype."""
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if cells.dtype == object:
        kinds = set(map(type, cells.dropna()))
        return len(kinds) != 1 or type(label) in kinds or (kinds == {float} and type(label) is int)
    try:
        [cast] = pd.Series([label], dtype=object).astype(cells.dtype).tolist()
    except (TypeError, ValueError, OverflowError):
        return False
    return bool(cast == label) and isinstance(cast, bool) == isinstance(label, bool)


@_stattype("unbounded_nominal", "unboundedcategorical", takes_arguments=True)
def _unbounded_nominal(variable: Variable, column: "pd.Series[Any]") -> Variable:
    return replace(_nominal(variable, column), open_ended=True)


@_stattype("boolean")
def _boolean(variable: Variable, column: "pd.Series[Any]") -> Variable:
    if types.is_bool_dtype(column.dtype):
        return replace(variable, labels=pd.Index([False, True], dtype=object))
    if (n_labels := len(distinct_labels(column, variable.name))) > 2:
        raise Error(f"Column {variable.name!r} has {n_labels} distinct values, so it cannot be boolean.")
    return _nominal(variable, column)


@_stattype("ordinal", takes_arguments=True)
def _ordinal(variable: Variable, column: "pd.Series[Any]") -> Variable:
    labels = _nominal(variable, column).labels
    assert labels is not None
    if variable.arguments and len(unlisted := labels[len(set(variable.arguments)) :]):
        raise Error(f"Column {variable.name!r} holds {unlisted[0]!r}, which ORDINAL(...) does not list. Add it there.")
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered and not variable.arguments:
        labels = column.dtype.categories.astype(object)
    elif not variable.arguments:
        labels = pd.Index(natural_order(list(labels)), dtype=object)
    return replace(variable, labels=labels, support=Support(0, max(len(labels) - 1, 0), step=1, inferred=True))


class Stattype(NamedTuple):
    """A stattype as it was asked for."""

    name: str
    arguments: tuple[Any, ...] = ()

    @classmethod
    def read(cls, text: str) -> Self:
        """From text such as "counts" or "cyclic(24)"."""
        name, bracket, rest = str(text).partition("(")
        try:
            return cls(name.strip(), tuple(ast.literal_eval(f"[{rest.rstrip().removesuffix(')')}]")) if bracket else ())
        except (SyntaxError, ValueError):
            raise Error(f"Cannot read the stattype {text!r}. Write it as in \"ordinal('low', 'high')\".") from None


def canonical(stattype: str, offset: int | None = None) -> str:
    """The current spelling of a stattype's name."""
    for name, kind in STATTYPES.items():
        if stattype.lower() in (name, *kind.synonyms):
            return name
    raise unknown("stattype", stattype, STATTYPES, offset)


def describe(
    name: str,
    stattype: str | Stattype,
    column: "pd.Series[Any]",
    key: int,
    informative_blanks: bool = False,
    harmless_blanks: bool = False,
) -> Variable:
    """The variable that models `column` as `stattype`; an error if its values do not fit that type."""
    kind, arguments = stattype if isinstance(stattype, Stattype) else Stattype.read(stattype)
    kind = canonical(kind)
    if arguments and not STATTYPES[kind].takes_arguments:
        raise Error(f"The stattype {kind} takes nothing in brackets.")
    variable = Variable(name, kind, column.dtype, key=key, informative_blanks=informative_blanks, arguments=arguments)
    variable = replace(variable, harmless_blanks=harmless_blanks)
    variable = replace(STATTYPES[kind].describe(variable, column), unobserved=bool(column.isna().all()))
    if variable.labels is None or (kind.endswith("nominal") and not arguments):
        return variable
    return replace(
        variable, unused=tuple(np.flatnonzero(~variable.labels.isin(distinct_labels(column, name))).tolist())
    )


def _stated_interval(variable: Variable, example: str) -> tuple[float, float]:
    """The two ends that followed the stattype's name; one number is the upper end, from zero."""
    ends = (0, *variable.arguments)[-2:]
    are_numbers = all(isinstance(end, int | float) and abs(end) < 1e300 for end in ends)
    if len(variable.arguments) > 2 or not are_numbers or ends[0] >= ends[1]:
        raise Error(f"The stattype of {variable.name!r} needs a range that rises, as in {example}.")
    return float(ends[0]), float(ends[1])


def _finite_values(variable: Variable, column: "pd.Series[Any]") -> Floats:
    """A column's numbers without its blanks; an error if one is infinite."""
    values = as_numbers(column, variable.name)
    _require(variable, values, ~np.isinf(values), "is not finite")
    return values[~np.isnan(values)]


def _require(variable: Variable, values: Floats, allowed: Bools, fault: str) -> None:
    """Raise an error that shows the first value which is not `allowed`, and its `fault`."""
    if not allowed.all():
        raise Error(
            f"Column {variable.name!r} cannot be {variable.stattype}: it holds {values[~allowed][0]:g}, "
            f"which {fault}. Blank that value, or choose another stattype."
        )
