"""A cache of the findings about one state of a table: strengths, drivers, segments, suspects and the overview."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.inference.checking import check
from bayesloom.engine.inference.findings import overview
from bayesloom.engine.inference.findings.drivers import direct_strength, drivers
from bayesloom.engine.inference.findings.folds import FEWEST_ROWS, MOST_COLUMNS, Folds
from bayesloom.engine.inference.findings.segments import Segmentation
from bayesloom.engine.inference.findings.strength import Strength, strength
from bayesloom.engine.inference.findings.suspects import Suspects, find_suspects
from bayesloom.engine.limits import require_at_most
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.report import list_rules
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.running.progress import report, steps
from bayesloom.engine.running.threads import one_blas_thread

T = TypeVar("T")

_MOST_KEPT = 200


class FindingsCache:
    """Works out each finding about a dataset when it is first asked for, and keeps it.

    Any thread may ask. One that wants what another is working out waits for it.
    """

    def __init__(self, dataset: Dataset, seed: int, row_names: Any = None) -> None:
        """Sentences call each row by its entry in `row_names`, or by its rowid."""
        self.dataset, self._seed, self._row_names = dataset, seed, dataset.rowids if row_names is None else row_names
        self._answers: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def _cached(self, key: Hashable, work: Callable[[], T]) -> T:
        """The answer that is kept under a key, worked out first if need be. The least recently used are dropped."""
        lock = self._locks.setdefault(key, threading.Lock())
        while not lock.acquire(timeout=0.05):
            report(0.0)
        try:
            if (answer := self._answers.pop(key, None)) is None:
                with one_blas_thread():
                    answer = work()
            self._answers[key] = answer
        finally:
            lock.release()
        for oldest in list(self._answers)[:-_MOST_KEPT]:
            self._answers.pop(oldest, None)
        typed: T = answer
        return typed

    def _with_folds(self, key: Hashable, work: Callable[[Folds], T], is_weighted: bool = True) -> T:
        """Do `work` with the cross-fitted networks, fitting them first if need be. A `key` of None keeps no answer."""
        # numba is slow to load.
        from bayesloom.engine.network.cross_fitting import cross_fit

        dataset = self.dataset if is_weighted else replace(self.dataset, weights=None)

        def fit() -> Folds:
            return Folds(dataset, cross_fit, np.random.default_rng(self._seed))

        @cache
        def folds() -> Folds:
            return self._cached(("folds", dataset.weights is None), fit)

        def fit_and_work() -> T:
            # Each of the two stages is half of the progress that is shown.
            stages: list[Callable[[], Any]] = [folds, lambda: work(folds())]
            answer: T = [stage() for stage in steps(stages)][-1]
            return answer

        return fit_and_work() if key is None else self._cached(key, fit_and_work)

    def strength(self, left: Ints, right: Ints) -> Strength:
        """The strength of each variable in `left` with the one in the same place in `right`."""
        n_variables = len(self.dataset.variables)
        if "strength" not in self._answers and len(left) < n_variables**2 / 2:
            return strength(self.dataset, left, right)
        places = left * n_variables + right
        whole = self._all_strengths()
        return Strength(whole.strength[places], whole.n_rows[places], whole.information[places])

    def _all_strengths(self) -> Strength:
        left, right = np.divmod(np.arange(len(self.dataset.variables) ** 2), len(self.dataset.variables))
        return self._cached("strength", lambda: strength(self.dataset, left, right))

    def direct_strength(self, left: Ints, right: Ints) -> Floats:
        """The same, for the relation that remains when all the other variables are known."""
        chosen = np.union1d(left, right)
        if not len(chosen):
            return np.empty(0)
        key = ("direct", chosen.tobytes())
        matrix = self._with_folds(key, lambda folds: direct_strength(folds, chosen.tolist()))
        return np.asarray(matrix[np.searchsorted(chosen, left), np.searchsorted(chosen, right)])

    def drivers(self, target: int) -> pd.DataFrame:
        """What each other variable tells about the target, the most telling first."""
        n_variables = len(self.dataset.variables)

        def work(folds: Folds) -> pd.DataFrame:
            return drivers(folds, target, self.strength(np.arange(n_variables), np.full(n_variables, target)))

        return self._with_folds(("drivers", target), work).copy()

    def segmentation(self, chosen: Iterable[int]) -> Segmentation:
        """The hierarchy of segments of the rows, by the `chosen` variables."""
        positions = sorted(chosen)
        require_at_most(len(positions), MOST_COLUMNS, "There are {} variables to make segments of", "Choose some.")
        return self._cached(("segments", *positions), lambda: Segmentation(self.dataset, positions))

    def suspects(self, rules: Sequence[Rule], other: Dataset | None = None) -> Suspects:
        """The likely mistakes among the table's rows, or among those of an `other` table."""

        def work(folds: Folds) -> Suspects:
            deduce = Rulebook(rules, self.dataset.variables).deduced
            return find_suspects(self.dataset, folds, rules, deduce, other)

        key = ("suspects", *(rule.words(self.dataset.variables) for rule in rules))
        # A row is no likelier to be wrong for having little weight.
        return self._with_folds(None if other else key, work, is_weighted=False)

    def overview(self, topics: Iterable[str], rules: Sequence[Rule], models: Callable[[], Ensemble]) -> pd.DataFrame:
        """The main findings, as a `topic` and a `sentence` each. Only the topic of trust calls for the `models`."""
        found = [(topic, own) for topic in steps(list(topics)) for own in self._sentences(topic, rules, models)]
        return pd.DataFrame(found, columns=["topic", "sentence"], dtype="string")

    def _sentences(self, topic: str, rules: Sequence[Rule], models: Callable[[], Ensemble]) -> Iterable[str]:
        dataset, n_variables = self.dataset, len(self.dataset.variables)
        if topic not in overview.TOPICS:
            raise unknown("topic", topic, overview.TOPICS)
        if not len(dataset.rowids):
            raise Error("The table is empty, so it implies nothing.")
        match topic:
            case "rules":
                return overview.about_rules(dataset, rules, list_rules(rules, dataset))
            case "blanks":
                return overview.about_blanks(dataset, rules)
            case _ if n_variables > MOST_COLUMNS:
                return [f"This takes a population of at most {MOST_COLUMNS:,} variables."]
            case "relations":
                return overview.about_relations(dataset, self._all_strengths(), rules)
            case "segments":
                return overview.about_segments(self.segmentation(range(n_variables)).summary(None, most_traits=2))
            case "suspects" if len(dataset.rowids) < FEWEST_ROWS:
                return ["There are too few rows to tell mistakes from true values."]
            case "suspects":
                return overview.about_suspects(dataset, self.suspects(rules).table, self._row_names)
        return overview.about_trust(dataset, check(models(), dataset, np.random.default_rng(self._seed)))
