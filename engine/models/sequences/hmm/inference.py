"""A hidden Markov model's queries. Each takes one sequence or several, and gives as many answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.frames import in_kind
from bayesloom.engine.models.core.conditionals import fill_expected, mix_conditionals
from bayesloom.engine.models.core.device_rows import DeviceRows
from bayesloom.engine.models.core.likelihoods import add_priors, log, require_possible
from bayesloom.engine.models.core.stack import aligned_empty, stack_models
from bayesloom.engine.models.data import checks, reading
from bayesloom.engine.models.data.batches import (
    Sequences,
    TrainingInputs,
    as_floats,
    bounds_from_lengths,
    split_into_chunks,
)
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.distributions.independent import is_of_one_column
from bayesloom.engine.models.sequences.hmm import known_states
from bayesloom.engine.models.sequences.hmm.structure import HMMStructure
from bayesloom.engine.models.sequences.trellis import StatePaths
from bayesloom.engine.running.threads import in_threads

_STEPS_AT_ONCE = 16384


class Expectations(NamedTuple):
    """What `forward_backward` finds. For several sequences, each field has an entry for each.

    Attributes
    ----------
    transitions : numpy.ndarray
        The expected number of moves from each of `states` to each.
    log_posteriors : numpy.ndarray
        As `predict_log_proba` gives them.
    starts, ends : numpy.ndarray
        The probability that the path starts, or ends, at each of `states`.
    log_probability : float
        The sequence's, in nats.
    """

    transitions: Floats
    log_posteriors: Any
    starts: Floats
    ends: Floats
    log_probability: Any


class HMMInference(HMMStructure):
    # Sequences in, and answers out

    def _is_one_sequence(self, X: Any) -> bool:
        if self.width is None and self.distributions and all(map(is_of_one_column, self.distributions)):
            return reading.is_one_sequence(X, 1)
        return super()._is_one_sequence(X)

    def _read_steps(self, X: Any) -> tuple[Any, Any]:
        return reading.as_steps(
            X, self.width, self._is_one_sequence(X), allows_empty=bool(self._all_states) and self.has_ends
        )

    def _encode_query(self, X: Any, labels: Any, priors: Any, unseen: str = "error") -> Sequences:
        data: Sequences = self.encode(X, unseen)
        return (
            data
            if labels is None and priors is None
            else known_states.attach_known_states(self, data, TrainingInputs(X, None, labels, priors))
        )

    def _per_step(self, X: Any, data: Sequences, function: Callable[[Sequences], Any]) -> Any:
        return self._split_like_input(X, data, self.evaluate(function, data))

    def _split_like_input(self, X: Any, data: Sequences, per_step: Any) -> Any:
        """Split a value for each step by sequence, into an array or a list as X is."""
        if isinstance(X, np.ndarray) and X.ndim > 1 and (len(data) > 1 or not self._is_one_sequence(X)):
            return per_step.reshape(len(data), -1, *per_step.shape[1:])
        return per_step if len(data) == 1 and self._is_one_sequence(X) else data.split(per_step)

    # On encoded sequences

    def _log_emissions(self, data: Sequences) -> Floats:
        """Each step's log-density in each state, with its labels and priors applied, padded as in `Stack`."""
        members = stack_models(self.distributions)
        logs = aligned_empty(len(data.rows), members.stride)
        map_over_steps(lambda rows, part: members.scores(rows, out=logs[part]), data.rows)
        add_priors(logs, data.priors)
        if data.states is not None:
            logs[(data.states[:, None] >= 0) & (data.states[:, None] != np.arange(logs.shape[1]))] = -np.inf
        return logs

    def log_density(self, data: Sequences) -> Floats:
        return self._get_trellis().totals(self._log_emissions(data), data.bounds)

    def supports(self, data: Sequences) -> Bools:
        n_outside = bounds_from_lengths(~super().supports(data.rows))[data.bounds]
        return np.asarray(np.diff(n_outside) == 0)

    def _posterior(self, data: Sequences) -> Floats:
        shares, _, totals = self._get_trellis().expectations(self._log_emissions(data), data.bounds, np.ones(len(data)))
        require_possible(totals)
        return shares[:, : len(self.names)]

    def _best_paths(self, data: Sequences) -> StatePaths:
        paths = self._get_trellis().best_paths(self._log_emissions(data), data.bounds)
        require_possible(paths.totals)
        return paths

    def _conditionals_by_state(self, rows: Floats, column: int) -> list[Any]:
        return [part.conditional(as_floats(rows), column) for part in self.distributions]

    def _chunk_size(self, scored: bool) -> int:
        return min(super()._chunk_size(scored), 8192)

    # On users' sequences

    def log_probability(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Compute each sequence's log-density: the total over all paths that agree with the labels.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        float or numpy.ndarray
            In nats.
        """
        return self._scalar_if_single(
            X, self.evaluate(self.log_density, self._encode_query(X, labels, priors, "score"))
        )

    def forward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Run the forward algorithm: log P(steps up to and including this one, state), for each step and state.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        numpy.ndarray of shape (length, len(names))
            One for each sequence.
        """
        data = self._encode_query(X, labels, priors, "score")
        return self._per_step(
            X, data, lambda part: self._get_trellis().log_forward(self._log_emissions(part), part.bounds)
        )

    def backward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Run the backward algorithm: log P(later steps, and the end if there is one | state), for each step and state.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        numpy.ndarray of shape (length, len(names))
            One for each sequence.
        """
        data = self._encode_query(X, labels, priors, "score")
        return self._per_step(
            X, data, lambda part: self._get_trellis().log_backward(self._log_emissions(part), part.bounds)
        )

    def forward_backward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Expectations:
        """Compute the expected use of each edge, and each state's posterior, given the whole sequence.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        Expectations
            A named tuple. `transitions` counts the expected moves between `states`, `log_posteriors` is as
            `predict_log_proba` gives it, `starts` and `ends` are the chances that the path starts and ends at each
            state, and `log_probability` is the sequence's. For several sequences, each field has an entry for each.
        """

        def expectations(part: Sequences) -> tuple[Floats, ...]:
            shares, counts, totals = self._get_trellis().expectations(self._log_emissions(part), part.bounds, None)
            return counts.transitions, log(shares[:, : len(self.names)]), counts.starts, counts.ends, totals

        data = self._encode_query(X, labels, priors)
        moves, logs, starts, ends, totals = self.evaluate(expectations, data)
        require_possible(totals)
        if self._is_one_sequence(X):
            return Expectations(moves[0], logs, starts[0], ends[0], float(totals[0]))
        return Expectations(moves, self._split_like_input(X, data, logs), starts, ends, totals)

    def predict_proba(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Compute each emitting state's probability at each step, given the whole sequence.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        numpy.ndarray of shape (length, len(names))
            One for each sequence.
        """
        return self._per_step(X, self._encode_query(X, labels, priors), self._posterior)

    def predict_log_proba(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Compute the logarithm of `predict_proba`, without its underflow.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        numpy.ndarray of shape (length, len(names))
            One for each sequence.
        """

        def log_posterior(data: Sequences) -> Floats:
            trellis, logs = self._get_trellis(), self._log_emissions(data)
            joint = trellis.log_backward(logs, data.bounds) + trellis.log_forward(logs, data.bounds)
            require_possible(totals := np.logaddexp.reduce(joint, axis=1))
            return np.asarray(joint - totals[:, None])

        return self._per_step(X, self._encode_query(X, labels, priors), log_posterior)

    def predict(self, X: Any, algorithm: str = "viterbi", *, labels: Any = None, priors: Any = None) -> Any:
        """Predict the state that emits each step.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        algorithm : {"viterbi", "map"}, default "viterbi"
            Follow the most probable path, or take the most probable state at each step by itself.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        numpy.ndarray of shape (length,)
            States' names, one array for each sequence.
        """
        data = self._encode_query(X, labels, priors)
        if checks.one_of("algorithm", algorithm, ("viterbi", "map")) == "map":
            return self._per_step(X, data, lambda part: self._names_of(self._posterior(part).argmax(1)))
        return self._per_step(X, data, lambda part: self._names_of(self._best_paths(part).steps))

    def viterbi(self, X: Any, *, labels: Any = None, priors: Any = None) -> tuple[Any, Any]:
        """Find each sequence's most probable path.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.

        Returns
        -------
        log_probability : float or numpy.ndarray
            Of the path and the sequence together.
        path : numpy.ndarray
            The names of its states, with the silent ones that it passes; one array for each sequence.
        """

        def best(part: Sequences) -> tuple[Floats, Ints, Ints]:
            paths = self._best_paths(part)
            return paths.totals, paths.states, np.diff(paths.bounds)

        totals, states, lengths = self.evaluate(best, self._encode_query(X, labels, priors))
        paths = Sequences(label_array(self.states)[states], bounds_from_lengths(lengths))
        # Paths through silent states differ in length, so no array holds several.
        like = list(X) if self._all_states and not self._is_one_sequence(X) else X
        return self._scalar_if_single(X, totals), self._split_like_input(like, paths, paths.rows)

    def impute(self, X: Any) -> Any:
        """Fill each blank with its mean, or its most probable label, given the whole sequence.

        Parameters
        ----------
        X : sequence, or list of sequences
            One sequence gets one answer, and several get one each.

        Returns
        -------
        sequence, or list of sequences
            Each with the model's columns, and no blanks.
        """

        def expected(data: Sequences) -> Floats:
            shares = self._posterior(data)
            return fill_expected(
                data.rows,
                lambda steps, column: mix_conditionals(
                    shares[steps], self._conditionals_by_state(data.rows[steps], column)
                ),
            )

        data = self.encode(X, "error")
        filled = self.decode(Sequences(self.evaluate(expected, data), data.bounds))
        return (
            filled[0]
            if self._is_one_sequence(X)
            else np.stack(filled)
            if isinstance(X, np.ndarray) and X.ndim > 1
            else filled
        )

    def state_path(self, X: Any) -> Any:
        """List the steps of each sequence's most probable path, for `state_path_chart`.

        Parameters
        ----------
        X : sequence, or list of sequences
            The observations.

        Returns
        -------
        DataFrame
            For each `sequence` and `step`: its `state`, that state's posterior `probability`, and the observed columns.
        """
        data = self.encode(X, "error")
        path = self.evaluate(lambda part: self._best_paths(part).steps, data)
        steps = np.arange(len(path))
        states = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "step": steps - np.repeat(data.bounds[:-1], data.lengths),
            "state": self._names_of(path),
            "probability": self.evaluate(self._posterior, data)[steps, path],
        }
        observed = pd.DataFrame(self._read_steps(X)[0])
        if self.columns is None:
            observed.columns = pd.Index(["value"] if self.width == 1 else [f"x{j}" for j in observed.columns])
        observed = observed.rename(columns={name: f"{name}_observed" for name in states}).reset_index(drop=True)
        return in_kind(pd.concat([pd.DataFrame(states), observed], axis=1), X[0] if isinstance(X, list) else X)


def map_over_steps(function: Callable[[Floats, slice], Any], rows: Floats) -> list[Any]:
    """Apply a function to chunks of rows in threads. One must follow a long sequence, but all can score its steps."""
    if isinstance(rows, DeviceRows) or len(rows) <= 2 * _STEPS_AT_ONCE:
        return [function(rows, slice(None))]
    return list(in_threads(lambda part: function(rows[part], part), split_into_chunks(rows, _STEPS_AT_ONCE)))
