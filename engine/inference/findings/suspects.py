"""A table's likely mistakes, each with what was expected in its place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.inference.conditions import encode
from bayesloom.engine.inference.findings.folds import Folds, HeldOutScorer, hash_rows, screen_for
from bayesloom.engine.inference.findings.mistakes import CellScores, MistakeDetector, RuleLike
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import slices
from bayesloom.engine.variables.values import distinct_labels
from bayesloom.engine.variables.variable import Variable

LEAST_PROBABILITY = 0.003
_CELLS_AT_ONCE, _MOST_WITNESSES = 5_000_000, 2000


class Suspects(NamedTuple):
    """The likely mistakes among some rows."""

    # The likeliest mistake first: its `row` and `column`, by position; its `value`, the `expected` one, the
    # `probability`, and the `slip`, or NA.
    table: pd.DataFrame
    # Of every cell; see `CellScores`.
    oddness: Singles


def find_suspects(
    fitted: Dataset,
    folds: Folds,
    rules: Sequence[RuleLike],
    deduce: Callable[[Floats], Floats],
    other: Dataset | None = None,
) -> Suspects:
    """Find the likely mistakes in the `fitted` table, or in an `other`. `deduce` fills the blanks that rules imply."""
    dataset = other or fitted
    variables, n_rows, screens = dataset.variables, len(dataset.rowids), list(folds.screens)
    for position, variable in enumerate(variables):
        if variable is not fitted.variables[position]:
            screens[position] = screen_for(variable, fitted.column(position))
    tables, oddness = [], np.empty((n_rows, len(variables)), np.float32)
    for part in slices(n_rows, _CELLS_AT_ONCE // len(variables)):
        rows = np.array([dataset.column(j)[part] for j in range(len(variables))]).T
        # A few new rows cannot show whether a far value is a repeated slip or a true one, but the fitted rows can.
        witnesses = folds.doubted_rows[: _MOST_WITNESSES * (len(rows) < len(folds.rows))]
        detector = MistakeDetector(
            folds, screens, rules, np.vstack([rows, witnesses[~np.isin(hash_rows(witnesses), hash_rows(rows))]])
        )
        scores = detector.scores()
        places, columns = np.nonzero(scores.probabilities[: len(rows)] >= LEAST_PROBABILITY)
        listed, repeats = np.unique(places, return_inverse=True)
        held_out = HeldOutScorer(folds.models, scores.trusted[listed], detector.fold_of[listed])

        expected = np.empty(len(places))
        for target in np.unique(columns).tolist():
            rests = scores.trusted[places[is_own := columns == target]]
            rests[:, target] = np.nan
            settled = deduce(rests)[:, target] if any(target in rule.members for rule in rules) else rests[:, target]
            expected[is_own] = np.where(np.isnan(settled), held_out.expected(target, repeats[is_own]), settled)
        table = _suspects_table(scores, rows, (places, columns), expected, rules, variables)
        tables.append(table.assign(row=table["row"] + part.start))
        oddness[part] = scores.oddness[: len(rows)]
    table = pd.concat(tables).sort_values(["probability", "oddness"], ascending=False, kind="stable", ignore_index=True)
    return Suspects(table.drop(columns="oddness"), oddness)


def _suspects_table(
    scores: CellScores,
    rows: Floats,
    cells: tuple[Ints, Ints],
    expected: Floats,
    rules: Sequence[RuleLike],
    variables: Sequence[Variable],
) -> pd.DataFrame:
    """The table of the suspected `cells`. A slip's own correction takes the place of what was `expected`."""
    (places, columns), slips, suspected = cells, np.full(len(expected), None), rows[cells[0]]
    for rule in sorted(rules, key=lambda rule: rule.kind == "blank"):
        is_to_blame = np.isin(columns, rule.members) & rule.breaks(suspected)
        slips[is_to_blame] = f"breaks a rule: {rule.words(variables)}"
        expected[is_to_blame & (columns == rule.members[0]) & (rule.kind == "blank")] = np.nan
    for at, cell in enumerate(zip(places.tolist(), columns.tolist(), strict=True)):
        slips[at], expected[at] = scores.explanations.get(cell, (slips[at], expected[at]))

    decoded = np.empty((2, len(places)), object)
    for target in np.unique(columns).tolist():
        for own, encoded in zip(decoded, (rows[cells], expected), strict=True):
            own[columns == target] = variables[target].decode(encoded[columns == target]).astype(object).to_numpy()
    table = {
        "row": places,
        "column": columns,
        "value": pd.Series(decoded[0], dtype=object),
        "expected": pd.Series(decoded[1], dtype=object),
        "probability": scores.probabilities[cells],
        "slip": pd.Series(slips, dtype="string"),
        "oddness": scores.oddness[cells],
    }
    # A cell that is odd only for what else its row holds can still be the best guess for itself.
    return pd.DataFrame(table).iloc[np.flatnonzero(expected != rows[cells])]


def read_other_rows(variables: Sequence[Variable], columns: "dict[int, pd.Series[Any]]", rowids: Ints) -> Dataset:
    """Encode another table's rows, keeping the spelling of their new labels. A variable that has no column is blank."""
    variables, cells = list(variables), dict[int, Floats]()
    for position, column in columns.items():
        variable = variables[position]
        cells[position] = encode(variable, column)
        if variable.labels is not None and (is_new := cells[position] == len(variable.labels)).any():
            labels = variable.labels.append(distinct_labels(column[is_new], variable.name))
            variables[position] = replace(variable, labels=labels, dtype=np.dtype(object))
            cells[position][is_new] = variables[position].encode(column[is_new])
    return Dataset(variables, lambda j: cells.get(j, np.full(len(rowids), np.nan)), rowids)
