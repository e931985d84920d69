"""The methods of `Model` that turn users' data into encoded data and back."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.data import checks, decoding, encoding, reading
from bayesloom.engine.models.data.batches import EncodedData, Sequences, TrainingBatch, TrainingInputs, rows_of
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.models.model.base import ModelBase


class EncodingMethods(ModelBase):
    def encode(self, X: Any, unseen: str = "score", partial: bool = False) -> EncodedData:
        """Turn users' data into the floats that `log_density` takes: a number, a label's position, or NaN for a blank.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        unseen : {"score", "error", "learn"}, default "score"
            What to do with a label that the model lacks: encode it one past the last, refuse it, or add it.
        partial : bool, default False
            Whether columns that a DataFrame lacks count as blank. Otherwise they are an error.

        Returns
        -------
        numpy.ndarray of shape (n_rows, width)
            Or for a model of sequences, encoded sequences.
        """
        if unseen != "learn":
            self.require_fitted()
        table, bounds = self._read_steps(X) if self.takes_sequences else (reading.as_table(X, self.width), None)
        self._check_table(table, unseen == "learn")
        if unseen == "learn" and not self.is_fitted:
            self._learn_columns(table, X)
        labels = self.column_labels()
        rows = encoding.encode(reading.align_columns(table, self.columns, len(labels), partial), labels, unseen)
        if any(known is not None for known in labels):
            self.set_column_labels(labels)
        return rows if bounds is None else Sequences(rows, bounds)

    def _learn_columns(self, table: RawTable, X: Any) -> None:
        """Take the columns' names and types from the first table that the model is trained on."""
        if not table.shape[1]:
            raise Error("X has no columns.")
        if hasattr(table, "columns") and self.columns is None and self.width in (None, table.shape[1]):
            self.columns = table.columns.tolist()
        table = reading.align_columns(table, self.columns, self.width or len(self.columns or ()) or table.shape[1])
        self._init_columns(encoding.holds_labels(table))
        if hasattr(table, "columns"):
            self.origin = decoding.TableOrigin.from_table(X, table, self.column_labels())

    def _check_table(self, table: RawTable, is_training: bool) -> None:
        """Refuse a table that does not suit this kind of model, before it is encoded."""

    def _is_one_sequence(self, X: Any) -> bool:
        """Whether X is one sequence, and not several."""
        return reading.is_one_sequence(X, self.width, lambda: self.column_labels()[0] if self.width == 1 else None)

    def _read_steps(self, X: Any) -> tuple[RawTable, Any]:
        """Join all the steps of X into one table, and give the bounds of each sequence in it."""
        return reading.as_steps(X, self.width, self._is_one_sequence(X))

    def _encode_inputs(self, inputs: TrainingInputs) -> TrainingBatch:
        """Encode training data, learning any new labels."""
        for name in (name for name in ("labels", "priors") if getattr(inputs, name) is not None):
            raise Error(f"{type(self).__name__} takes no {name}: it has no components or states to share rows among.")
        data = self.encode(inputs.X, "learn")
        kind = "sequences" if self.takes_sequences else "rows"
        return TrainingBatch(data, checks.weights_for("weights", inputs.weights, len(data), kind))

    def decode(self, data: EncodedData) -> Any:
        """Turn encoded data back into labels, numbers and times.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows with no blank labels; or for a model of sequences, encoded sequences.

        Returns
        -------
        DataFrame, numpy.ndarray or list
            As `sample` gives them.
        """
        decoded = decoding.decode(rows_of(data), self.column_labels(), self.columns, self.origin)
        if isinstance(data, Sequences):
            return [self.origin.in_kind(steps) for steps in data.split(decoded)]
        return self.origin.in_kind(decoded)

    def _decode_into_blanks(self, X: Any, rows: Floats) -> Any:
        """Make a copy of X whose blanks are filled from these encoded rows."""
        return decoding.fill_blanks(X, rows, self.column_labels(), self.columns, self.origin)

    def _scalar_if_single(self, X: Any, values: Floats) -> Any:
        is_lone = self._is_one_sequence(X) if self.takes_sequences else np.isscalar(X)
        return float(values[0]) if is_lone else values

    def require_fitted(self) -> None:
        """Raise `bayesloom.Error` unless the model has parameters."""
        if not self.is_fitted:
            raise Error(f"This {type(self).__name__} has no parameters yet. Call fit first, or use from_samples.")
