"""Drawing sequences from a hidden Markov model."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Sequences, bounds_from_lengths
from bayesloom.engine.models.sequences.hmm.structure import HMMStructure


class HMMSampling(HMMStructure):
    def sample(  # type: ignore[override]
        self, n: int = 1, length: int | None = None, *, path: bool = False, random_state: Any = None
    ) -> Any:
        """Draw new sequences, each of which runs to the end state or is cut at `length`.

        Parameters
        ----------
        n : int, default 1
            How many.
        length : int, optional
            The most steps. A model with no end state needs it.
        path : bool, default False
            Whether to return the state that emitted each step too.
        random_state : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        list, or tuple of two lists
            The sequences; or with `path`, those and their states' names.
        """
        self.require_fitted()
        self.set_column_labels(self.column_labels())
        rng, length = (
            checks.random_generator(random_state),
            None if length is None else checks.whole_number("length", length),
        )
        paths = self._get_trellis().draw_paths(checks.whole_number("n", n, 0), length, rng)
        sequences = self.decode(self._emit(paths, rng))
        return (sequences, [self._names_of(each) for each in paths]) if path else sequences

    def draw(self, n: int, rng: np.random.Generator) -> Sequences:
        return self._emit(self._get_trellis().draw_paths(n, None, rng), rng)

    def _emit(self, paths: list[Ints], rng: np.random.Generator) -> Sequences:
        path = np.concatenate([np.empty(0, np.intp), *paths])
        rows = np.empty((len(path), self.width or 1))
        for state in np.flatnonzero(np.bincount(path)):
            steps = np.flatnonzero(path == state)
            rows[steps] = np.reshape(self.distributions[state].draw(len(steps), rng), (len(steps), -1))
        return Sequences(rows, bounds_from_lengths([len(each) for each in paths]))
