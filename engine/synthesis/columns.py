"""Disclosure control: what a synthetic table may show of each real column.

Its model is fitted to only that, so it can give away no more.
"""

import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.synthesis.units import ColumnReader, Units, count_units, find_units
from bayesloom.engine.variables.guess import IGNORE, ColumnSummary, guess_stattype, is_prose, names_individuals
from bayesloom.engine.variables.stattypes import Stattype, describe
from bayesloom.engine.variables.values import (
    as_numbers,
    distinct_labels,
    from_numbers,
    holds_numbers,
    is_constant,
    is_duration,
    nullable,
)
from bayesloom.engine.variables.variable import BLANK, Variable

POOLED, WITHHELD = "(other)", "(withheld)"
_RECURRING_KEYS = "fresh keys that recur"
# Past that of any variable of a population, since the rules that a user chose know variables by their keys.
_FIRST_SPARE_KEY = 1 << 30
_FEWEST_KEYS = 5
# No model gives a number a mass of its own unless this many rows have it.
_FEWEST_TO_MEMORIZE = 5
_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

# From the draws of a column's variable, or from NaN if it has none, to the column's cells.
# A key of units is written from each row's unit instead, or from -1 for a blank.
Writer = Callable[[Floats, np.random.Generator], "pd.Series[Any]"]


class ColumnPlan(NamedTuple):
    """How one column is synthesized: what is modelled of it, and how its cells are written."""

    # What the model learns of the column, if anything, and the real rows' values of that.
    variable: Variable | None
    values: Floats | None
    write: Writer
    # How the column differs from the real one.
    remark: str = ""
    # The code that stands for all rare labels; NaN if none does.
    pool: float = np.nan
    # The units that the column names, if it does.
    key_of: Units | None = None
    # For a number, the rows whose value recurs only because a few units repeat it.
    is_personal: Bools | None = None


class Sampling(NamedTuple):
    """What was declared of how a table's rows were sampled."""

    weights: Floats | None = None
    groups: Ints | None = None
    # The positions of the columns that hold those, if the table does.
    weights_column: int | None = None
    groups_column: int | None = None
    # True even if each row turned out to be a group by itself, which leaves no `groups`.
    declares_groups: bool = False


class TablePlan(NamedTuple):
    """How a table is synthesized."""

    columns: list[ColumnPlan]
    # As `find_units` orders them.
    all_units: list[Units]
    sampling: Sampling
    rare_below: int


def plan_table(
    names: Sequence[str],
    column_of: ColumnReader,
    variables: Mapping[int, Variable],
    constants: Collection[int],
    sampling: Sampling,
    rare_below: int,
) -> TablePlan:
    """Decide what may be shown of each column of a table. Columns go by position.

    Those that are not among the `variables` are withheld. The exceptions are the `constants`, which nobody asked to
    ignore: if one has a single value, it needs no model and is no secret.
    """
    groups, all_units = sampling.groups, list[Units]()
    if groups is not None and groups.max() + 1 < rare_below:
        raise Error(f"The rows are of only {groups.max() + 1} groups, and it takes {rare_below} to hide one among.")
    if groups is not None or (not sampling.declares_groups and rare_below > 1):
        all_units = find_units(names, column_of, variables, groups, sampling.weights_column)

    def plan_column(position: int, name: str) -> ColumnPlan:
        column, variable = column_of(position), variables.get(position)
        key = _FIRST_SPARE_KEY + position if variable is None else variable.key
        if position == sampling.weights_column:
            return _plan_weights(name, column)
        for units in all_units:
            if position in units.keys or position == sampling.groups_column:
                return _plan_unit_key(name, key, column, units)
        if variable is None and position in constants and is_constant(column):
            variable = describe(name, "nominal", column, key)
        # A number that only a few units have would be drawn as nearly their own.
        if variable is None or _count_holders(column.notna().to_numpy(), all_units) < rare_below:
            return _plan_withheld(name, key, column)
        return _plan_variable(variable, column, rare_below, all_units)

    return TablePlan([plan_column(*each) for each in enumerate(names)], all_units, sampling, rare_below)


def _count_holders(is_held: Bools, all_units: Sequence[Units]) -> int:
    """How many units some rows belong to."""
    return int(count_units(np.where(is_held, 0, -1), 1, all_units)[0])


def _plan_variable(
    variable: Variable, column: "pd.Series[Any]", rare_below: int, all_units: Sequence[Units]
) -> ColumnPlan:
    """The plan for a modelled column."""
    name, is_guessed_number = variable.name, variable.guessed and variable.stattype == "numerical"
    if is_guessed_number and _can_be_key(column) and names_individuals(name, n_labels := column.nunique()):
        if n_labels > len(column) / 2:
            return _plan_withheld(name, variable.key, column)
        variable = describe(name, "nominal", column, variable.key)
    if variable.labels is None:
        return _plan_number(variable, column, rare_below, all_units)
    return _plan_labels(replace(variable, informative_blanks=bool(column.hasnans)), column, rare_below, all_units)


def _plan_number(
    variable: Variable, column: "pd.Series[Any]", rare_below: int, all_units: Sequence[Units]
) -> ColumnPlan:
    """The plan for a column of numbers or times."""
    is_personal, telling = None, column
    if all_units:
        codes, distinct = pd.factorize(variable.as_numbers(column))
        n_rows, n_units = (count_units(codes, len(distinct), units) for units in ([], all_units))
        is_repeated = (n_rows > n_units) & (n_units < rare_below)
        is_personal = np.append(is_repeated & (n_rows >= _FEWEST_TO_MEMORIZE), False)[codes]
        # One person's rows are no evidence of a grid, or of a cap at their own value.
        telling = column[~(np.append(is_repeated, False)[codes] & pd.Series(codes).duplicated().to_numpy())]
    # With its blanks modelled, none of them can be a value past the ends that the others show.
    stattype, has_blanks = Stattype(variable.stattype, variable.arguments), bool(column.hasnans)
    shown = describe(variable.name, stattype, telling, variable.key, has_blanks, harmless_blanks=True)
    return ColumnPlan(shown, shown.encode(column), lambda drawn, rng: shown.decode(drawn), is_personal=is_personal)


def _plan_labels(
    variable: Variable, column: "pd.Series[Any]", rare_below: int, all_units: Sequence[Units]
) -> ColumnPlan:
    """The plan for a column of labels. Rare ones are pooled or left out, and people's keys or names are replaced."""
    assert variable.labels is not None
    labels, codes = variable.labels, variable.encode(column)
    places = np.where(codes >= 0, codes, -1).astype(np.intp)
    counts = count_units(places, len(labels), all_units)
    is_common = (counts >= rare_below) & (labels != POOLED)
    is_rare, is_ordered = (counts > 0) & ~is_common, variable.support is not None
    # Free text may have its stock phrases, and so have been taken for labels.
    is_free_text = (
        variable.guessed and is_rare.sum() > is_common.sum() and _is_text(column.dropna()) and is_prose(labels)
    )
    if is_free_text or not is_common.any():
        return _plan_withheld(variable.name, variable.key, column)
    is_key = not is_ordered and _can_be_key(column) and names_individuals(variable.name, int(np.count_nonzero(counts)))
    # A pool of a few units would point to them as their own labels do.
    can_pool = is_key or (not is_ordered and types.infer_dtype(labels) == "string")
    is_pooled = can_pool and _count_holders(np.append(is_rare, False)[places], all_units) >= rare_below
    kept = labels[is_common].append(pd.Index([POOLED] * bool(is_pooled), dtype=object))
    shown = replace(
        variable,
        labels=kept,
        dtype=without_hidden_categories(variable.dtype, kept, labels[is_rare]),
        support=variable.support and variable.support._replace(high=len(kept) - 1),
        arguments=(),
        unused=(),
        open_ended=False,
    )
    # A rare label that has no pool is a gap, which the model fills with a common one.
    pool = len(kept) - 1 if is_pooled else np.nan
    recoded = np.where(is_common, is_common.cumsum() - 1, pool)
    values = np.where(codes >= 0, recoded[places], codes)
    if is_key:
        write = _recurring_key_writer(variable.name, column, int(is_common.sum()))
        return ColumnPlan(shown, values, write, _RECURRING_KEYS, pool)
    fate = f"shown as {POOLED}" if is_pooled else "left out"
    remark = f"{n_rare:,} rare label{'s' * (n_rare > 1)} {fate}" if (n_rare := int(is_rare.sum())) else ""
    return ColumnPlan(shown, values, lambda drawn, rng: shown.decode(drawn), remark, pool)


def without_hidden_categories(dtype: Any, labels: "pd.Index[Any]", rare: "pd.Index[Any]") -> Any:
    """A categorical dtype without the categories that may not be shown; any other dtype as it is.

    Its list would give away the `rare` labels, or those of rows that were filtered out.
    """
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    categories = dtype.categories
    # A few unused categories beside common ones are the rest of a scale or a list of options.
    are_few = len(labels) > 1 and len(categories) - len(rare) <= 2 * len(labels) + 1
    keeps_unused = are_few and (dtype.ordered or rare.empty)
    kept = categories[~categories.isin(rare) if keeps_unused else categories.isin(labels)]
    return pd.CategoricalDtype(kept.append(added) if len(added := labels[~labels.isin(kept)]) else kept, dtype.ordered)


def _plan_withheld(name: str, key: int, column: "pd.Series[Any]") -> ColumnPlan:
    """The plan that shows none of a column's values. Where something can stand in for them, its blanks are modelled."""
    cells, nothing = column.dropna(), pd.Index([], dtype=object)
    dtype = without_hidden_categories(column.dtype, nothing, nothing)
    if cells.empty or not _can_be_key(cells) or not (_is_text(cells) or _is_key(name, cells)):
        blank = pd.Series([None], dtype=nullable(dtype))
        return ColumnPlan(None, None, lambda drawn, rng: blank.repeat(len(drawn)), "left blank" * (not cells.empty))
    is_key = _is_key(name, cells)

    def write(drawn: Floats, rng: np.random.Generator) -> "pd.Series[Any]":
        numbers = np.where(drawn == 1, -1, np.arange(len(drawn)))
        if is_key:
            return _fresh_keys(name, cells, numbers, rng)
        return _as_dtype(pd.Series(WITHHELD, range(len(drawn)), object).mask(numbers < 0), column.dtype)

    remark = "fresh keys" if is_key else f"shown as {WITHHELD}"
    return _plan_blanks(name, key, column, write, remark)


def _plan_blanks(name: str, key: int, column: "pd.Series[Any]", write: Writer, remark: str) -> ColumnPlan:
    """The plan that models only whether a column is blank, if it ever is."""
    if not column.hasnans:
        return ColumnPlan(None, None, write, remark)
    return ColumnPlan(describe(name, "boolean", column.isna(), key), np.array(column.isna(), np.float64), write, remark)


def _plan_unit_key(name: str, key: int, column: "pd.Series[Any]", units: Units) -> ColumnPlan:
    """The plan for a column that names units. The model never sees it, and so cannot learn any one of them."""
    cells = column.dropna()
    if not _can_be_key(cells) or (_is_text(cells) and is_prose(distinct_labels(cells, name))):
        return _plan_withheld(name, key, column)

    def write(drawn: Floats, rng: np.random.Generator) -> "pd.Series[Any]":
        return _fresh_keys(name, cells, drawn.astype(np.intp), rng)

    return _plan_blanks(name, key, column, write, _RECURRING_KEYS)._replace(key_of=units)


def _plan_weights(name: str, column: "pd.Series[Any]") -> ColumnPlan:
    """The plan for survey weights. Rows are drawn from the weighted population, so each stands for as much of it."""
    total, dtype = as_numbers(column, name).sum(), column.dtype

    def write(drawn: Floats, rng: np.random.Generator) -> "pd.Series[Any]":
        weights = np.full(len(drawn), total / max(len(drawn), 1))
        if types.is_integer_dtype(dtype):
            weights = np.maximum(np.diff(weights.cumsum().round(), prepend=0), 1)
            return _as_dtype(pd.Series(weights.astype(np.int64)), dtype)
        return from_numbers(weights, dtype, are_whole=False)

    return ColumnPlan(None, None, write, "equal weights, since the rows are drawn from the weighted population")


def _is_text(cells: "pd.Series[Any]") -> bool:
    return types.infer_dtype(cells.iloc[:1000].astype(object)) == "string"


def _can_be_key(column: "pd.Series[Any]") -> bool:
    """Whether a column holds text, UUIDs or whole numbers."""
    cells = column.dropna()
    if _is_text(cells) or isinstance(cells.iloc[0], uuid.UUID):
        return True
    cells = cells.astype(cells.cat.categories.dtype) if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return holds_numbers(cells) and not is_duration(cells.dtype) and bool((cells % 1 == 0).all())


def _is_key(name: str, cells: "pd.Series[Any]") -> bool:
    """Whether a withheld column identifies rows or people, and so gets fresh keys."""
    try:
        labels = distinct_labels(cells, name)
    except Error:
        return False
    if len(labels) < _FEWEST_KEYS or (_is_text(cells) and is_prose(labels)):
        return False
    is_guessed = guess_stattype(name, ColumnSummary.of(cells)).stattype == IGNORE
    return is_guessed or len(labels) == len(cells) or names_individuals(name, len(labels))


def _recurring_key_writer(name: str, column: "pd.Series[Any]", n_common: int) -> Writer:
    """A writer that gives each common label one fresh key, and each row of the pool its own."""

    def write(drawn: Floats, rng: np.random.Generator) -> "pd.Series[Any]":
        # Shuffled, since the labels' order would tell which key stands for which.
        common = rng.permutation(n_common)[drawn.clip(0, n_common - 1).astype(np.intp)]
        numbers = np.where(drawn < n_common, common, n_common + np.cumsum(drawn >= n_common) - 1)
        return _fresh_keys(name, column.dropna(), np.where(drawn == BLANK, -1, numbers), rng)

    return write


def _fresh_keys(name: str, real: "pd.Series[Any]", numbers: Ints, rng: np.random.Generator) -> "pd.Series[Any]":
    """For each number a key of the real ones' kind that is none of them, or a blank for -1."""
    count, is_text = int(numbers.max(initial=0)) + 1, _is_text(real)
    if isinstance(real.iloc[0], uuid.UUID) or (is_text and real.iloc[:100].astype(str).str.fullmatch(_UUID).all()):
        made = [uuid.UUID(bytes=rng.bytes(16), version=4) for _ in range(count)]
        keys = pd.Series([*map(str, made)] if is_text else made, dtype=object)
    elif is_text:
        # A table that is itself synthetic has such keys already.
        prefix = f"{name}-"
        while real.astype(str).str.fullmatch(rf"{re.escape(prefix)}\d+").any():
            prefix += "x"
        keys = prefix + pd.Series(np.arange(1, count + 1)).astype(str)
    else:
        keys = pd.Series(_fresh_numbers(real, count))
    return _as_dtype(pd.Series(keys.astype(object).array.take(numbers, allow_fill=True), dtype=object), real.dtype)


def _fresh_numbers(real: "pd.Series[Any]", count: int) -> Ints:
    """New keys from the next power of ten, so that none tells of a real one; without room, the unused ones from 1."""
    start = 10 ** len(str(max(int(real.astype(object).max()), 0)))
    if start + count <= _largest_whole(real.dtype):
        return np.arange(start + 1, start + count + 1)
    return np.setdiff1d(np.arange(1, count + len(real) + 1), real.to_numpy(np.float64))[:count]


def _largest_whole(dtype: Any) -> int:
    """The number up to which a column of this dtype holds every whole number."""
    kind = getattr(dtype, "numpy_dtype", dtype)
    if isinstance(kind, np.dtype) and kind.kind in "iu":
        return min(int(np.iinfo(kind).max), 2**63 - 1)
    return 2**24 if kind == np.float32 else 2**53


def _as_dtype(cells: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    """The cells in the real column's dtype. Keys that have outgrown a small integer take a larger one."""
    if isinstance(dtype, pd.CategoricalDtype):
        return cells.infer_objects().astype("category")
    if types.is_integer_dtype(dtype) and cells.count() and cells.dropna().max() > _largest_whole(dtype):
        dtype = np.dtype(np.int64)
    return pd.Series(cells.astype(nullable(dtype) if cells.hasnans else dtype))
