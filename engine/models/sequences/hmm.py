"""Hidden Markov models."""

from collections.abc import Callable, Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.frames import in_kind
from bayesloom.engine.models.core.conditionals import fill_expected, mix
from bayesloom.engine.models.core.resident import Resident
from bayesloom.engine.models.core.stack import add_priors, aligned_empty, log, log_likelihood, require_possible, stack
from bayesloom.engine.models.core.summaries import Summary, Tally, add
from bayesloom.engine.models.data import checks, reading
from bayesloom.engine.models.data.batches import Batch, Inputs, Sequences, as_floats, bounds_of, chunks_of
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import plain, union
from bayesloom.engine.models.distributions.independent import instance, is_of_one_column
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.distributions.tables import table_from_mapping
from bayesloom.engine.models.mixtures.composite import Composite
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences import edges, known
from bayesloom.engine.models.sequences.silent import SilentTrellis
from bayesloom.engine.models.sequences.trellis import Paths, Trellis, edge_frame
from bayesloom.engine.models.training.sources import subsample
from bayesloom.engine.running.threads import in_threads

_STEPS_AT_ONCE = 16384
_ALGORITHMS = ("baum-welch", "viterbi", "labelled", "labeled")
# The arguments that `fit` takes too, and keeps.
_SETTINGS = ("algorithm", "pseudocount", "edge_inertia")


class Expectations(NamedTuple):
    """What `forward_backward` finds. For several sequences, each field has an entry for each."""

    # The expected number of moves from each of `states` to each.
    transitions: Floats
    # As `predict_log_proba` gives them.
    log_posteriors: Any
    # The probability that the path starts, or ends, at each of `states`.
    starts: Floats
    ends: Floats
    log_probability: Any


class HiddenMarkovModel(Composite):
    """States that emit from any distributions. It can also be built piece by piece, with `add_state` and `add_edge`.

    Parameters
    ----------
    distributions : list, mapping, class or Model
        One for each state, perhaps by name, or a pattern to copy. None makes a state silent.
    transitions : matrix, dense or sparse, or a mapping from (source, target), optional
        A zero stays zero in training.
    starts : vector or mapping, optional
        Even by default.
    ends : vector, mapping or True, optional
        With them, a sequence must finish by leaving a state for the end, and each state's transitions and end sum
        to one. True learns them.
    n_states : int, several of them, or "auto", optional
        For a pattern. Several sizes, or none, are chosen among by BIC.
    names : list, optional
        The states' names. The attribute lists those that emit, and `states` lists all.
    algorithm : "baum-welch", "viterbi" or "labelled"
    pseudocount : float
        Added to the count of each possible edge.
    edge_inertia : float, optional
        Takes the place of `inertia` for the edges.
    **options
        Training options, such as `max_iter` and `tol`.
    """

    learned_arguments = ("distributions", "transitions", "starts", "ends", "names")
    size_name = "n_states"
    takes_sequences = True
    is_iterative = True
    start, end = edges.Terminal.START, edges.Terminal.END

    transitions: Any
    starts: Any
    ends: Any
    n_states: Any
    algorithm: str
    pseudocount: float
    edge_inertia: float | None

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
        edge_inertia: float | None = None,
        **options: Any,
    ) -> None:
        self._set_settings(algorithm, pseudocount, edge_inertia)
        given = {"transitions": transitions, "starts": starts, "ends": ends, "n_states": n_states, "names": names}
        self.configure(options, distributions=distributions, **given)

    def _set_settings(self, algorithm: str, pseudocount: float, edge_inertia: float | None) -> None:
        self.algorithm = checks.choice("algorithm", algorithm, _ALGORITHMS)
        self.pseudocount = checks.amount("pseudocount", pseudocount, or_zero=True)
        self.edge_inertia = None if edge_inertia is None else checks.share("edge_inertia", edge_inertia)

    def set_up(self) -> None:
        transitions, starts, ends = self.transitions, self.starts, self.ends
        self._set_states(self.distributions, self.names, starts if transitions is None else transitions)
        self.transitions = self.starts = self.ends = None
        self._set_has_ends(ends is not None and ends is not False)
        self._unused: list[Any] = []
        self._trellis: tuple[list[bytes], Any] = [], None
        self._has_starts, self._is_checked = starts is not None, True
        if starts is not None:
            self.starts = checks.probabilities("starts", edges.by_state("starts", starts, self.states, 1))
        if transitions is not None:
            self._set_edges(transitions, None if isinstance(ends, bool) else ends)
        elif not isinstance(ends, bool | None):
            raise Error("ends can be given only with transitions. To learn both, pass ends=True.")
        elif self.distributions and not self._all_states and all(part.is_fitted for part in self.distributions):
            self._start_edges(20.0)

    def _set_states(self, distributions: Any, names: Any, given_edges: Any) -> None:
        # All the states' names, if some are silent.
        self._all_states: list[Any] = []
        is_pattern = self.n_states is not None or not isinstance(distributions, list | tuple | Mapping)
        if is_pattern and given_edges is not None:
            if names is None and isinstance(given_edges, Mapping):
                names = union(table_from_mapping(given_edges)[1])
            count = len(names) if isinstance(given_edges, Mapping) else (*np.shape(given_edges), 0)[0]
            if self.n_states not in (None, count):
                raise Error(f"n_states is {self.n_states!r}, but transitions or starts has {count} states.")
            distributions, is_pattern = [instance(distributions).copy() for _ in range(count)], False
        if not is_pattern and isinstance(distributions, Mapping):
            names, distributions = list(distributions), list(distributions.values())
        if not is_pattern and any(part is None for part in distributions):
            self._all_states = list(map(plain, range(len(distributions)) if names is None else names))
            if len(set(self._all_states)) != len(distributions):
                raise Error(f"names must be distinct, and one for each of the {len(distributions)} states.")
            pairs = zip(self._all_states, distributions, strict=True)
            distributions = {name: part for name, part in pairs if part is not None}
        self.set_components(distributions, self.n_states, names, is_pattern)
        _require_rows(*self.distributions)

    def _set_has_ends(self, has_ends: bool) -> None:
        self.has_ends, self.parameter_names = has_ends, ("transitions", "starts", *["ends"] * has_ends)

    def _set_edges(self, transitions: Any, ends: Any) -> None:
        states = self.states
        matrix = edges.by_state("transitions", transitions, states, 2)
        if self.has_ends:
            ends = np.maximum(1 - matrix.sum(1), 0) if ends is None else edges.by_state("ends", ends, states, 1)
        self.transitions, self.ends = edges.checked(matrix, ends, states)
        self.starts = np.full(len(states), 1 / len(states)) if self.starts is None else self.starts
        if self._all_states:
            self.trellis()  # Refuses a cycle of silent states now.

    def _start_edges(self, mean_length: float) -> None:
        if self._all_states:
            raise Error("A model with silent states needs its edges. Give transitions, or call add_edge.")
        count = len(self.names)
        self._set_edges(np.full((count, count), (1 - self.has_ends / (mean_length + 1)) / count), None)

    @classmethod
    def from_samples(
        cls,
        distributions: Any,
        n_states: Any,
        X: Any,
        weights: Any = None,
        *,
        labels: Any = None,
        priors: Any = None,
        **keywords: Any,
    ) -> Self:
        """Start from the labels and priors, or from k-means, and train. Keywords are the constructor's."""
        model = cls(distributions, n_states="auto" if n_states is None else n_states, **keywords)
        return model.fit_once(Inputs(X, weights, labels, priors))

    @property
    def states(self) -> list[Any]:
        """The names of all states, silent ones too, in the order of `transitions`, `starts` and `ends`."""
        return self._all_states or self.names

    def arguments(self) -> dict[str, Any]:
        self._check_edges()
        parts = dict(zip(self.names, self.distributions, strict=True))
        states = {"distributions": [parts.get(name) for name in self.states], "names": self.states}
        return super().arguments() | states | {name: getattr(self, name) for name in _SETTINGS}

    # Piece by piece

    def add_state(self, name: Hashable, distribution: Any = None) -> Self:
        """Add a state, with no edges yet.

        Parameters
        ----------
        name : hashable
        distribution : Model or class, optional
            What it emits. Without one it is silent. One object in several states ties them.

        Returns
        -------
        HiddenMarkovModel
            This model.
        """
        if isinstance(name, Model | type):
            raise Error("add_state takes the state's name, and then its distribution.")
        if (name := plain(name)) in self.states:
            raise Error(f"There is already a state named {name!r}.")
        if distribution is None:
            self._all_states = [*self.states, name]
        else:
            _require_rows(part := instance(distribution))
            self.add_component(name, part)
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

        Returns
        -------
        HiddenMarkovModel
            This model.
        """
        probability, states = checks.share("probability", probability), self.states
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
        if not self._is_checked and self.transitions is not None:
            starts = self.starts if self._has_starts else np.full(len(self.states), 1 / len(self.states))
            self.starts = checks.probabilities("The edges from the start", starts)
            self.transitions, self.ends = edges.checked(self.transitions, self.ends, self.states)
            self._is_checked = True

    # Reading

    def is_one(self, X: Any) -> bool:
        if self.width is None and self.distributions and all(map(is_of_one_column, self.distributions)):
            return reading.is_one_sequence(X, 1)
        return super().is_one(X)

    def steps_of(self, X: Any) -> tuple[Any, Any]:
        return reading.as_steps(X, self.width, self.is_one(X), allows_empty=bool(self._all_states) and self.has_ends)

    def read(self, inputs: Inputs) -> Batch:
        if self._all_states and not self.distributions:
            raise Error("Every state is silent. Add one that has a distribution.")
        if inputs.labels is None and self.algorithm.startswith("label"):
            raise Error("Labelled training needs labels: a state for each step, with -1 for those unknown.")
        batch = super().read(Inputs(inputs.X, inputs.weights))
        return batch._replace(data=known.informed(self, batch.data, inputs, is_training=True))

    def _observed(self, X: Any, labels: Any, priors: Any, unseen: str = "error") -> Sequences:
        data: Sequences = self.encode(X, unseen)
        return (
            data if labels is None and priors is None else known.informed(self, data, Inputs(X, None, labels, priors))
        )

    # Training

    def fit_to(self, inputs: Inputs, options: Mapping[str, Any]) -> Self:
        with self.undone_on_failure():
            self._set_settings(*(options.get(name, getattr(self, name)) for name in _SETTINGS))
            return super().fit_to(inputs, {name: options[name] for name in options.keys() - _SETTINGS})

    def initialize(self, batch: Batch, rng: np.random.Generator) -> None:
        data, weights = batch.data, np.repeat(batch.weights, batch.data.lengths)
        steps = subsample(Batch(data.rows, weights, data.states, data.priors), self.start_size(), rng)
        self.start_components(steps, rng)
        if self.transitions is None:
            self._start_edges(float(data.lengths.mean()))

    def supports(self, data: Sequences) -> Bools:
        n_outside = bounds_of(~super().supports(data.rows))[data.bounds]
        return np.asarray(np.diff(n_outside) == 0)

    def trellis(self) -> Trellis | SilentTrellis:
        """Kept for as long as the parameters hold the same values, since making it outlasts a short query."""
        self._check_edges()
        values = [np.asarray(getattr(self, name), np.float64) for name in self.parameter_names]
        if (key := [each.tobytes() for each in values]) != self._trellis[0]:
            transitions, starts, ends = [*(each.copy() for each in values), None][:3]
            if self._all_states:
                places = {name: place for place, name in enumerate(self.states)}
                emitting = np.array([places[name] for name in self.names])
                self._trellis = key, SilentTrellis(starts, transitions, ends, emitting, self.states)  # type: ignore[arg-type]
            else:
                self._trellis = key, Trellis(starts, transitions, ends)  # type: ignore[arg-type]
        trellis: Trellis | SilentTrellis = self._trellis[1]
        return trellis

    def emissions(self, data: Sequences) -> Floats:
        """Each step's log-density in each state, with its labels and priors applied, padded as in `Stack`."""
        members = stack(self.distributions)
        logs = aligned_empty(len(data.rows), members.stride)
        _in_parts(lambda rows, part: members.scores(rows, out=logs[part]), data.rows)
        add_priors(logs, data.priors)
        if data.states is not None:
            logs[(data.states[:, None] >= 0) & (data.states[:, None] != np.arange(logs.shape[1]))] = -np.inf
        return logs

    def log_density(self, data: Sequences) -> Floats:
        return self.trellis().totals(self.emissions(data), data.bounds)

    def tally(self, batch: Batch, scored: bool) -> Tally:
        data, trellis, members = batch.data, self.trellis(), stack(self.distributions)
        # Labels on every step leave one path, unless it can pass through silent states.
        is_known = data.states is not None and data.states.min(initial=0) >= 0 and not self._all_states
        if self.algorithm == "viterbi" or is_known:
            if not batch.weights.all():
                data, batch = data[kept := np.flatnonzero(batch.weights)], batch.take(kept)
            paths = self.best_paths(data)
            counts, totals = paths.counts(batch.weights, len(self.states)), paths.totals
            emitted = members.labelled_statistics(data.rows, paths.steps, np.repeat(batch.weights, data.lengths))
        else:
            shares, counts, totals = trellis.expect(self.emissions(data), data.bounds, batch.weights)
            emitted = reduce(add, _in_parts(lambda rows, part: members.statistics(rows, shares[part]), data.rows))
        weight = (batch.weights * data.lengths).sum()
        return Tally((*counts, emitted), log_likelihood(totals, batch), weight, True)

    def statistics(self, data: Sequences, weights: Floats) -> Summary:
        return self.tally(Batch(data, weights), scored=False).summary

    def update(self, summary: Summary) -> None:
        starts, moves, ends, emitted = summary
        stack(self.distributions).update(emitted)
        visits = moves.sum(1) + ends
        emitting, is_unused = set(self.names), visits <= 1e-9 * visits.sum()
        self._unused = [name for name, flag in zip(self.states, is_unused, strict=True) if flag and name in emitting]
        self.starts, self._has_starts = edges.estimated(starts, self.starts, self.pseudocount), True
        if self.has_ends:
            old = np.column_stack([self.transitions, self.ends])
            both = edges.estimated(np.column_stack([moves, ends]), old, self.pseudocount)
            self.transitions, self.ends = both[:, :-1].copy(), both[:, -1].copy()
        else:
            self.transitions = edges.estimated(moves, self.transitions, self.pseudocount)

    def own_inertia(self, inertia: float) -> float:
        return inertia if self.edge_inertia is None else self.edge_inertia

    def chunk_size(self, scored: bool) -> int:
        return min(super().chunk_size(scored), 8192)

    def n_own_parameters(self) -> int:
        n_edges = sum(np.count_nonzero(getattr(self, name)) for name in self.parameter_names)
        return int(n_edges) - len(self.states) - 1

    def remarks(self) -> list[str]:
        return [f"The states {self._unused} are never visited. They keep their parameters."] if self._unused else []

    # Queries. Each takes one sequence or several, and answers in kind. `labels` and `priors` are as in `fit`.

    def _per_step(self, X: Any, data: Sequences, function: Callable[[Sequences], Any]) -> Any:
        return self._in_kind(X, data, self.evaluate(function, data))

    def _in_kind(self, X: Any, data: Sequences, per_step: Any) -> Any:
        if isinstance(X, np.ndarray) and X.ndim > 1 and (len(data) > 1 or not self.is_one(X)):
            return per_step.reshape(len(data), -1, *per_step.shape[1:])
        return per_step if len(data) == 1 and self.is_one(X) else data.split(per_step)

    def log_probability(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """The log of the total over all paths that agree with the labels, each multiplied by its priors."""
        return self.one_or_all(X, self.evaluate(self.log_density, self._observed(X, labels, priors, "score")))

    def forward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """log P(steps up to and including each, state), shaped (length, len(names))."""
        data = self._observed(X, labels, priors, "score")
        return self._per_step(X, data, lambda part: self.trellis().log_forward(self.emissions(part), part.bounds))

    def backward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """log P(later steps, and the end if there is one | state), shaped (length, len(names))."""
        data = self._observed(X, labels, priors, "score")
        return self._per_step(X, data, lambda part: self.trellis().log_backward(self.emissions(part), part.bounds))

    def forward_backward(self, X: Any, *, labels: Any = None, priors: Any = None) -> Expectations:
        """The expected use of each edge, and each state's posterior, given the whole sequence.

        Parameters
        ----------
        X : a sequence, or several
        labels, priors : optional
            As in `predict_proba`.

        Returns
        -------
        Expectations
            A named tuple of `transitions`, `log_posteriors`, `starts`, `ends` and `log_probability`.
        """

        def expectations(part: Sequences) -> tuple[Floats, ...]:
            shares, counts, totals = self.trellis().expect(self.emissions(part), part.bounds, None)
            return counts.transitions, log(shares[:, : len(self.names)]), counts.starts, counts.ends, totals

        data = self._observed(X, labels, priors)
        moves, logs, starts, ends, totals = self.evaluate(expectations, data)
        require_possible(totals)
        if self.is_one(X):
            return Expectations(moves[0], logs, starts[0], ends[0], float(totals[0]))
        return Expectations(moves, self._in_kind(X, data, logs), starts, ends, totals)

    def posterior(self, data: Sequences) -> Floats:
        shares, _, totals = self.trellis().expect(self.emissions(data), data.bounds, np.ones(len(data)))
        require_possible(totals)
        return shares[:, : len(self.names)]

    def predict_proba(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        """Each emitting state's probability at each step, given the whole sequence.

        Parameters
        ----------
        X : a sequence, or several
        labels : for each sequence, a state's name for each step, optional
            A blank or -1 where it is unknown.
        priors : for each sequence, an array of shape (length, len(names)), optional
            What each state's probability at each step is multiplied by.

        Returns
        -------
        for each sequence, an array of shape (length, len(names))
        """
        return self._per_step(X, self._observed(X, labels, priors), self.posterior)

    def predict_log_proba(self, X: Any, *, labels: Any = None, priors: Any = None) -> Any:
        def log_posterior(data: Sequences) -> Floats:
            trellis, logs = self.trellis(), self.emissions(data)
            joint = trellis.log_backward(logs, data.bounds) + trellis.log_forward(logs, data.bounds)
            require_possible(totals := np.logaddexp.reduce(joint, axis=1))
            return np.asarray(joint - totals[:, None])

        return self._per_step(X, self._observed(X, labels, priors), log_posterior)

    def best_paths(self, data: Sequences) -> Paths:
        paths = self.trellis().best_paths(self.emissions(data), data.bounds)
        require_possible(paths.totals)
        return paths

    def predict(self, X: Any, algorithm: str = "viterbi", *, labels: Any = None, priors: Any = None) -> Any:
        """The state that emits each step on the most probable path, or with "map", the most probable at each step."""
        data = self._observed(X, labels, priors)
        if checks.choice("algorithm", algorithm, ("viterbi", "map")) == "map":
            return self._per_step(X, data, lambda part: self.named(self.posterior(part).argmax(1)))
        return self._per_step(X, data, lambda part: self.named(self.best_paths(part).steps))

    def viterbi(self, X: Any, *, labels: Any = None, priors: Any = None) -> tuple[Any, Any]:
        """The joint log-probability of the most probable path, and that path, with the silent states that it passes."""

        def best(part: Sequences) -> tuple[Floats, Ints, Ints]:
            paths = self.best_paths(part)
            return paths.totals, paths.states, np.diff(paths.bounds)

        totals, states, lengths = self.evaluate(best, self._observed(X, labels, priors))
        paths = Sequences(label_array(self.states)[states], bounds_of(lengths))
        # Paths through silent states differ in length, so no array holds several.
        like = list(X) if self._all_states and not self.is_one(X) else X
        return self.one_or_all(X, totals), self._in_kind(like, paths, paths.rows)

    def impute(self, X: Any) -> Any:
        """Each blank's mean, or most probable label, given the whole sequence."""

        def expected(data: Sequences) -> Floats:
            shares = self.posterior(data)
            return fill_expected(
                data.rows, lambda steps, column: mix(shares[steps], self._given_state(data.rows[steps], column))
            )

        data = self.encode(X, "error")
        filled = self.decode(Sequences(self.evaluate(expected, data), data.bounds))
        return filled[0] if self.is_one(X) else np.stack(filled) if isinstance(X, np.ndarray) and X.ndim > 1 else filled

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
        """A list of n sequences, each run to the end state or cut at `length`; with `path`, each step's state too."""
        self.require_fitted()
        self.adopt(self.column_labels())
        rng, length = checks.generator(random_state), None if length is None else checks.whole("length", length)
        paths = self.trellis().walks(checks.whole("n", n, 0), length, rng)
        sequences = self.decode(self._emit(paths, rng))
        return (sequences, [self.named(each) for each in paths]) if path else sequences

    def edges(self) -> pd.DataFrame:
        """`source, target, probability` for each transition that is not negligible."""
        self.require_fitted()
        return edge_frame(self.transitions, self.states, self.states)

    def state_path(self, X: Any) -> Any:
        """`sequence, step, state, probability` along the most probable paths, and then the observations."""
        data = self.encode(X, "error")
        path = self.evaluate(lambda part: self.best_paths(part).steps, data)
        steps = np.arange(len(path))
        states = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "step": steps - np.repeat(data.bounds[:-1], data.lengths),
            "state": self.named(path),
            "probability": self.evaluate(self.posterior, data)[steps, path],
        }
        observed = pd.DataFrame(self.steps_of(X)[0])
        if self.columns is None:
            observed.columns = pd.Index(["value"] if self.width == 1 else [f"x{j}" for j in observed.columns])
        observed = observed.rename(columns={name: f"{name}_observed" for name in states}).reset_index(drop=True)
        return in_kind(pd.concat([pd.DataFrame(states), observed], axis=1), X[0] if isinstance(X, list) else X)


def _require_rows(*distributions: Model) -> None:
    if any(part.takes_sequences for part in distributions):
        raise Error("A state emits one row at a time, so distributions cannot hold a model of sequences.")


def _in_parts(function: Callable[[Floats, slice], Any], rows: Floats) -> list[Any]:
    """One thread must follow a long sequence, but all can share the work on its steps."""
    if isinstance(rows, Resident) or len(rows) <= 2 * _STEPS_AT_ONCE:
        return [function(rows, slice(None))]
    return list(in_threads(lambda part: function(rows[part], part), chunks_of(rows, _STEPS_AT_ONCE)))
