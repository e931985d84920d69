"""What Bayesian networks and factor graphs share: named variables, and queries about the blanks of each row."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import unknown
from bayesloom.engine.frames import in_kind
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.data.decoding import label_array, label_index
from bayesloom.engine.models.data.encoding import ColumnLabels, encode_column, merge_labels
from bayesloom.engine.models.distributions.tables import UNSEEN_PROBABILITY
from bayesloom.engine.models.model import Model


class GraphicalModel(Model):
    """Parts that each cover some of the columns. A query's rows may leave out any columns, which are then blank."""

    def _scoped_parts(self) -> Sequence[tuple[Model, Sequence[int]]]:
        """Each part, with the columns of its label axes."""
        raise NotImplementedError

    def _label_marginals(self, rows: Floats) -> Floats:
        """The posteriors of all label columns, side by side."""
        raise NotImplementedError

    def _most_probable(self, rows: Floats) -> Floats:
        raise NotImplementedError

    @property
    def parts(self) -> Sequence[Model]:
        return [part for part, _ in self._scoped_parts()]

    def column_labels(self) -> ColumnLabels:
        found: list[list[Any]] = [[] for _ in range(self.width or 0)]
        for part, columns in self._scoped_parts():
            for column, axis in zip(columns, getattr(part, "axes", ()), strict=True):
                found[column].append(axis)
        return [merge_labels(axes) for axes in found]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        for part, columns in self._scoped_parts():
            part.set_column_labels([labels[column] for column in columns])

    def encode(self, X: Any, unseen: str = "score", partial: bool = False) -> Any:
        if not _is_evidence(X) or unseen == "learn":
            return super().encode(X, unseen, partial or isinstance(X, Mapping) or _lists_mappings(X))
        # Building a DataFrame would take far longer than the query.
        self.require_fitted()
        row, labels = np.full((1, len(self.names)), np.nan), self.column_labels()
        self.set_column_labels(labels)
        for name, value in X.items():
            if name not in self.names:
                raise unknown("column", name, self.names)
            column = self.names.index(name)
            if isinstance(value, str | int) and value in (known := labels[column] or []):
                row[0, column] = known.index(value)
            else:
                row[0, column] = encode_column(label_array([value]), labels[column], name, unseen)[0]
        return row

    def _chunk_size(self, scored: bool) -> int:
        return 4096 if scored else 16384

    @property
    def names(self) -> list[Hashable]:
        """The variables' names, in the order of the columns."""
        return self.columns or list(range(self.width or 0))

    def predict(self, X: Any) -> Any:
        """Fill the blank labels with the jointly most probable ones, and then the blank numbers with their means.

        Parameters
        ----------
        X : dict or DataFrame
            The evidence: one case as a mapping, or a table with a row for each. Columns that are left out are blank.

        Returns
        -------
        pandas.Series, DataFrame or numpy.ndarray
            X with no blanks. One case gives a Series, if the columns have names.
        """
        filled = self.evaluate(self._most_probable, self.encode(X, "error", partial=True))
        if not (_is_evidence(X) and self.columns):
            return self._decode_into_blanks(X, filled)
        if self.origin.times:
            return self._decode_into_blanks(pd.DataFrame(index=[0]), filled).astype(object).iloc[0].rename(None)
        cells = zip(filled[0].tolist(), self.column_labels(), strict=True)
        values = [cell if known is None else known[int(cell)] for cell, known in cells]
        return pd.Series(label_array(values), label_index(*self.columns).view())

    def predict_proba(self, X: Any = None) -> dict[Hashable, Any]:
        """Compute the posterior of each column of labels.

        Parameters
        ----------
        X : dict or DataFrame, optional
            The evidence: one case as a mapping, or a table with a row for each. By default there is none.

        Returns
        -------
        dict
            By column: for one case a Series by label, and for a table a DataFrame with a column for each label.
        """
        return self._by_column(X, self._label_marginals)

    def predict_log_proba(self, X: Any = None) -> dict[Hashable, Any]:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : dict or DataFrame, optional
            The evidence: one case as a mapping, or a table with a row for each. By default there is none.

        Returns
        -------
        dict
            By column: for one case a Series by label, and for a table a DataFrame with a column for each label.
        """
        return self._by_column(X, lambda rows: log(self._label_marginals(rows)))

    def _by_column(self, X: Any, marginals: Callable[[Floats], Floats]) -> dict[Hashable, Any]:
        X = {} if X is None else X
        rows, labels, is_lone = self.encode(X, "error", partial=True), self.column_labels(), _is_evidence(X)
        masses = self.evaluate(marginals, rows)
        result, start = {}, 0
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(masses))
        for name, known in zip(self.names, labels, strict=True):
            if known is not None:
                own, heads = masses[:, start : start + len(known)], label_index(*known).view()
                if is_lone:
                    result[name] = pd.Series(own[0], heads, name=name, copy=False)
                else:
                    result[name] = in_kind(pd.DataFrame(own, index, heads), X)
                start += len(known)
        return result

    def marginals(self, given: Mapping[Hashable, Any] | None = None) -> pd.DataFrame:
        """List the posteriors of all columns of labels in one table.

        Parameters
        ----------
        given : dict, optional
            The evidence, by column.

        Returns
        -------
        pandas.DataFrame
            Each `variable` and `label`, with its `probability`.
        """
        each = self.predict_proba(given).items()
        records = [(name, label, mass) for name, masses in each for label, mass in masses.items()]
        return pd.DataFrame(records, columns=["variable", "label", "probability"])

    def log_probability(self, X: Any) -> Any:
        """Compute the log-density of some evidence, with all else summed out.

        Parameters
        ----------
        X : dict, DataFrame or array
            One case as a mapping, which may leave out columns; or a table with all of them, and NaN for a blank.

        Returns
        -------
        float or numpy.ndarray
            In nats. One case gives a float.
        """
        values = super().log_probability(X)
        return float(values[0]) if _is_evidence(X) else values


def _is_evidence(X: Any) -> bool:
    return isinstance(X, Mapping) and (
        not X or not all(isinstance(value, list | np.ndarray | pd.Series) for value in X.values())
    )


def _lists_mappings(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)


def set_aside_unseen(rows: Floats, sizes: Mapping[int, int]) -> tuple[Floats, Floats]:
    """Blank the labels that the model lacks, and return the log-probability that each row is charged for them."""
    limits = np.array([sizes.get(column, np.inf) for column in range(rows.shape[1])])
    is_unseen = rows >= limits
    return as_floats(np.where(is_unseen, np.nan, rows)) if is_unseen.any() else rows, is_unseen.sum(1) * np.log(
        UNSEEN_PROBABILITY
    )
