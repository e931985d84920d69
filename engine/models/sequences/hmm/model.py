"""The class that users make, which joins a hidden Markov model's structure, inference, training and sampling."""

from typing import Any, Self

from bayesloom.engine.models.data.batches import TrainingInputs
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.sequences.hmm.sampling import HMMSampling
from bayesloom.engine.models.sequences.hmm.training import FIT_SETTINGS, HMMTraining


class HiddenMarkovModel(HMMTraining, HMMSampling):
    """Sequences whose steps are emitted by a chain of hidden states, each with any distribution.

    It can also be built piece by piece, with `add_state` and `add_edge`.

    Parameters
    ----------
    distributions : list, mapping, class or Model, default Normal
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
        The states' names. By default 0, 1, ...
    algorithm : {"baum-welch", "viterbi", "labelled"}, default "baum-welch"
        Train on all paths, on the most probable one, or on the `labels` that `fit` must then be given.
    pseudocount : float, default 0
        Added to the count of each possible edge.
    edge_inertia : float, optional
        Takes the place of `inertia` for the edges. `fit` takes these last three too, and keeps them.
    **options
        Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

    Attributes
    ----------
    names, distributions : list
        The states that emit, and what each emits.
    transitions, starts, ends : numpy.ndarray
        The edges' probabilities, in the order of `states`. `ends` is None if there is no end state.
    start, end : object
        The two places that are no state, for `add_edge`.
    comparison : pandas.DataFrame or None
        After a size was chosen, how each one scored.
    """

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
        self._store_arguments(options, distributions=distributions, **given)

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
        """Make a model, start it from the labels and priors or else from k-means, and train it.

        Parameters
        ----------
        distributions : class, Model or list
            A pattern to copy for each state. A list gives one for each column.
        n_states : int, several of them, or "auto"
            Several sizes are chosen among by BIC.
        X : sequence, list of sequences, or an iterable of batches
            The training data.
        weights : array of shape (n_sequences,), optional
            How many copies each sequence counts for.
        labels : list, optional
            For each sequence, a state's name for each step, with a blank or -1 where it is unknown.
        priors : list, optional
            For each sequence, an array of shape (length, len(names)) that multiplies each state's probability.
        **keywords
            The constructor's arguments, and training options.

        Returns
        -------
        HiddenMarkovModel
            A new, fitted one.
        """
        model = cls(distributions, n_states="auto" if n_states is None else n_states, **keywords)
        return model._fit_without_restarts(TrainingInputs(X, weights, labels, priors))

    def _constructor_arguments(self) -> dict[str, Any]:
        self._check_edges()
        parts = dict(zip(self.names, self.distributions, strict=True))
        states = {"distributions": [parts.get(name) for name in self.states], "names": self.states}
        return super()._constructor_arguments() | states | {name: getattr(self, name) for name in FIT_SETTINGS}
