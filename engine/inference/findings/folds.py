"""Cross-fitted models of a table, so that each of its rows is scored by one that never saw it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.findings.label_screen import LabelScreen
from bayesloom.engine.inference.findings.number_screen import NumberScreen
from bayesloom.engine.inference.findings.screens import Screen
from bayesloom.engine.limits import require_at_most
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.threads import in_threads
from bayesloom.engine.variables.variable import Variable


class RowScorer(Protocol):
    """A model's predictions for each cell of some rows, given the row's others. `places` are among those rows."""

    def show_only(self, is_shown: Bools) -> None:
        """From now on, give it only the cells of these variables."""

    def log_density(self, target: int, places: Ints, values: Floats) -> Floats:
        """The log-density of a value in each of the places, which may repeat."""

    def expected(self, target: int, places: Ints) -> Floats:
        """A label's mode, or a number's median."""


class FoldModel(Protocol):
    """A model that was fitted without one fold."""

    def given(self, rows: Floats) -> RowScorer: ...


# From a dataset, each row's fold and the number of folds: a model for each fold, fitted to the rows of the others.
CrossFit = Callable[[Dataset, Ints, int, np.random.Generator], Sequence[FoldModel]]

MOST_COLUMNS, FEWEST_ROWS = 1000, 20
_MOST_ROWS, _MOST_CELLS = 40_000, 1_200_000
_FEWEST_ROWS_SHARED = 2000


class Folds:
    """A sample of a table's `rows` in folds, and a model for each fold. Cells that the `screens` doubt are blank."""

    def __init__(self, dataset: Dataset, cross_fit: CrossFit, rng: np.random.Generator) -> None:
        n_rows, n_variables = len(dataset.rowids), len(dataset.variables)
        require_at_most(n_variables, MOST_COLUMNS, "There are {} variables", "Make a population of fewer.")
        if n_rows < FEWEST_ROWS:
            raise Error(f"This takes at least {FEWEST_ROWS} rows, so that some can be held out; there are {n_rows}.")
        chosen = rng.permutation(n_rows)[: min(_MOST_ROWS, _MOST_CELLS // n_variables)]
        self.screens: list[Screen] = []
        self.rows = np.empty((len(chosen), n_variables), order="F")
        for position, variable in enumerate(dataset.variables):
            column = dataset.column(position)
            self.screens.append(screen_for(variable, column))
            self.rows[:, position] = column[chosen]
        is_doubted = np.column_stack(
            [screen.doubts(own) for screen, own in zip(self.screens, self.rows.T, strict=True)]
        )
        hashes, self.doubted_rows = hash_rows(self.rows), self.rows[is_doubted.any(1)]
        self.rows[is_doubted] = np.nan
        self.variables: list[Variable] = [screen.variable for screen in self.screens]
        self.weights = None if dataset.weights is None else dataset.weights[chosen]

        # The fewer the rows, the more it costs a model to go without some.
        n_folds = 6 if n_rows < 1000 else 3 if n_rows < 20_000 else 2
        units = np.arange(len(chosen)) if dataset.groups is None else pd.factorize(dataset.groups[chosen])[0]
        # A few groups cannot be held out whole.
        self.fold_of = (units if units.max() >= 2 * n_folds else np.arange(len(chosen))) % n_folds
        self._fold_by_hash = pd.Series(self.fold_of, hashes)[~pd.Index(hashes).duplicated()]
        sample = replace(dataset.take(chosen), variables=self.variables, column=lambda j: self.rows[:, j])
        self.models = cross_fit(sample, self.fold_of, n_folds, rng)

    def fold_for(self, rows: Floats) -> Ints:
        """The fold of each row, found by its hash; a fixed, arbitrary one for a row that is in none.

        Exact copies of a row may be in other folds, where they count as evidence.
        """
        hashes = hash_rows(rows)
        places = self._fold_by_hash.index.get_indexer(pd.Index(hashes))
        spare = (hashes % np.uint64(len(self.models))).astype(np.intp)
        return np.where(places < 0, spare, self._fold_by_hash.to_numpy()[places])


class HeldOutScorer:
    """Scores some rows, each by the model of its own fold."""

    def __init__(self, models: Sequence[FoldModel], rows: Floats, fold_of: Ints) -> None:
        self._fold_of, self._place_in_fold, folds = fold_of, np.empty(len(rows), np.intp), np.unique(fold_of).tolist()
        for fold in folds:
            self._place_in_fold[fold_of == fold] = np.arange(np.sum(fold_of == fold))
        given = in_threads(lambda fold: models[fold].given(rows[fold_of == fold]), folds)
        self._given = dict(zip(folds, given, strict=True))

    def _by_fold(self, ask: Callable[[RowScorer, Ints, Bools], Floats], places: Ints) -> Floats:
        answers, folds = np.empty(len(places)), self._fold_of[places]

        def answer(fold: int) -> None:
            is_own = folds == fold
            answers[is_own] = ask(self._given[fold], self._place_in_fold[places[is_own]], is_own)

        list(in_threads(answer, np.unique(folds).tolist(), 1 if len(places) < _FEWEST_ROWS_SHARED else None))
        return answers

    def density(self, target: int, places: Ints, chosen: Ints, values: Floats) -> Floats:
        """The density of a value in each of the rows that are `chosen` among `places`."""
        return np.exp(
            self._by_fold(lambda rows, at, is_own: rows.log_density(target, at, values[is_own]), places[chosen])
        )

    def expected(self, target: int, places: Ints) -> Floats:
        """The target's mode or median in each of these rows."""
        return self._by_fold(lambda rows, at, _: rows.expected(target, at), places)


def screen_for(variable: Variable, column: Floats) -> Screen:
    return NumberScreen(variable, column) if variable.labels is None else LabelScreen(variable, column)


def hash_rows(rows: Floats) -> Ints:
    # Not all NaNs have the same bits.
    return pd.util.hash_pandas_object(pd.DataFrame(np.where(np.isnan(rows), np.nan, rows)), index=False).to_numpy()
