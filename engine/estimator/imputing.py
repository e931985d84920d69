"""The methods of `CrossCat` that fill blanks, once or many times over."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.estimator.base import CrossCatBase, within_n_jobs
from bayesloom.engine.frames import Frame, filled_in_kind
from bayesloom.engine.inference import regression
from bayesloom.engine.inference.conditions import select
from bayesloom.engine.inference.imputation import MOST_IMPUTATIONS, Imputer
from bayesloom.engine.inference.prediction import checked_confidence, predict, tolerance_of
from bayesloom.engine.inference.schema import filled
from bayesloom.engine.limits import require_memory
from bayesloom.engine.models.data.checks import random_generator, whole_number
from bayesloom.engine.notes import warn
from bayesloom.engine.running.bar import progress_bar


class BlanksMethods(CrossCatBase):
    @within_n_jobs
    def impute(self, frame: Frame, confidence: float = 0.0) -> Frame:
        """Fill each blank with its best guess: a label's mode, or a number's median.

        Statistics of such a table overstate relations and their certainty. For those, use `imputations`.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            The rows to fill.
        confidence : float, default 0
            Fill only where `predict` is at least this confident, from 0 to 1.

        Returns
        -------
        DataFrame, Arrow table or array
            A copy of `frame`. A `BayesloomWarning` names each column that is left with blanks, and says why.
        """
        result = self._impute_table(self._read(frame), checked_confidence(confidence))
        self._warn_of_blanks_left("impute", result)
        return filled_in_kind(result, frame)

    def _impute_table(self, table: pd.DataFrame, confidence: float) -> pd.DataFrame:
        schema, cells = self._schema, self._schema.cells(table)

        def fills() -> Iterator[tuple[int, Ints, Floats]]:
            for target, place in schema.places(table).items():
                if len(blanks := np.flatnonzero(table.iloc[:, place].isna())):
                    tolerance = tolerance_of(self._dataset, target) if confidence else 0.0
                    found = predict(self._ensemble, schema.variables, select(cells, blanks), target, tolerance)
                    yield target, blanks, np.where(found.confidence >= confidence, found.values, np.nan)

        return self._copy_with_fills(table, fills())

    @within_n_jobs
    def imputations(
        self, frame: Frame, n: int = 20, random_state: int | np.random.Generator | None = None
    ) -> list[Frame]:
        """Complete a table several times over, for multiple imputation.

        Each fill is a draw that carries the uncertainty of its cell and of the model. Analyse each table as if it
        were complete, and combine the fits with `bayesloom.pool`.

        Parameters
        ----------
        frame : DataFrame, Arrow table or array
            As a rule the table that was fitted, with the analysis's outcome among its columns.
        n : int, default 20
            How many tables to make.
        random_state : int or numpy.random.Generator, optional
            Without one, each call goes on from the last.

        Returns
        -------
        list
            `n` copies of `frame`, with its known cells untouched.
        """
        whole_number("n", n, 1, MOST_IMPUTATIONS)
        table, rng = self._read(frame), self._rng if random_state is None else random_generator(random_state)
        require_memory(8 * n * table.size, f"{n:,} copies of the table", "Ask for fewer.")
        cells = self._schema.cells(table)
        imputer = Imputer(self._ensemble, self._dataset, list(cells), None if self._is_fitted_to(cells) else cells)
        with progress_bar("Imputing", self.progress):
            results = [
                self._copy_with_fills(table, ((j, imputer.blanks[j], values) for j, values in fills.items()))
                for fills in imputer.completions(n, rng)
            ]
        self._warn_of_blanks_left("imputations", results[0])
        return [filled_in_kind(result, frame) for result in results]

    def _is_fitted_to(self, cells: Mapping[int, Floats]) -> bool:
        fitted = self._dataset
        return len(cells) == len(fitted.variables) and all(
            np.array_equal(values, fitted.column(j), equal_nan=True) for j, values in cells.items()
        )

    def _copy_with_fills(self, table: pd.DataFrame, fills: Iterable[tuple[int, Ints, Floats]]) -> pd.DataFrame:
        """A copy, with each variable's values in its rows, unless they are NaN."""
        result, places = table.copy(), self._schema.places(table)
        for target, rows, values in fills:
            decoded = self._schema.variables[target].decode(values[is_kept := ~np.isnan(values)])
            result.isetitem(places[target], filled(table.iloc[:, places[target]], rows[is_kept], decoded))  # type: ignore[arg-type]
        return result

    def _warn_of_blanks_left(self, method: str, result: pd.DataFrame) -> None:
        inapplicable = {rule.members[0] for rule in self._rules if rule.kind == "blank"}
        if left := self._schema.left_blank(result, inapplicable):
            warn(f"{method} left blanks in {left}.")

    @within_n_jobs
    def regress(
        self, column: Any, predictors: Any = None, n_samples: int | None = None, interval: float | None = None
    ) -> "pd.Series[Any] | pd.DataFrame":
        """Fit least squares to the fitted rows, with their weights and groups, and blanks imputed many times over.

        Parameters
        ----------
        column : label
            The response, which must be a number.
        predictors : label or list, optional
            By default all other columns.
        n_samples : int, optional
            Regress on this many simulated rows instead, to see what the models believe.
        interval : float, optional
            The coverage of intervals for the coefficients, such as 0.95.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Each term's coefficient. With an `interval`: its `coefficient`, `standard_error`, `low` and `high`.
        """
        if n_samples is not None:
            whole_number("n_samples", n_samples, 1, 10**9)
        target, chosen = self._schema.position(column), self._schema.positions(predictors)
        coverage, rng = regression.DEFAULT_INTERVAL if interval is None else interval, np.random.default_rng(self._seed)
        table = regression.regress(lambda: self._ensemble, self._dataset, target, chosen, rng, n_samples, coverage)
        return table.set_index("variable")["coefficient"] if interval is None else table.set_index("variable")
