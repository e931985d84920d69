"""What a family of generator provides, and what it is fitted to."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.data.batches import EncodedData, Sequences, TrainingBatch, as_floats, rows_of
from bayesloom.engine.models.distributions.categorical import Categorical
from bayesloom.engine.models.distributions.independent import IndependentComponents, combine_labels_and_numbers
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.generators.arguments import ArgumentReader
from bayesloom.engine.models.generators.codec import TableCodec
from bayesloom.engine.models.generators.sequence_mixture import SequenceMixture, sequence_bounds, sequence_keys
from bayesloom.engine.models.mixtures.classifiers import BayesClassifier
from bayesloom.engine.models.mixtures.composite import CompositeModel
from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel
from bayesloom.engine.models.mixtures.weighted import WeightedMixture
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import Iteration, TrainingOptions, report_progress
from bayesloom.engine.models.training.sources import InMemorySource, subsample
from bayesloom.engine.running.threads import PortableLock

# A size that is left open is chosen once for all of a generator's models, on this many rows.
SAMPLE_ROWS = 12_000
_SIZES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32)


class FamilyModule(Protocol):
    """A module of the `families` package."""

    # How to read each argument, in the order of their positions.
    ARGUMENTS: Mapping[str, ArgumentReader]
    # What `LIST` can show of its models.
    LISTINGS: frozenset[str]
    # Whether every seed gives the same model, so that one fit serves for all of a generator's.
    IS_SEEDLESS: bool

    def fit(
        self, table: "CodedTable", previous: Model | None, options: TrainingOptions, rng: np.random.Generator
    ) -> Model:
        """A model of all the table's columns, carrying on from one of the same table if there is one."""


def family_module(family: str) -> FamilyModule:
    return cast(FamilyModule, importlib.import_module(f"{__package__}.families.{family}"))


class CodedTable:
    """A generator's coded rows and the arguments that it was `given`, with the steps of fitting that families share."""

    def __init__(self, rows: Floats, codec: TableCodec, given: Mapping[str, Any], seed: int) -> None:
        self.rows, self.codec, self.given, self.seed = rows, codec, given, seed
        self.positions = {variable.key: position for position, variable in enumerate(codec.variables)}
        self._lock, self._size = PortableLock(), 0

    def column(self, role: str) -> int | None:
        if (key := self.given.get(role)) is None:
            return None
        if key not in self.positions:
            raise Error(f"The generator's {role} is no longer a variable of the population. Create it again.")
        return self.codec.columns(self.positions[key])[-1]

    def target(self) -> int:
        column = self.column("target")
        if column is None or self.codec.labels[column] is None:
            raise Error("The generator's target no longer has labels. Make it nominal again.")
        return column

    def make_pattern(self, columns: Sequence[int], covariance: str | None = None) -> IndependentComponents:
        """A normal over the numbers among these columns, and a categorical for each of the others."""

        def normal(places: list[int]) -> Model:
            if (kind := covariance or self.given.get("covariance", "auto")) == "auto":
                kind = "full" if len(self.rows) >= 5 * len(places) ** 2 else "diagonal"
            min_std = [self.codec.min_stds[columns[place]] for place in places]
            return MultivariateNormal(covariance_type=kind, min_std=min_std, prior_std=1.0)

        labels = [self.codec.labels[column] for column in columns]
        smoothed = {
            place: Categorical(labels=own, pseudocount=len(own) ** -0.5 / 2) for place, own in enumerate(labels) if own
        }
        pattern = combine_labels_and_numbers(smoothed, len(columns), normal)
        pattern._init_columns([bool(own) for own in labels])
        return pattern

    @property
    def all_columns(self) -> range:
        return range(len(self.codec.labels))

    @property
    def observed_columns(self) -> list[int]:
        """All columns but the sequence and the order."""
        return [column for column in self.all_columns if column not in (self.column("sequence"), self.column("order"))]

    def take(self, columns: Sequence[int]) -> Floats:
        """The rows, with only some columns, which are in order."""
        return self.rows if len(columns) == len(self.all_columns) else self.rows.take(columns, axis=1)

    def train(
        self,
        model: Model,
        data: EncodedData,
        options: TrainingOptions,
        rng: np.random.Generator,
        labels: Ints | None = None,
    ) -> None:
        model._train_on(InMemorySource(TrainingBatch(data, np.ones(len(data)), labels), options), options, rng)

    def make_with_size(
        self, make: Callable[[Any], CompositeModel], name: str, data: EncodedData, options: TrainingOptions
    ) -> CompositeModel:
        """Make an unfitted model of the size that the argument `name` gives, or else of one that is chosen once."""

        def make_for_data(size: Any) -> CompositeModel:
            model = make(size)
            model._init_columns([False] * rows_of(data).shape[1])
            return model

        with self._lock:
            self._size = self._size or self.given.get(name) or self._choose_size(make_for_data, data, options)
        return make_for_data(self._size)

    def _choose_size(self, make: Callable[[Any], CompositeModel], data: EncodedData, options: TrainingOptions) -> int:
        """Find the largest size that predicts held-out rows clearly better than all below it.

        BIC would charge for every rare label in every component, and so choose far too few.
        """
        if isinstance(data, Sequences):
            # Short pieces, so that there are enough to hold some out.
            cuts = np.arange(0, len(data.rows), min(len(data.rows) // 20 + 2, 100))
            data = Sequences(data.rows, np.union1d(data.bounds, cuts))
        rng = np.random.default_rng(self.seed)
        sample = subsample(TrainingBatch(data, np.ones(len(data))), SAMPLE_ROWS, rng).data
        is_held = rng.permutation(len(sample)) % 3 == 2
        training, held = sample[np.flatnonzero(~is_held)], as_floats(sample[np.flatnonzero(is_held)])
        best, best_scores = 0, None

        def report_without_score(iteration: Iteration) -> bool:
            """Other sizes' scores do not belong in the model's trace."""
            return report_progress(options.progress, iteration._replace(log_likelihood=np.nan))

        for place, size in enumerate(size for size in _SIZES if 2 * size <= len(rows_of(held))):
            self.train(model := make(size), training, replace(options, max_iter=20, progress=report_without_score), rng)
            scores = model.log_density(held)
            # Clipped, so that one wild row does not decide.
            gains = np.ones(1) if best_scores is None else np.clip(scores - best_scores, -30, 30)
            if gains.mean() > gains.std() / np.sqrt(len(gains)):
                best, best_scores = place, scores
            elif place >= best + 2:
                break
        return _SIZES[best]

    def fit_classifier(
        self, parts: list[Any], rows: Floats, labels: Ints, options: TrainingOptions, rng: np.random.Generator
    ) -> WeightedMixture:
        """Fit each part to the rows that have its label, and return their mixture."""
        model = BayesClassifier(parts)
        self.train(model, rows, options, rng, labels)
        # A label that no row has stays possible.
        masses = model.weights * len(labels) + 0.01
        return GeneralMixtureModel(model.distributions, masses / masses.sum())

    def fit_by_target(
        self, covariance: str | None, options: TrainingOptions, rng: np.random.Generator
    ) -> WeightedMixture:
        """Fit a mixture with a component for each of the target's labels."""
        target, columns = self.target(), self.observed_columns
        parts = [self.make_pattern(columns, covariance) for _ in self.codec.labels[target] or ()]
        for part, certainty in zip(parts, np.eye(len(parts)), strict=True):
            part.distributions[part.groups.index([columns.index(target)])] = Categorical(certainty).freeze()
        labels = np.nan_to_num(self.rows[:, target], nan=-1).astype(np.intp)
        return self.fit_classifier(parts, self.take(columns), labels, options, rng)

    def sorted_sequences(self, columns: Sequence[int]) -> tuple[Any, Sequences]:
        """The rows that have a sequence and an order, sorted. With no order variable, the table's own order holds."""
        keys = sequence_keys(self.rows, self.column("sequence"), order := self.column("order"))
        if order is None:
            keys.imag = np.arange(len(keys))
        kept = np.flatnonzero(~np.isnan(keys))
        if not len(kept):
            raise Error("No row has both a sequence and an order.")
        kept = kept[np.argsort(keys[kept], kind="stable")]
        return keys[kept], Sequences(as_floats(self.take(columns).take(kept, axis=0)), sequence_bounds(keys[kept]))

    def make_sequence_mixture(
        self, parts: list[Model], weights: Floats, chain: Any, target: int | None, rng: np.random.Generator
    ) -> SequenceMixture:
        """Make a model of all columns from a chain's states.

        The sequence and the order have one distribution in all states, so they speak only through the neighbours.
        """
        if context := [column for column in self.all_columns if column not in self.observed_columns]:
            places = self.make_pattern(context, "diagonal")
            self.train(places, self.take(context), TrainingOptions(), rng)
            parts = [IndependentComponents([part, places], [self.observed_columns, context]) for part in parts]
        return SequenceMixture(parts, weights, chain, [self.column("sequence"), self.column("order"), target])
