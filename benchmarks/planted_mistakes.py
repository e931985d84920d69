"""Mistakes of the kinds that people make, planted in a clean table."""

import numpy as np
import pandas as pd
from real_tables import is_numerical

ROWS_PER_MISTAKE = 50


def _mistake(value, column: np.ndarray, rng: np.random.Generator):
    """One of three, equally likely. Another row's value is often plausible, so not every mistake can be found."""
    another_rows = rng.choice(column[column != value])
    if isinstance(value, str):
        last_letter_doubled = value + value[-1]
        kinds = (another_rows, another_rows, last_letter_doubled)
    else:
        slipped_point, other_unit = value * 10, value / 1000
        kinds = (slipped_point, other_unit, another_rows)
    return kinds[rng.integers(len(kinds))]


def plant_mistakes(table: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Spoil one cell in every fiftieth row, at random. Returns the new table, and a mask of the cells that changed."""
    rng, is_wrong = np.random.default_rng(seed), np.zeros(table.shape, bool)
    clean = [column.to_numpy(float if is_numerical(column) else object) for _, column in table.items()]
    spoilt = [column.copy() for column in clean]
    for row in rng.choice(len(table), len(table) // ROWS_PER_MISTAKE, replace=False):
        position = rng.integers(len(clean))
        value = clean[position][row]
        spoilt[position][row] = _mistake(value, clean[position], rng)
        # Scaling leaves a zero as it was.
        is_wrong[row, position] = spoilt[position][row] != value
    return pd.DataFrame(dict(zip(table, spoilt, strict=True)), table.index), is_wrong
