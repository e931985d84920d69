"""How each family of generator is fitted to a coded table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.composite import Composite
from bayesloom.engine.models.data import Batch, Data, Sequences, as_floats, rows_of
from bayesloom.engine.models.distributions.independent import IndependentComponents
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.tables import Categorical
from bayesloom.engine.models.generators.coding import Codec
from bayesloom.engine.models.generators.context import Along, keys_of, sequence_bounds
from bayesloom.engine.models.kmeans import KMeans
from bayesloom.engine.models.mixture import BayesClassifier, GeneralMixtureModel, Mixture
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.network import BayesianNetwork
from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel
from bayesloom.engine.models.sequences.markov_chain import MarkovChain
from bayesloom.engine.models.sources import InMemory, subsample
from bayesloom.engine.models.stack import log
from bayesloom.engine.models.training import Iteration, Options, report
from bayesloom.engine.threads import PortableLock

# A size that is left open is chosen once for all of a generator's models, on this many rows.
_ROWS_TO_SIZE = 12_000
# What exact inference in a network may cost for each row: about a tenth of a millisecond.
_MOST_PRODUCTS = 100_000
_SIZES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32)


class Recipes:
    """A method for each family. Those of `SEEDLESS` give the same model whatever the seed."""

    SEEDLESS = ("naive_bayes", "bayes_classifier", "bayes_net", "markov_chain")

    def __init__(self, rows: Floats, codec: Codec, options: Mapping[str, Any], seed: int) -> None:
        self._rows, self._codec, self._options, self._seed = rows, codec, options, seed
        self._positions = {variable.key: position for position, variable in enumerate(codec.variables)}
        self._lock, self._size = PortableLock(), 0

    def _column(self, role: str) -> int | None:
        if (key := self._options.get(role)) is None:
            return None
        if key not in self._positions:
            raise Error(f"The generator's {role} is no longer a variable of the population. Create it again.")
        return self._codec.columns(self._positions[key])[-1]

    def _target(self) -> int:
        column = self._column("target")
        if column is None or self._codec.labels[column] is None:
            raise Error("The generator's target no longer has labels. Make it nominal again.")
        return column

    def _pattern(self, columns: Sequence[int], covariance: str | None = None) -> IndependentComponents:
        """A normal over the numbers among these columns, and a categorical for each of the others."""
        labels = [self._codec.labels[column] for column in columns]
        parts: list[Model] = [Categorical(labels=own, pseudocount=len(own) ** -0.5 / 2) for own in labels if own]
        groups = [[place] for place, own in enumerate(labels) if own]
        if numbers := [place for place, own in enumerate(labels) if not own]:
            if (covariance := covariance or self._options.get("covariance", "auto")) == "auto":
                covariance = "full" if len(self._rows) >= 5 * len(numbers) ** 2 else "diagonal"
            min_std = [self._codec.min_stds[columns[place]] for place in numbers]
            parts.append(MultivariateNormal(covariance_type=covariance, min_std=min_std, prior_std=1.0))
            groups.append(numbers)
        pattern = IndependentComponents(parts, groups)
        pattern.allocate([bool(own) for own in labels])
        return pattern

    @property
    def _all(self) -> range:
        return range(len(self._codec.labels))

    @property
    def _observed(self) -> list[int]:
        """All columns but the sequence and the order."""
        return [column for column in self._all if column not in (self._column("sequence"), self._column("order"))]

    def _train(
        self, model: Model, data: Data, options: Options, rng: np.random.Generator, labels: Ints | None = None
    ) -> None:
        model.learn(InMemory(Batch(data, np.ones(len(data)), labels), options), options, rng)

    def _sized(self, make: Callable[[Any], Composite], name: str, data: Data, options: Options) -> Composite:
        def made(size: Any) -> Composite:
            model = make(size)
            model.allocate([False] * rows_of(data).shape[1])
            return model

        with self._lock:
            self._size = self._size or self._options.get(name) or self._choose_size(made, data, options)
        return made(self._size)

    def _choose_size(self, make: Callable[[Any], Composite], data: Data, options: Options) -> int:
        """The largest that predicts held-out rows clearly better than all below it.

        BIC would charge for every rare label in every component, and so choose far too few.
        """
        if isinstance(data, Sequences):
            data = Sequences(
                data.rows, np.union1d(data.bounds, np.arange(0, len(data.rows), min(len(data.rows) // 20 + 2, 100)))
            )
        rng = np.random.default_rng(self._seed)
        sample = subsample(Batch(data, np.ones(len(data))), _ROWS_TO_SIZE, rng).data
        is_held = rng.permutation(len(sample)) % 3 == 2
        training, held = sample[np.flatnonzero(~is_held)], as_floats(sample[np.flatnonzero(is_held)])
        best, best_scores = 0, None
        for place, size in enumerate(size for size in _SIZES if 2 * size <= len(rows_of(held))):
            self._train(model := make(size), training, replace(options, max_iter=20), rng)
            # One wild row should not decide.
            scores = model.log_density(held)
            gains = np.ones(1) if best_scores is None else np.clip(scores - best_scores, -30, 30)
            if gains.mean() > gains.std() / np.sqrt(len(gains)):
                best, best_scores = place, scores
            elif place >= best + 2:
                break
        return _SIZES[best]

    def mixture(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        def make(size: Any) -> Composite:
            return GeneralMixtureModel(self._pattern(self._all), n_components=size)

        model = previous or self._sized(make, "components", self._rows, options)
        if previous is None and len(self._rows) > 2 * _ROWS_TO_SIZE:
            # Most of EM's many steps need few rows.
            self._train(model, self._rows[rng.choice(len(self._rows), _ROWS_TO_SIZE, replace=False)], options, rng)
            options = replace(options, max_iter=4)
        self._train(model, self._rows, options, rng)
        return model

    def kmeans(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        """Clusters of the numbers in standard units; each then has its own spreads and label frequencies."""
        if not self._codec.number_column:
            raise Error("kmeans needs a numeric variable. For labels alone, use mixture.")
        if previous is not None:
            return previous
        numbers = as_floats(self._rows[:, list(self._codec.number_column.values())])
        clusters = self._sized(KMeans, "clusters", numbers, options)
        assert isinstance(clusters, KMeans)
        self._train(clusters, numbers, options, rng)
        parts = [self._pattern(self._all, "diagonal") for _ in clusters.names]
        return self._classifier(parts, self._rows, clusters.most_probable(numbers), options, rng)

    def _classifier(
        self, parts: list[Any], rows: Floats, labels: Ints, options: Options, rng: np.random.Generator
    ) -> Mixture:
        model = BayesClassifier(parts)
        self._train(model, rows, options, rng, labels)
        # A label that no row has stays possible.
        masses = model.weights * len(labels) + 0.01
        return GeneralMixtureModel(model.distributions, masses / masses.sum())

    def _by_target(self, covariance: str | None, options: Options, rng: np.random.Generator) -> Mixture:
        target, columns = self._target(), self._observed
        parts = [self._pattern(columns, covariance) for _ in self._codec.labels[target] or ()]
        for part, certainty in zip(parts, np.eye(len(parts)), strict=True):
            part.distributions[part.groups.index([columns.index(target)])] = Categorical(certainty).freeze()
        labels = np.nan_to_num(self._rows[:, target], nan=-1).astype(np.intp)
        return self._classifier(parts, self._rows[:, columns], labels, options, rng)

    def naive_bayes(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        return self._by_target("diagonal", options, rng)

    def bayes_classifier(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        return self._by_target(None, options, rng)

    def bayes_net(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        """The densest network on which exact inference is quick, so that no query is answered approximately."""
        codec, given = self._codec, self._options

        def columns(name: str) -> list[list[list[int]]]:
            pairs = (pair for pair in given.get(name, ()) if all(key in self._positions for key in pair))
            return [[codec.columns(self._positions[key]) for key in pair] for pair in pairs]

        sample = subsample(
            Batch(self._rows, np.ones(len(self._rows))), 2 * _ROWS_TO_SIZE, np.random.default_rng(self._seed)
        )
        most = given.get("max_parents", len(codec.labels))
        for max_parents in [most, *range(min(most - 1, 3), 0, -1)]:
            model = BayesianNetwork(
                algorithm=given.get("algorithm", "greedy"),
                max_parents=max_parents,
                include_edges=[(parent[-1], child[-1]) for parent, child in columns("include")],
                exclude_edges=[edge for parent, child in columns("exclude") for edge in product(parent, child)],
                penalty=given.get("penalty"),
                pseudocount=0.5,
                min_std=codec.min_stds,
            )
            model.allocate([labels is not None for labels in codec.labels])
            model.adopt(codec.labels)
            model.check = lambda: report(options.progress, Iteration(0, np.nan, np.nan, 0.0))
            model.start(sample, rng)
            if model.joint().cost <= _MOST_PRODUCTS:
                break
        # The start has counted the rows that have a node and its parents, so EM has little to add.
        self._train(model, self._rows, replace(options, max_iter=5), rng)
        return model

    def _sequences(self, columns: Sequence[int]) -> tuple[Any, Sequences]:
        """The rows that have a sequence and an order, sorted. With no order variable, the table's own order holds."""
        keys = keys_of(self._rows, self._column("sequence"), order := self._column("order"))
        if order is None:
            keys.imag = np.arange(len(keys))
        kept = np.flatnonzero(~np.isnan(keys))
        if not len(kept):
            raise Error("No row has both a sequence and an order.")
        kept = kept[np.argsort(keys[kept], kind="stable")]
        return keys[kept], Sequences(as_floats(self._rows[kept][:, columns]), sequence_bounds(keys[kept]))

    def markov_chain(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        target, by_label = self._target(), self._by_target("diagonal", options, rng)
        count, (keys, data) = len(by_label.names), self._sequences([target])
        chain = MarkovChain(k=self._options.get("k", 1), pseudocount=1 / count)
        chain.adopt([self._codec.labels[target]])
        self._train(chain, data, options, rng)
        chain.trellis()  # Refuses a chain with too many histories now, and not at the first query.
        evidence = log(np.isnan(data.rows) | (data.rows == np.arange(count)))
        return self._along(by_label.distributions, by_label.weights, chain, target, rng).attach(keys, evidence)

    def hmm(self, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
        keys, data = self._sequences(self._observed)

        def make(size: Any) -> Composite:
            return HiddenMarkovModel(self._pattern(self._observed), n_states=size, pseudocount=0.05)

        chain = previous.chain if isinstance(previous, Along) else self._sized(make, "states", data, options)
        assert isinstance(chain, HiddenMarkovModel)
        self._train(chain, data, options, rng)
        masses, evidence = chain.posterior(data).sum(0) + 0.01, chain.emissions(data)[:, : len(chain.names)]
        model = self._along(chain.distributions, masses / masses.sum(), chain, None, rng)
        return model.attach(keys, evidence - evidence.max(1, keepdims=True))

    def _along(
        self, parts: list[Model], weights: Floats, chain: Any, target: int | None, rng: np.random.Generator
    ) -> Along:
        """The sequence and the order have one distribution in all states, so they speak only through the neighbours."""
        if context := [column for column in self._all if column not in self._observed]:
            places = self._pattern(context, "diagonal")
            self._train(places, self._rows[:, context], Options(n_jobs=1), rng)
            parts = [IndependentComponents([part, places], [self._observed, context]) for part in parts]
        return Along(parts, weights, chain, [self._column("sequence"), self._column("order"), target])
