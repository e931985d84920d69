"""Hidden Markov models."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core.conditionals import fill_expected, mix
from bayesloom.engine.models.core.encoded import log_likelihood, require_possible
from bayesloom.engine.models.core.resident import Resident
from bayesloom.engine.models.core.stack import aligned_empty, stack
from bayesloom.engine.models.core.summaries import Summary, Tally, add, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Sequences, as_floats, bounds_of, chunks_of
from bayesloom.engine.models.data.encoding import union
from bayesloom.engine.models.data.reading import as_steps
from bayesloom.engine.models.distributions.independent import instance
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.distributions.tables import table_from_mapping
from bayesloom.engine.models.mixtures.composite import Composite
from bayesloom.engine.models.sequences.trellis import Trellis, edge_frame
from bayesloom.engine.models.training.sources import subsample
from bayesloom.engine.running.threads import in_threads

_STEPS_AT_ONCE = 16384
_ALGORITHMS = ("baum-welch", "viterbi", "labelled", "labeled")


class HiddenMarkovModel(Composite):
    """States that emit from any distributions: a list, a mapping from the states' names, or a pattern to copy.

    `transitions` is a matrix, dense or sparse, or maps (from, to) to a probability; a zero stays zero
    in training. With `ends`, a sequence must finish by leaving a state for the end, and each state's
    transitions and end sum to one; True learns them. `n_states` may be "auto", or several sizes.
    """

    parameter_names = ("transitions", "starts")
    size_name = "n_states"
    takes_sequences = True
    is_iterative = True
    _trellis: tuple[list[bytes], Trellis | None] = ([], None)

    def __init__(
        self,
        distributions: Any = Normal,
        transitions: Any = None,
        starts: Any = None,
        ends: Any = None,
        *,
        n_states: Any = None,
        names: Any = None,
        algorithm: str = "baum-welch",
        pseudocount: float = 0.0,
        **options: Any,
    ) -> None:
        given = {"transitions": transitions, "starts": starts, "ends": ends, "n_states": n_states, "names": names}
        self.configure(options, distributions=distributions, algorithm=algorithm, pseudocount=pseudocount, **given)
        self.algorithm = checks.choice("algorithm", algorithm, _ALGORITHMS)
        self.pseudocount = checks.amount("pseudocount", pseudocount, or_zero=True)
        is_pattern = n_states is not None or not isinstance(distributions, list | tuple | Mapping)
        if is_pattern and (edges := starts if transitions is None else transitions) is not None:
            if names is None and isinstance(edges, Mapping):
                names = union(table_from_mapping(edges)[1])
            count = len(names) if isinstance(edges, Mapping) else (*np.shape(edges), 0)[0]
            if n_states not in (None, count):
                raise Error(f"n_states is {n_states!r}, but transitions or starts has {count} states.")
            distributions, is_pattern = [instance(distributions).copy() for _ in range(count)], False
        self.set_components(distributions, n_states, names, is_pattern)
        if any(part.takes_sequences for part in self.distributions):
            raise Error("A state emits one row at a time, so distributions cannot hold a model of sequences.")
        self.has_ends = ends is not None and ends is not False
        self.transitions: Any = None
        self.ends: Any = None
        self.starts: Any = (
            None if starts is None else checks.probabilities("starts", *self._by_state("starts", starts, 1))
        )
        self._unused: list[Any] = []
        if transitions is not None:
            self._set_edges(transitions, None if isinstance(ends, bool) else ends)
        elif not isinstance(ends, bool | None):
            raise Error("ends can be given only with transitions. To learn both, pass ends=True.")
        elif self.distributions and all(part.is_fitted for part in self.distributions):
            self._start_edges(20.0)

    def _by_state(self, name: str, values: Any, ndim: int) -> tuple[Floats, tuple[int, ...]]:
        shape = (len(self.names),) * ndim
        if isinstance(values, Mapping):
            table, axes = table_from_mapping(values) if ndim > 1 else (list(values.values()), [list(values)])
            for state in (state for axis in axes for state in axis if state not in self.names):
                raise unknown("state", state, self.names)
            values = np.zeros(shape)
            values[np.ix_(*([self.names.index(state) for state in axis] for axis in axes))] = table
        array = checks.positive(name, values.toarray() if hasattr(values, "toarray") else values, or_zero=True)
        if array.shape != shape:
            raise Error(f"{name} must have shape {shape}, to match the distributions, but its shape is {array.shape}.")
        return array, shape

    def _set_edges(self, transitions: Any, ends: Any) -> None:
        count, matrix = len(self.names), self._by_state("transitions", transitions, 2)[0]
        if self.has_ends:
            last = np.maximum(1 - matrix.sum(1), 0) if ends is None else self._by_state("ends", ends, 1)[0]
            both = checks.probabilities("Each state's transitions and ends", np.column_stack([matrix, last]))
            self.transitions, self.ends = both[:, :-1].copy(), both[:, -1].copy()
        else:
            self.transitions = checks.probabilities("Each row of transitions", matrix)
        self.starts = np.full(count, 1 / count) if self.starts is None else self.starts

    def _start_edges(self, mean_length: float) -> None:
        count = len(self.names)
        self._set_edges(np.full((count, count), (1 - self.has_ends / (mean_length + 1)) / count), None)

    @classmethod
    def from_samples(
        cls, distributions: Any, n_states: Any, X: Any, weights: Any = None, *, labels: Any = None, **keywords: Any
    ) -> Self:
        """Start from the labels, or from k-means, and train. Keywords are the constructor's."""
        model = cls(distributions, n_states="auto" if n_states is None else n_states, **keywords)
        model.restarts = False
        return model.fit_to(X, weights, labels, {})

    def fit_to(self, X: Any, weights: Any, labels: Any, options: Mapping[str, Any]) -> Self:
        """`algorithm` and `pseudocount` may be given here too, and are kept."""
        own = {name: options.get(name, getattr(self, name)) for name in ("algorithm", "pseudocount")}
        HiddenMarkovModel(**own)
        self._given = self._given | own
        vars(self).update(own)
        return super().fit_to(X, weights, labels, {name: options[name] for name in options.keys() - own.keys()})

    # Training

    def read(self, X: Any, weights: Any, labels: Any) -> Batch:
        batch = super().read(X, weights, None)
        if labels is None:
            if self.algorithm.startswith("label"):
                raise Error("Labelled training needs labels: a state for each step, with -1 for those unknown.")
            return batch
        data = batch.data
        each = [labels] if self.is_one(X) else list(labels)
        if len(each) == len(data):
            each = [[-1] * n if states is None else states for states, n in zip(each, data.lengths, strict=True)]
        if [len(states) if hasattr(states, "__len__") else 0 for states in each] != data.lengths.tolist():
            raise Error("labels must hold a state for each step of each sequence of X, with -1 for those unknown.")
        states = self.encode_names([state for states in each for state in states], "labels")
        return batch._replace(data=Sequences(data.rows, data.bounds, states))

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        data, weights = batch.data, np.repeat(batch.weights, batch.data.lengths)
        steps = subsample(Batch(data.rows, weights, data.states), self.start_size(), rng)
        self.start_components(*steps, rng)
        if self.transitions is None:
            self._start_edges(float(data.lengths.mean()))

    def supports(self, data: Sequences) -> Bools:
        return np.asarray(np.logical_and.reduceat(super().supports(data.rows), data.bounds[:-1]))

    def trellis(self) -> Trellis:
        """Kept for as long as the parameters hold the same values, since making it outlasts a short query."""
        edges = [np.array(each, np.float64) for each in (self.starts, self.transitions, self.ends) if each is not None]
        known, trellis = self._trellis
        if (key := [each.tobytes() for each in edges]) != known:
            self._trellis = key, (trellis := Trellis(*edges))
        return cast(Trellis, trellis)

    def emissions(self, data: Sequences) -> Floats:
        """Each step's log-density in each state, padded as in `Stack`; -inf where a label rules the state out."""
        members = stack(self.distributions)
        logs = aligned_empty(len(data.rows), members.stride)
        _in_parts(lambda rows, part: members.scores(rows, out=logs[part]), data.rows)
        if data.states is not None:
            logs[(data.states[:, None] >= 0) & (data.states[:, None] != np.arange(logs.shape[1]))] = -np.inf
        return logs

    def log_density(self, data: Sequences) -> Floats:
        return self.trellis().forward(self.emissions(data), data.bounds).totals

    def tally(self, batch: Batch, scored: bool) -> Tally:
        data, count, trellis, members = batch.data, len(self.names), self.trellis(), stack(self.distributions)
        firsts, lasts = data.bounds[:-1], data.bounds[1:] - 1
        if self.algorithm == "viterbi" or (data.states is not None and data.states.min() >= 0):
            path, totals = trellis.viterbi(self.emissions(data), data.bounds)
            weights = np.repeat(batch.weights, data.lengths)
            onward = weights.copy()
            onward[lasts] = 0
            moves: Any = np.bincount(path * count + np.roll(path, -1), onward, count**2).reshape(count, count)
            starts, ends = (np.bincount(path[steps], batch.weights, count) for steps in (firsts, lasts))
            emitted = members.labelled_statistics(data.rows, path, weights)
        else:
            passed = trellis.forward(self.emissions(data), data.bounds)
            moves, totals = trellis.smooth(passed, data.bounds, batch.weights), passed.totals
            starts, ends = (passed.filtered[steps, :count].sum(0) for steps in (firsts, lasts))
            emitted = reduce(
                add, _in_parts(lambda rows, part: members.statistics(rows, passed.filtered[part]), data.rows)
            )
        weight = (batch.weights * data.lengths).sum()
        return Tally((starts, moves, ends, emitted), log_likelihood(totals, batch), weight, True)

    def statistics(self, data: Sequences, weights: Floats) -> Summary:
        return self.tally(Batch(data, weights), scored=False).summary

    def update(self, summary: Summary) -> None:
        starts, moves, ends, emitted = summary
        stack(self.distributions).update(emitted)
        visits = moves.sum(1) + ends
        self._unused = [name for name, seen in zip(self.names, visits, strict=True) if seen <= 1e-9 * visits.sum()]
        self.starts = self._normalized(starts, self.starts)
        if self.has_ends:
            both = self._normalized(np.column_stack([moves, ends]), np.column_stack([self.transitions, self.ends]))
            self.transitions, self.ends = both[:, :-1].copy(), both[:, -1].copy()
        else:
            self.transitions = self._normalized(moves, self.transitions)

    def _normalized(self, counts: Floats, old: Floats) -> Floats:
        """A state that was never left keeps its edges. One that was never taken stays possible, barely."""
        counts = counts + self.pseudocount * (old > 0)
        totals = counts.sum(-1, keepdims=True)
        return np.where(totals > 1e-200, np.maximum(ratio(counts, totals), np.minimum(old, 1e-100)), old)

    def chunk_size(self, scored: bool) -> int:
        return min(super().chunk_size(scored), 8192)

    def n_own_parameters(self) -> int:
        edges = np.count_nonzero(self.transitions) + np.count_nonzero(self.ends) + np.count_nonzero(self.starts)
        return int(edges) - len(self.names) - 1

    def remarks(self) -> list[str]:
        return [f"The states {self._unused} are never visited. They keep their parameters."] if self._unused else []

    def saved_names(self) -> tuple[str, ...]:
        return (*super().saved_names(), "ends", "algorithm", "pseudocount")

    # Queries. Each takes one sequence or several, and answers in kind.

    def _per_step(self, X: Any, function: Callable[[Sequences], Any], unseen: str = "error") -> Any:
        data = self.encode(X, unseen)
        return self._in_kind(X, data.split(self.evaluate(function, data)))

    def _in_kind(self, X: Any, results: list[Any]) -> Any:
        if self.is_one(X):
            return results[0]
        return np.stack(results) if isinstance(X, np.ndarray) and X.ndim > 1 else results

    def forward(self, X: Any) -> Any:
        """log P(steps up to and including each, state), shaped (length, n_states)."""
        return self._per_step(X, lambda data: self.trellis().log_forward(self.emissions(data), data.bounds), "score")

    def backward(self, X: Any) -> Any:
        """log P(later steps, and the end if there is one | state), shaped (length, n_states)."""
        return self._per_step(X, lambda data: self.trellis().log_backward(self.emissions(data), data.bounds), "score")

    def posterior(self, data: Sequences) -> Floats:
        trellis = self.trellis()
        passed = trellis.forward(self.emissions(data), data.bounds)
        require_possible(passed.totals)
        trellis.smooth(passed, data.bounds, np.ones(len(data)))
        return passed.filtered[:, : len(self.names)]

    def predict_proba(self, X: Any) -> Any:
        """Each state's probability at each step given the whole sequence, shaped (length, n_states)."""
        return self._per_step(X, self.posterior)

    def predict_log_proba(self, X: Any) -> Any:
        def log_posterior(data: Sequences) -> Floats:
            trellis, logs = self.trellis(), self.emissions(data)
            joint = trellis.log_backward(logs, data.bounds) + trellis.log_forward(logs, data.bounds)
            require_possible(totals := np.logaddexp.reduce(joint, axis=1))
            return np.asarray(joint - totals[:, None])

        return self._per_step(X, log_posterior)

    def best_path(self, data: Sequences) -> tuple[Ints, Floats]:
        path, totals = self.trellis().viterbi(self.emissions(data), data.bounds)
        require_possible(totals)
        return path, totals

    def predict(self, X: Any, algorithm: str = "viterbi") -> Any:
        """The states' names along the most probable path, or with "map", the most probable at each step."""
        if checks.choice("algorithm", algorithm, ("viterbi", "map")) == "map":
            return self._per_step(X, lambda data: self.named(self.posterior(data).argmax(1)))
        return self._per_step(X, lambda data: self.named(self.best_path(data)[0]))

    def viterbi(self, X: Any) -> tuple[Any, Any]:
        """The joint log-probability of the most probable path, and that path."""
        path, totals = self.evaluate(self.best_path, data := self.encode(X, "error"))
        return float(totals[0]) if self.is_one(X) else totals, self._in_kind(X, data.split(self.named(path)))

    def impute(self, X: Any) -> Any:
        """Each blank's mean, or most probable label, given the whole sequence."""

        def expected(data: Sequences) -> Floats:
            shares = self.posterior(data)
            return fill_expected(
                data.rows, lambda steps, column: mix(shares[steps], self._given_state(data.rows[steps], column))
            )

        data = self.encode(X, "error")
        return self._in_kind(X, self.decode(Sequences(self.evaluate(expected, data), data.bounds)))

    def _given_state(self, rows: Floats, column: int) -> list[Any]:
        return [part.conditional(as_floats(rows), column) for part in self.distributions]

    def _emit(self, paths: list[Ints], rng: np.random.Generator) -> Sequences:
        path = np.concatenate([np.empty(0, np.intp), *paths])
        rows = np.empty((len(path), self.width or 1))
        for state in np.flatnonzero(np.bincount(path)):
            steps = np.flatnonzero(path == state)
            rows[steps] = np.reshape(self.distributions[state].draw(len(steps), rng), (len(steps), -1))
        return Sequences(rows, bounds_of([len(each) for each in paths]))

    def draw(self, n: int, rng: np.random.Generator) -> Sequences:
        return self._emit(self.trellis().walks(n, None, rng), rng)

    def sample(  # type: ignore[override]
        self, n: int = 1, length: int | None = None, *, path: bool = False, random_state: Any = None
    ) -> Any:
        """A list of n sequences, each run to the end state or cut at `length`; with `path`, their states too."""
        self.require_fitted()
        self.adopt(self.column_labels())
        rng, length = checks.generator(random_state), None if length is None else checks.whole("length", length)
        paths = self.trellis().walks(checks.whole("n", n, 0), length, rng)
        sequences = self.decode(self._emit(paths, rng))
        return (sequences, [self.named(each) for each in paths]) if path else sequences

    def edges(self) -> pd.DataFrame:
        """`source, target, probability` for each transition that is not negligible."""
        self.require_fitted()
        return edge_frame(self.transitions, self.names, self.names)

    def state_path(self, X: Any) -> pd.DataFrame:
        """`sequence, step, state, probability` along the most probable paths, and then the observations."""
        data = self.encode(X, "error")
        path = self.evaluate(self.best_path, data)[0]
        steps = np.arange(len(path))
        states = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "step": steps - np.repeat(data.bounds[:-1], data.lengths),
            "state": self.named(path),
            "probability": self.evaluate(self.posterior, data)[steps, path],
        }
        observed = pd.DataFrame(as_steps(X, self.width, self.is_one(X))[0])
        if self.columns is None:
            observed.columns = pd.Index(["value"] if self.width == 1 else [f"x{j}" for j in observed.columns])
        observed = observed.rename(columns={name: f"{name}_observed" for name in states}).reset_index(drop=True)
        return pd.concat([pd.DataFrame(states), observed], axis=1)


def _in_parts(function: Callable[[Floats, slice], Any], rows: Floats) -> list[Any]:
    """One thread must follow a long sequence, but all can share the work on its steps."""
    if isinstance(rows, Resident) or len(rows) <= 2 * _STEPS_AT_ONCE:
        return [function(rows, slice(None))]
    return list(in_threads(lambda part: function(rows[part], part), chunks_of(rows, _STEPS_AT_ONCE)))
