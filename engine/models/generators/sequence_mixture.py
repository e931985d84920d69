"""Sequence models as models of a table's rows: a row's state is weighed by its neighbours in its sequence."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.limits import require_memory
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.core.summaries import ratio
from bayesloom.engine.models.data.batches import EncodedData, as_floats
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.generators.codec import TableCodec
from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel
from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel
from bayesloom.engine.models.sequences.markov_chain import MarkovChain
from bayesloom.engine.models.sequences.trellis import Trellis


def sequence_keys(rows: Floats, sequence: int | None, order: int | None) -> Any:
    """Give each row's sequence and order as one complex number, since those sort by the first and then the second."""
    keys = np.zeros(len(rows), complex)
    keys.real, keys.imag = 0 if sequence is None else rows[:, sequence], np.nan if order is None else rows[:, order]
    return keys


def sequence_bounds(keys: Any) -> Ints:
    return np.flatnonzero(np.concatenate([[True], keys.real[1:] != keys.real[:-1], [True]]))


class SequenceMixture(GeneralMixtureModel):
    """A mixture with a component for each state of `chain`, which covers all of the table's columns.

    `roles` holds the columns of the sequence, the order and the chain's labels, each of which may be None.
    """

    # The fitted rows' sorted places, and each one's log-likelihood in each state; see `attach_rows`.
    keys: Any
    log_emissions: Any

    def __init__(self, distributions: Any, weights: Any, chain: HiddenMarkovModel | MarkovChain, roles: Any) -> None:
        super().__init__(distributions, weights)
        self.chain, self.roles = chain, roles

    def _constructor_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("distributions", "weights", "chain", "roles")}

    def attach_rows(self, keys: Any, log_emissions: Any) -> "SequenceMixture":
        """Remember the fitted rows, which are stored as arrays beside the model's JSON."""
        self.keys, self.log_emissions = keys, log_emissions
        return self

    def _trellis(self) -> Trellis:
        """Give the chain's trellis, which is a plain one: a generator's chain has no silent states."""
        return cast(Trellis, self.chain._get_trellis())

    def _emissions(self, count: int, stride: int) -> Floats:
        """Spread the fitted rows' log emissions over the trellis's states.

        A Markov chain's trellis has a state for each history, whose last label is its number modulo theirs.
        """
        require_memory(64 * len(self.keys) * stride, "Following these sequences", "Use fewer states, or a smaller k.")
        logs = np.full((len(self.keys), stride), -np.inf)
        logs[:, :count] = self.log_emissions[:, np.arange(count) % len(self.names)]
        return logs

    @cached_property
    def _messages(self) -> tuple[Floats, Floats]:
        """For each fitted row, its state's weights given the rows up to it, and given the rows from it onward."""
        trellis, bounds = self._trellis(), sequence_bounds(self.keys)
        logs = self._emissions(trellis.count, trellis.stride)
        reverse = type(trellis)(np.ones(trellis.count), trellis.transitions.T)
        onward = reverse.forward(logs[::-1].copy(), len(logs) - bounds[::-1]).filtered[::-1]
        return trellis.forward(logs, bounds).filtered[:, : trellis.count], onward[:, : trellis.count]

    @cached_property
    def _usual_gap(self) -> float:
        gaps = np.diff(self.keys.imag)[np.diff(self.keys.real) == 0]
        return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0

    def _priors(self, places: Any) -> Floats:
        """Weigh the states at each place by the fitted rows before and after it, never by one at it."""
        trellis, (past, future), last = self._trellis(), self._messages, len(self.keys) - 1
        before, after = np.searchsorted(self.keys, places) - 1, np.searchsorted(self.keys, places, side="right")
        has_before = (before >= 0) & (self.keys.real[before] == places.real)
        has_after = (after <= last) & (self.keys.real[np.minimum(after, last)] == places.real)
        masses = past[before] @ trellis.transitions
        # Past the end of its sequence, a row is as many steps ahead as its order says.
        ahead = np.round((places.imag - self.keys.imag[before]) / self._usual_gap) * (after == before + 1) - 1
        steps = np.clip(ahead * (has_before & ~has_after), 0, 1 << 20).astype(np.intp)
        power = trellis.transitions
        for bit in range(int(steps.max()).bit_length()):
            masses, power = np.where(steps[:, None] >> bit & 1, masses @ power, masses), power @ power
        masses = np.where(has_before[:, None], masses, trellis.starts)
        masses *= np.where(has_after[:, None], future[np.minimum(after, last)] @ trellis.transitions.T, 1)
        masses = masses.reshape(len(places), -1, len(self.names)).sum(1)
        # A trace of the overall weights keeps every state possible.
        masses = ratio(masses, masses.sum(1, keepdims=True)) * (has_before | has_after)[:, None] + 1e-9 * self.weights
        return np.asarray(masses / masses.sum(1, keepdims=True))

    def _joint_log_densities(self, data: EncodedData, priors: Floats | None = None) -> Floats:
        """Score each state for each row, with the row's place in its sequence giving the priors."""
        places, priors = sequence_keys(data, *self.roles[:2]), np.tile(self.weights, (len(data), 1))
        if len(known := np.flatnonzero(~np.isnan(places))):
            priors[known] = self._priors(places[known])
        scores = stack_models(self.distributions).scores(data)
        scores[:, : len(self.names)] += log(priors)
        return scores

    def _decode_column(self, codec: TableCodec, column: int, values: Any) -> Any:
        position = next(position for position in codec.codings if column in codec.columns(position))
        coded = np.zeros((len(values), len(codec.labels)))
        coded[:, column] = values
        return codec.variables[position].decode(codec.decode(as_floats(coded), position)).to_numpy()

    def _state_names(self, codec: TableCodec) -> Any:
        states = np.arange(len(self.names))
        return states if self.roles[2] is None else self._decode_column(codec, self.roles[2], states)

    def edges(self, codec: TableCodec) -> pd.DataFrame:
        names, edges = self._state_names(codec), self.chain.edges()
        sources = [
            ", ".join(map(str, names[list(codes)])) if isinstance(codes, tuple) else names[codes]
            for codes in edges.source
        ]
        return edges.assign(source=label_array(sources), target=names[edges.target])

    def state_path(self, codec: TableCodec) -> pd.DataFrame:
        trellis, bounds, (sequence, order, _) = self._trellis(), sequence_bounds(self.keys), self.roles
        logs = self._emissions(trellis.count, trellis.stride)
        path, passed = trellis.best_paths(logs.copy(), bounds).steps, trellis.forward(logs, bounds)
        trellis.smooth(passed, bounds, np.ones(len(bounds) - 1))
        shares = passed.filtered[:, : trellis.count].reshape(len(path), -1, len(self.names)).sum(1)
        path %= len(self.names)
        return pd.DataFrame(
            {
                "sequence": 0 if sequence is None else self._decode_column(codec, sequence, self.keys.real),
                "step": self.keys.imag.astype(int)
                if order is None
                else self._decode_column(codec, order, self.keys.imag),
                "state": self._state_names(codec)[path],
                "probability": shares[np.arange(len(path)), path],
            }
        )
