"""A hidden Markov model's states and edges, as the constructor gives them or as they are added one by one."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.encoding import as_python_value, merge_labels
from bayesloom.engine.models.distributions.independent import as_model
from bayesloom.engine.models.distributions.tables import table_from_mapping
from bayesloom.engine.models.mixtures.composite import CompositeModel
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.hmm import edges
from bayesloom.engine.models.sequences.silent import SilentTrellis
from bayesloom.engine.models.sequences.trellis import Trellis, edge_frame


class HMMStructure(CompositeModel):
    _learned_arguments = ("distributions", "transitions", "starts", "ends", "names")
    _size_argument = "n_states"
    takes_sequences = True
    start, end = edges.Terminal.START, edges.Terminal.END

    transitions: Any
    starts: Any
    ends: Any
    n_states: Any

    @property
    def states(self) -> list[Any]:
        """The names of all states, silent ones too, in the order of `transitions`, `starts` and `ends`."""
        return self._all_states or self.names

    # From the constructor

    def _build_from_arguments(self) -> None:
        transitions, starts, ends = self.transitions, self.starts, self.ends
        self._set_states(self.distributions, self.names, starts if transitions is None else transitions)
        self.transitions = self.starts = self.ends = None
        self._set_has_ends(ends is not None and ends is not False)
        self._unused: list[Any] = []
        self._cached_trellis: tuple[list[bytes], Any] = [], None
        self._has_starts, self._is_checked = starts is not None, True
        if starts is not None:
            self.starts = checks.probability_array("starts", edges.read_by_state("starts", starts, self.states, 1))
        if transitions is not None:
            self._set_edges(transitions, None if isinstance(ends, bool) else ends)
        elif not isinstance(ends, bool | None):
            raise Error("ends can be given only with transitions. To learn both, pass ends=True.")
        elif self.distributions and not self._all_states and all(part.is_fitted for part in self.distributions):
            self._set_even_edges(20.0)

    def _set_states(self, distributions: Any, names: Any, given_edges: Any) -> None:
        # All the states' names, if some are silent.
        self._all_states: list[Any] = []
        is_pattern = self.n_states is not None or not isinstance(distributions, list | tuple | Mapping)
        if is_pattern and given_edges is not None:
            if names is None and isinstance(given_edges, Mapping):
                names = merge_labels(table_from_mapping(given_edges)[1])
            count = len(names) if isinstance(given_edges, Mapping) else (*np.shape(given_edges), 0)[0]
            if self.n_states not in (None, count):
                raise Error(f"n_states is {self.n_states!r}, but transitions or starts has {count} states.")
            distributions, is_pattern = [as_model(distributions).copy() for _ in range(count)], False
        if not is_pattern and isinstance(distributions, Mapping):
            names, distributions = list(distributions), list(distributions.values())
        if not is_pattern and any(part is None for part in distributions):
            self._all_states = list(map(as_python_value, range(len(distributions)) if names is None else names))
            if len(set(self._all_states)) != len(distributions):
                raise Error(f"names must be distinct, and one for each of the {len(distributions)} states.")
            pairs = zip(self._all_states, distributions, strict=True)
            distributions = {name: part for name, part in pairs if part is not None}
        self._set_components(distributions, self.n_states, names, is_pattern)
        _require_row_models(*self.distributions)

    def _set_has_ends(self, has_ends: bool) -> None:
        self.has_ends, self.parameter_names = has_ends, ("transitions", "starts", *["ends"] * has_ends)

    def _set_edges(self, transitions: Any, ends: Any) -> None:
        states = self.states
        matrix = edges.read_by_state("transitions", transitions, states, 2)
        if self.has_ends:
            ends = np.maximum(1 - matrix.sum(1), 0) if ends is None else edges.read_by_state("ends", ends, states, 1)
        self.transitions, self.ends = edges.normalize_edges(matrix, ends, states)
        self.starts = np.full(len(states), 1 / len(states)) if self.starts is None else self.starts
        if self._all_states:
            self._get_trellis()  # Refuses a cycle of silent states now.

    def _set_even_edges(self, mean_length: float) -> None:
        if self._all_states:
            raise Error("A model with silent states needs its edges. Give transitions, or call add_edge.")
        count = len(self.names)
        self._set_edges(np.full((count, count), (1 - self.has_ends / (mean_length + 1)) / count), None)

    # Piece by piece

    def add_state(self, name: Hashable, distribution: Any = None) -> Self:
        """Add a state, with no edges yet.

        Parameters
        ----------
        name : hashable
            What edges and predictions call it.
        distribution : Model or class, optional
            What it emits. Without one it is silent. One object in several states ties them.

        Returns
        -------
        HiddenMarkovModel
            This model.
        """
        if isinstance(name, Model | type):
            raise Error("add_state takes the state's name, and then its distribution.")
        if (name := as_python_value(name)) in self.states:
            raise Error(f"There is already a state named {name!r}.")
        if distribution is None:
            self._all_states = [*self.states, name]
        else:
            _require_row_models(part := as_model(distribution))
            self._add_component(name, part)
            self._all_states = self._all_states and [*self._all_states, name]
        self._pattern, self._restarts, self._is_named, self._is_checked = None, False, True, False
        for parameter in (each for each in self.parameter_names if getattr(self, each) is not None):
            setattr(self, parameter, np.pad(getattr(self, parameter), (0, 1)))
        return self

    def add_edge(self, source: Hashable, target: Hashable, probability: float) -> Self:
        """Set the probability of one move. Each state's must sum to one by the time that the model is used.

        Parameters
        ----------
        source, target : hashable
            States' names, or `model.start` and `model.end`. With no edge from the start, all states start alike.
        probability : float
            From 0 to 1.

        Returns
        -------
        HiddenMarkovModel
            This model.
        """
        probability, states = checks.proportion("probability", probability), self.states
        if source is self.end or target is self.start or (source is self.start and target is self.end):
            raise Error("An edge must lead from the start or a state, to a state; or from a state to the end.")
        for name in (name for name in (source, target) if not isinstance(name, edges.Terminal) and name not in states):
            raise unknown("state", name, states)
        if self.transitions is None:
            self.transitions = np.zeros((len(states), len(states)))
        if self.starts is None or (source is self.start and not self._has_starts):
            self.starts = np.zeros(len(states))
        self._set_has_ends(self.has_ends or target is self.end)
        if self.has_ends and self.ends is None:
            self.ends = np.zeros(len(states))
        if source is self.start:
            self.starts[states.index(target)], self._has_starts = probability, True
        elif target is self.end:
            self.ends[states.index(source)] = probability
        else:
            self.transitions[states.index(source), states.index(target)] = probability
        self._restarts, self._is_checked = False, False
        return self

    def _check_edges(self) -> None:
        """Check that edges which were added one by one now sum as they should."""
        if not self._is_checked and self.transitions is not None:
            starts = self.starts if self._has_starts else np.full(len(self.states), 1 / len(self.states))
            self.starts = checks.probability_array("The edges from the start", starts)
            self.transitions, self.ends = edges.normalize_edges(self.transitions, self.ends, self.states)
            self._is_checked = True

    # The finished graph

    def edges(self) -> pd.DataFrame:
        """List the transitions between states, as `transition_chart` takes them.

        Returns
        -------
        pandas.DataFrame
            The `source`, `target` and `probability` of each whose probability is above 1e-9.
        """
        self.require_fitted()
        return edge_frame(self.transitions, self.states, self.states)

    def _get_trellis(self) -> Trellis | SilentTrellis:
        """Give the trellis of the present edges. It is kept until they change: making it outlasts a short query."""
        self._check_edges()
        values = [np.asarray(getattr(self, name), np.float64) for name in self.parameter_names]
        if (key := [each.tobytes() for each in values]) != self._cached_trellis[0]:
            transitions, starts, ends = [*(each.copy() for each in values), None][:3]
            if self._all_states:
                places = {name: place for place, name in enumerate(self.states)}
                emitting = np.array([places[name] for name in self.names])
                self._cached_trellis = key, SilentTrellis(starts, transitions, ends, emitting, self.states)  # type: ignore[arg-type]
            else:
                self._cached_trellis = key, Trellis(starts, transitions, ends)  # type: ignore[arg-type]
        trellis: Trellis | SilentTrellis = self._cached_trellis[1]
        return trellis

    def _count_own_parameters(self) -> int:
        n_edges = sum(np.count_nonzero(getattr(self, name)) for name in self.parameter_names)
        return int(n_edges) - len(self.states) - 1


def _require_row_models(*distributions: Model) -> None:
    if any(part.takes_sequences for part in distributions):
        raise Error("A state emits one row at a time, so distributions cannot hold a model of sequences.")
