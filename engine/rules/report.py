"""Rules as tables: how well some rows keep each, and the rows that do not."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.kinds import Rule


def _member_columns(rules: Sequence[Rule], dataset: Dataset) -> Floats:
    """The dataset's rows, with only the columns of the rules' members filled in."""
    # Zeros take no memory until they are written to, and only the members' columns are.
    rows = np.zeros((len(dataset.rowids), len(dataset.variables)), order="F")
    for member in {member for rule in rules for member in rule.members}:
        rows[:, member] = dataset.column(member)
    return rows


def list_rules(rules: Sequence[Rule], dataset: Dataset) -> pd.DataFrame:
    """Each `rule` and its `kind`; the `rows` of any dataset that it is about; its `exceptions` there; its `source`."""
    rows = _member_columns(rules, dataset)
    return pd.DataFrame(
        {
            "rule": pd.Series([rule.words(dataset.variables) for rule in rules], dtype="string"),
            "kind": pd.Series([rule.kind for rule in rules], dtype="string"),
            "rows": np.array([rule.covers(rows).sum() for rule in rules], np.int64),
            "exceptions": np.array([rule.breaks(rows).sum() for rule in rules], np.int64),
            "source": pd.Series(["added" if rule.is_added else "found" for rule in rules], dtype="string"),
        }
    )


def list_exceptions(rules: Sequence[Rule], dataset: Dataset) -> pd.DataFrame:
    """Each `row` that breaks a `rule`, by rowid, with the `cells` that the rule is about."""
    rows, variables = _member_columns(rules, dataset), dataset.variables
    places: list[Ints] = [np.flatnonzero(rule.breaks(rows)) for rule in rules]
    cells: list[str] = []
    for rule, own in zip(rules, places, strict=True):
        columns = [
            [f"{variables[j].name} = {cell}" for cell in variables[j].decode(rows[own, j])] for j in rule.members
        ]
        cells += map(", ".join, zip(*columns, strict=True))
    words = [text for rule, own in zip(rules, places, strict=True) for text in [rule.words(variables)] * len(own)]
    return pd.DataFrame(
        {
            "row": dataset.rowids[np.concatenate([np.empty(0, np.intp), *places])].astype(np.int64),
            "rule": pd.Series(words, dtype="string"),
            "cells": pd.Series(cells, dtype="string"),
        }
    )
