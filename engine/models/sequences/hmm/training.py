"""Training a hidden Markov model: by Baum-Welch, along Viterbi paths, or from labelled steps."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.likelihoods import log_likelihood
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.core.summaries import Summary, TrainingTally, add_summaries
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Sequences, TrainingBatch, TrainingInputs
from bayesloom.engine.models.sequences.hmm import edges, known_states
from bayesloom.engine.models.sequences.hmm.inference import HMMInference, map_over_steps
from bayesloom.engine.models.training.sources import subsample

_ALGORITHMS = ("baum-welch", "viterbi", "labelled", "labeled")
# The arguments that `fit` takes too, and keeps.
FIT_SETTINGS = ("algorithm", "pseudocount", "edge_inertia")


class HMMTraining(HMMInference):
    is_iterative = True
    algorithm: str
    pseudocount: float
    edge_inertia: float | None

    def _set_settings(self, algorithm: str, pseudocount: float, edge_inertia: float | None) -> None:
        self.algorithm = checks.one_of("algorithm", algorithm, _ALGORITHMS)
        self.pseudocount = checks.positive_number("pseudocount", pseudocount, or_zero=True)
        self.edge_inertia = None if edge_inertia is None else checks.proportion("edge_inertia", edge_inertia)

    def _fit_inputs(self, inputs: TrainingInputs, options: Mapping[str, Any]) -> Self:
        with self._roll_back_on_failure():
            self._set_settings(*(options.get(name, getattr(self, name)) for name in FIT_SETTINGS))
            return super()._fit_inputs(inputs, {name: options[name] for name in options.keys() - FIT_SETTINGS})

    def _encode_inputs(self, inputs: TrainingInputs) -> TrainingBatch:
        if self._all_states and not self.distributions:
            raise Error("Every state is silent. Add one that has a distribution.")
        if inputs.labels is None and self.algorithm.startswith("label"):
            raise Error("Labelled training needs labels: a state for each step, with -1 for those unknown.")
        batch = super()._encode_inputs(TrainingInputs(inputs.X, inputs.weights))
        return batch._replace(data=known_states.attach_known_states(self, batch.data, inputs, is_training=True))

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        data, weights = batch.data, np.repeat(batch.weights, batch.data.lengths)
        steps = subsample(TrainingBatch(data.rows, weights, data.states, data.priors), self._initial_sample_size(), rng)
        self._initialize_components(steps, rng)
        if self.transitions is None:
            self._set_even_edges(float(data.lengths.mean()))

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        data, trellis, members = batch.data, self._get_trellis(), stack_models(self.distributions)
        # Labels on every step leave one path, unless it can pass through silent states.
        is_known = data.states is not None and data.states.min(initial=0) >= 0 and not self._all_states
        if self.algorithm == "viterbi" or is_known:
            if not batch.weights.all():
                data, batch = data[kept := np.flatnonzero(batch.weights)], batch.take(kept)
            paths = self._best_paths(data)
            counts, totals = paths.counts(batch.weights, len(self.states)), paths.totals
            emitted = members.labelled_statistics(data.rows, paths.steps, np.repeat(batch.weights, data.lengths))
        else:
            shares, counts, totals = trellis.expectations(self._log_emissions(data), data.bounds, batch.weights)
            emitted = reduce(
                add_summaries, map_over_steps(lambda rows, part: members.statistics(rows, shares[part]), data.rows)
            )
        weight = (batch.weights * data.lengths).sum()
        return TrainingTally((*counts, emitted), log_likelihood(totals, batch), weight, True)

    def statistics(self, data: Sequences, weights: Floats) -> Summary:
        return self._tally(TrainingBatch(data, weights), scored=False).summary

    def update(self, summary: Summary) -> None:
        starts, moves, ends, emitted = summary
        stack_models(self.distributions).update(emitted)
        visits = moves.sum(1) + ends
        emitting, is_unused = set(self.names), visits <= 1e-9 * visits.sum()
        self._unused = [name for name, flag in zip(self.states, is_unused, strict=True) if flag and name in emitting]
        self.starts, self._has_starts = edges.estimate_edges(starts, self.starts, self.pseudocount), True
        if self.has_ends:
            old = np.column_stack([self.transitions, self.ends])
            both = edges.estimate_edges(np.column_stack([moves, ends]), old, self.pseudocount)
            self.transitions, self.ends = both[:, :-1].copy(), both[:, -1].copy()
        else:
            self.transitions = edges.estimate_edges(moves, self.transitions, self.pseudocount)

    def _own_inertia(self, inertia: float) -> float:
        return inertia if self.edge_inertia is None else self.edge_inertia

    def _fit_warnings(self) -> list[str]:
        return [f"The states {self._unused} are never visited. They keep their parameters."] if self._unused else []
