"""A table's variables: choosing them, and keeping them true to the table as it changes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.variables.bounds import may_hide_tails
from bayesloom.engine.variables.guess import IGNORE, ColumnSummary, Guess, guess_stattype, plainest_stattype
from bayesloom.engine.variables.stattypes import Stattype, describe, with_labels_of
from bayesloom.engine.variables.text_dates import fits_layout
from bayesloom.engine.variables.values import distinct_labels
from bayesloom.engine.variables.variable import Variable

_MOST_SAMPLED = 4000


def describe_columns(
    names: Sequence[str],
    column_of: Callable[[int], "pd.Series[Any]"],
    declared: Mapping[int, str | Stattype],
    informative: Collection[int] = (),
    guess: Callable[[str, ColumnSummary], Guess] = guess_stattype,
) -> tuple[list[Variable], dict[int, str]]:
    """Make a table's variables, and give the reason for each column that guessing set aside.

    Columns go by position, as do keys. Those that are not `declared` are guessed. In those that are `informative`,
    being blank is modelled.
    """
    variables: list[Variable] = []
    set_aside, samples = {}, dict[int, Floats]()

    def add(key: int, stattype: str | Stattype, column: "pd.Series[Any]") -> None:
        variable = describe(names[key], stattype, column, key, key in informative, bool(column.hasnans))
        if variable.labels is None:
            samples[len(variables)] = variable.as_numbers(column.iloc[:: len(column) // _MOST_SAMPLED + 1])
        # Blanks are first taken to be harmless. That is checked below, wherever it may have given a column an end.
        has_stop = variable.support is not None and np.isfinite([variable.support.least, variable.support.most]).any()
        variables.append(
            replace(variable, guessed=key not in declared, harmless_blanks=bool(has_stop and column.hasnans))
        )

    for key, name in enumerate(names):
        if (stattype := declared.get(key)) is None:
            evidence = ColumnSummary.of(column_of(key))
            stattype, reason = guess(name, evidence)
            if stattype == IGNORE and key not in informative:
                set_aside[key] = reason
            elif stattype == "datetime":
                # A summary of text lacks the counts, by which a calendar is found.
                add(key, stattype, column_of(key))
            else:
                add(key, plainest_stattype(evidence.cells) if stattype == IGNORE else stattype, evidence.cells)
        elif (stattype.name if isinstance(stattype, Stattype) else str(stattype)).lower() != IGNORE:
            add(key, stattype, column_of(key))
    # In a row or two every column looks constant or like a key, and the table is better modelled than refused.
    for key in [] if variables else list(set_aside):
        if (column := column_of(key)).notna().any() and types.is_hashable(column.dropna().iloc[0]):
            add(key, plainest_stattype(column), column)
            del set_aside[key]
    if not variables:
        raise Error("Every column is empty or ignored, so there is nothing to model.")
    if doubted := [place for place, position in enumerate(samples) if variables[position].harmless_blanks]:
        hiding = np.compress(may_hide_tails(np.array(list(samples.values())).T, doubted), doubted)
        for position in np.take(list(samples), hiding):
            cautious = replace(variables[position], harmless_blanks=False)
            variables[position] = redescribe(cautious, column_of(cautious.key))
    return variables, set_aside


def admit(variable: Variable, values: "pd.Series[Any]") -> Variable | None:
    """Extend a variable with any new labels among `values`; None if it has to be described afresh to take them."""
    if variable.labels is not None:
        grown = with_labels_of(variable, values)
        assert grown.labels is not None
        is_room = variable.support is None and (variable.stattype != "boolean" or len(grown.labels) <= 2)
        return grown if grown is variable or is_room else None
    assert variable.support is not None
    if variable.date_example and values.notna().any() and not fits_layout(values, variable.date_example):
        return None
    numbers = variable.as_numbers(values)
    numbers = numbers[~np.isnan(numbers)]
    is_possible = np.isfinite(numbers).all() and np.array_equal(variable.support.snap(numbers), numbers)
    return variable if is_possible else None


def redescribe(variable: Variable, column: "pd.Series[Any]", is_retyped: bool = False) -> Variable:
    """The variable for the column as it is now. A guessed stattype gives way to the data; a chosen one is an error."""

    def described(stattype: Stattype) -> Variable:
        fresh = describe(
            variable.name, stattype, column, variable.key, variable.informative_blanks, variable.harmless_blanks
        )
        return replace(fresh, guessed=variable.guessed)

    if is_retyped and variable.guessed:
        guess = guess_stattype(variable.name, ColumnSummary.of(column))
        if guess.stattype != IGNORE:
            return described(Stattype(guess.stattype))
    try:
        return described(Stattype(variable.stattype, variable.arguments))
    except Error:
        if not variable.guessed:
            raise
    return described(Stattype(plainest_stattype(column)))


def narrowed(variable: Variable, column: "pd.Series[Any]") -> Variable:
    """The variable without the labels, and the range, that only cells which have since gone gave it."""
    if variable.labels is None:
        fresh = redescribe(variable, column)
        # A cycle keeps its period.
        is_cycle = variable.support is not None and variable.support.wraps
        result = replace(variable, support=variable.support if is_cycle else fresh.support, unobserved=fresh.unobserved)
    else:
        is_used = variable.labels.isin(distinct_labels(column, variable.name))
        is_kept = is_used | variable.labels.isin(variable.arguments) | np.isin(range(len(is_used)), variable.unused)
        result = replace(
            variable,
            labels=variable.labels[is_kept],
            support=variable.support and variable.support._replace(high=max(int(is_kept.sum()) - 1, 0)),
            unobserved=not is_used.any(),
            unused=tuple(np.flatnonzero(~is_used[is_kept]).tolist()),
        )
    return variable if result.matches(variable) and result.unused == variable.unused else result
