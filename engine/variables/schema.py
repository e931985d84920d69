"""A table's variables: choosing them, and keeping them true to the table as it changes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.variables.guess import IGNORE, guess_stattype, plainest_stattype
from bayesloom.engine.variables.stattypes import Stattype, describe, with_labels_of
from bayesloom.engine.variables.values import as_numbers
from bayesloom.engine.variables.variable import Variable


def describe_columns(
    names: Sequence[str],
    column_of: Callable[[str], "pd.Series[Any]"],
    declared: Mapping[str, str | Stattype],
    informative: Collection[str] = (),
    for_guessing: Callable[[str, "pd.Series[Any]"], "pd.Series[Any]"] = lambda name, column: column,
) -> tuple[list[Variable], dict[str, str]]:
    """The variables, keyed by position, and the reason for each column that guessing set aside.

    Columns that are not `declared` are guessed. In those that are `informative`, being blank is modelled.
    """
    variables, set_aside = [], {}
    for key, name in enumerate(names):
        stattype = declared.get(name)
        if stattype is not None and (stattype if isinstance(stattype, str) else stattype.name).lower() == IGNORE:
            continue
        column = column_of(name)
        if stattype is None:
            stattype, reason = guess_stattype(name, for_guessing(name, column))
            if stattype == IGNORE and name in informative:
                stattype = plainest_stattype(column)
            elif stattype == IGNORE:
                set_aside[name] = reason
                continue
        variables.append(
            replace(describe(name, stattype, column, key, name in informative), guessed=name not in declared)
        )
    if variables:
        return variables, set_aside
    # In a table of one row every column is constant, and it is better modelled than refused.
    for key, name in enumerate(names):
        if name in set_aside and (column := column_of(name)).notna().any() and "lists" not in set_aside[name]:
            variables.append(replace(describe(name, plainest_stattype(column), column, key), guessed=True))
            del set_aside[name]
    if not variables:
        raise Error("Every column is ignored or blank, so there is nothing to model.")
    return variables, set_aside


def admit(variable: Variable, values: "pd.Series[Any]") -> Variable | None:
    """The variable with any new labels among `values`; None if it has to be described afresh to take them."""
    if variable.labels is not None:
        grown = with_labels_of(variable, values)
        assert grown.labels is not None
        is_room = variable.support is None and (variable.stattype != "boolean" or len(grown.labels) <= 2)
        return grown if grown is variable or is_room else None
    assert variable.support is not None
    numbers = as_numbers(values, variable.name)
    numbers = numbers[~np.isnan(numbers)]
    is_possible = np.isfinite(numbers).all() and np.array_equal(variable.support.snap(numbers), numbers)
    return variable if is_possible else None


def redescribe(variable: Variable, column: "pd.Series[Any]", is_retyped: bool = False) -> Variable:
    """The variable for the column as it is now. A guessed stattype gives way to the data; a chosen one is an error."""

    def described(stattype: Stattype) -> Variable:
        fresh = describe(variable.name, stattype, column, variable.key, variable.informative_blanks)
        return replace(fresh, guessed=variable.guessed)

    if is_retyped and variable.guessed and (guess := guess_stattype(variable.name, column).stattype) != IGNORE:
        return described(Stattype(guess))
    try:
        return described(Stattype(variable.stattype, variable.arguments))
    except Error:
        if not variable.guessed:
            raise
    return described(Stattype(plainest_stattype(column)))
