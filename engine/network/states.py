"""Running a committee of networks on some rows: keeping the rows' states, and predicting cells from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.encoding.predictive import Peaks, Predictive
from bayesloom.engine.network import kernels
from bayesloom.engine.network.architecture import aligned_singles, allocate_scratch
from bayesloom.engine.network.features import Encoder, take_rows
from bayesloom.engine.network.hyperparameters import Shape
from bayesloom.engine.network.kernels import Network
from bayesloom.engine.network.layers import ROW_STEP
from bayesloom.engine.network.outputs import DEVIATIONS, HEAPS, LOGITS, MEANS, N_PEAKS, SPIKES
from bayesloom.engine.numerics.lanes import round_up

_TILE = 128


class Committee(NamedTuple):
    """An ensemble of networks for one table, which differ only in their weights and anchors."""

    encoder: Encoder
    shape: Shape
    # The order of the chain rule.
    order: Ints
    # A variable is predicted only from those that have its number.
    groups: Ints
    networks: Sequence[Network]
    weights: Floats

    def members(self) -> list["Committee"]:
        """Each network as a committee by itself."""
        return [self._replace(networks=[network], weights=np.ones(1)) for network in self.networks]


class _State(NamedTuple):
    is_known: Bools
    sums: Singles


class RowStates:
    """The states of some rows in each network. They start from the `given` cells, which may be one row for all."""

    def __init__(self, committee: Committee, given: Floats, n_rows: int) -> None:
        self._committee, self._rows = committee, np.arange(n_rows)
        self._inputs = self._given = committee.encoder.encode_cached(given)
        if len(given) != n_rows:
            self._inputs = take_rows(self._given, np.zeros(n_rows, np.intp))
        self._is_given = self._given.symbols >= 0
        self._states: dict[int, list[_State]] = {}
        self._scratch = allocate_scratch(committee.networks[0].layout, min(round_up(max(n_rows, 1), ROW_STEP), _TILE))

    def _states_for(self, variable: int) -> list[_State]:
        """Each network's states of the rows, from the known cells in the variable's group."""
        committee, group = self._committee, int(self._committee.groups[variable])
        if group not in self._states:
            is_known, self._states[group] = self._is_given & (committee.groups == group), []
            for network in committee.networks:
                sums = aligned_singles(len(self._rows) * committee.shape.state_width)
                kernels.start_states(network, self._given, self._rows[: len(is_known)], is_known, sums)
                by_row = sums.reshape(len(self._rows), committee.shape.state_width)
                by_row[len(is_known) :] = by_row[:1]
                self._states[group].append(_State(is_known[self._rows % len(is_known)], sums))
        return self._states[group]

    def show_only(self, is_shown: Bools) -> None:
        """Start again, from the given cells of just these variables."""
        self._is_given, self._states = (self._given.symbols >= 0) & is_shown, {}

    def reveal(self, variable: int, values: Floats) -> None:
        """Add a variable's values to the rows' known cells. `values` must hold those that were given, too."""
        states = self._states_for(variable)
        self._committee.encoder.encode_into(self._inputs, variable, values)
        for network, state in zip(self._committee.networks, states, strict=True):
            kernels.reveal(network, self._inputs, variable, *state)

    def _outputs(self, variable: int, wanted: Ints | None) -> Singles:
        """The parameters of the variable's distribution, shaped (n_networks, n_wanted, n_outputs)."""
        networks, wanted = self._committee.networks, self._rows if wanted is None else wanted
        bounds = networks[0].layout.output_bounds
        outputs = np.empty((len(networks), len(wanted), bounds[variable + 1] - bounds[variable]), np.float32)
        for network, state, own in zip(networks, self._states_for(variable), outputs, strict=True):
            kernels.predict(network, self._inputs, self._rows, *state, variable, wanted, self._scratch, own)
        return outputs

    def _average(self, outputs: Any) -> Any:
        return outputs[0] if len(outputs) == 1 else np.tensordot(self._committee.weights.astype(np.float32), outputs, 1)

    def predict(self, variable: int, wanted: Ints | None = None) -> Predictive:
        """The networks' average distribution in each row, or in those `wanted`, given its other cells."""
        own, outputs = self._committee.encoder.features[variable], self._outputs(variable, wanted)
        if not own.is_number:
            return Predictive(own.coding, own.label_masses(self._average(outputs)))
        shares = self._committee.weights
        weights, means, deviations = (outputs[..., start : start + N_PEAKS] for start in (LOGITS, MEANS, DEVIATIONS))
        peaks = Peaks(*(np.hstack(list(part)) for part in (weights * shares[:, None, None], means, deviations)))
        masses = np.concatenate(
            [outputs[..., SPIKES:][..., : own.coding.rest], outputs[..., HEAPS:][..., : len(own.heaps)]], 2
        )
        return Predictive(own.coding, self._average(masses), peaks, own.atoms)

    def log_density(self, variable: int, values: Floats) -> Floats:
        """The log-density of each row's value, given its other cells; 0 for NaN."""
        wanted, logs = np.flatnonzero(~np.isnan(values)), np.zeros(len(values))
        logs[wanted] = self.log_density_at(variable, wanted, values[wanted])
        return logs

    def log_density_at(self, variable: int, wanted: Ints, values: Floats) -> Floats:
        """The log-density of a value in each of the `wanted` rows, which may repeat."""
        own = self._committee.encoder.features[variable]
        if own.is_number:
            return self.predict(variable, wanted).log_density(values)
        symbols = own.coding.symbols(values)
        chances = self._average(self._outputs(variable, wanted)[:, np.arange(len(wanted)), own.classes[symbols]])
        return np.asarray(np.log(chances * own.shares_of_classes[symbols] + 1e-30), np.float64)
