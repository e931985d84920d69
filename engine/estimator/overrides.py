"""The methods of `CrossCat` that put an expert's model of a column in place of the fitted one."""

from typing import Any, Self

import pandas as pd

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.estimator.base import CrossCatBase
from bayesloom.engine.overrides.fitting import Override, fit_overrides
from bayesloom.engine.overrides.predictors import BUILT_IN, is_usable


class OverrideMethods(CrossCatBase):
    def override(self, column: Any, given: Any, using: Any, **arguments: Any) -> Self:
        """Model one column from some others in your own way, until the next `fit`.

        Draws, predictions and densities then follow the override, in either direction. Its noise is learnt from the
        fitted frame.

        Parameters
        ----------
        column : label
            The column to model. An earlier override of it is replaced.
        given : label or list of labels
            The columns that it depends on.
        using : str, scikit-learn estimator or function
            "linear_regression", "random_forest", an estimator of which a copy is fitted, or a function that takes a
            Series for each of `given` and returns the column's values.
        **arguments
            Settings of the estimator, or further arguments of the function.

        Returns
        -------
        CrossCat
            This model.
        """
        if isinstance(using, str) and using not in BUILT_IN:
            raise unknown("model", using, BUILT_IN)
        if not isinstance(using, str) and not is_usable(using):
            raise Error(
                f"using must be a name, a function or a scikit-learn estimator; it is a {type(using).__name__}."
            )
        name = using if isinstance(using, str) else getattr(using, "__name__", type(using).__name__)
        target, inputs = self._schema.position(column), self._schema.positions([] if given is None else given)
        return self._set_overrides(
            {**self._declared_overrides, target: Override(target, inputs, name, using, arguments)}
        )

    def drop_override(self, column: Any) -> Self:
        """Let the fitted models answer for a column again.

        Parameters
        ----------
        column : label
            A column that has an override.

        Returns
        -------
        CrossCat
            This model.
        """
        if (target := self._schema.position(column)) not in self._declared_overrides:
            raise Error(f"Column {column!r} has no override.")
        return self._set_overrides({j: override for j, override in self._declared_overrides.items() if j != target})

    def overrides(self) -> pd.DataFrame:
        """List the overrides.

        Returns
        -------
        pandas.DataFrame
            For each, the column's `name`, what it is `given`, the `model`, the `n_rows` that it learnt from, and its
            `typical_error` on rows held out: the median for a number, and the share that are wrong for labels.
        """
        return self._overrides.table()

    def _set_overrides(self, declared: dict[int, Override]) -> Self:
        """Fit these overrides and put them in force. If the fit fails, nothing changes."""
        self._overrides, self._declared_overrides = fit_overrides(list(declared.values()), self._dataset), declared
        self.__dict__.pop("_ensemble", None)
        return self
