"""What the user knows of each step's state: for certain, as labels, or in proportion, as priors."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_pandas
from bayesloom.engine.models.data.batches import Sequences, TrainingInputs
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import encode_labels
from bayesloom.engine.models.mixtures.composite import CompositeModel


def attach_known_states(
    model: CompositeModel, data: Sequences, inputs: TrainingInputs, is_training: bool = False
) -> Sequences:
    """Add labels and priors to encoded sequences. None stands for a sequence of which nothing is known."""
    is_one = model._is_one_sequence(inputs.X)
    if inputs.labels is not None:
        each = _by_sequence("labels", inputs.labels, is_one, data)
        states = label_array([state for n, own in each for state in ([None] * n if own is None else as_pandas(own))])
        data = replace(
            data, states=model._encode_names(states) if is_training else _encode_existing_states(model, states)
        )
    if inputs.priors is not None:
        each = _by_sequence("priors", inputs.priors, is_one, data)
        parts = [(n, model._encode_priors(own, n, "steps")) for n, own in each]
        if size := next((part.shape[1] for _, part in parts if part is not None), 0):
            data = replace(data, priors=np.vstack([np.ones((n, size)) if part is None else part for n, part in parts]))
    return data


def _encode_existing_states(model: CompositeModel, states: Any) -> Ints:
    """Encode a query's labels, which must not rename the states as those of training may."""
    codes = encode_labels(states, [*model.names, *model._unlabelled_markers()], "labels", "error")
    return np.where(codes < len(model.names), codes, -1).astype(np.intp)


def _by_sequence(name: str, values: Any, is_one: bool, data: Sequences) -> list[tuple[int, Any]]:
    """Each sequence's length, with its own part of the labels or priors."""
    each, lengths = [values] if is_one else list(as_pandas(values)), data.lengths.tolist()
    pairs = list(zip(lengths, each, strict=False))
    if len(each) != len(data) or any(own is not None and not _has_length(own, length) for length, own in pairs):
        entry = "a state" if name == "labels" else "a row"
        raise Error(f"{name} must hold {entry} for each step of each sequence of X, or None for a whole sequence.")
    return pairs


def _has_length(values: Any, length: int) -> bool:
    return hasattr(values, "__len__") and len(values) == length
