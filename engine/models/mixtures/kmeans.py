"""k-means, as the hard-assignment fit of equally weighted spherical normals with one variance."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.moments import labelled_moments
from bayesloom.engine.models.core.summaries import Summary, TrainingTally, WeightedRows
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, TrainingInputs, split_into_chunks
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.base import TOO_LARGE_ERROR
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, Normal
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.mixtures.kmeans_kernels import move_centres
from bayesloom.engine.models.mixtures.weighted import WeightedMixture
from bayesloom.engine.models.training.loop import TrainingOptions, TrainingSource
from bayesloom.engine.models.training.sources import InMemorySource
from bayesloom.engine.running.threads import in_threads

_STARTS = ("k-means++", "k-means||", "random")


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, WeightedMixture):  # type: ignore[misc]
    """Clusters about centres. Distances leave out blank cells. It is a scikit-learn estimator.

    Its densities are those of equally weighted spherical normals with one variance.

    Parameters
    ----------
    n_clusters : int, several of them, or "auto", optional
        Several sizes, or none, are chosen among by BIC.
    init : {"k-means++", "k-means||", "random"} or array of shape (n_clusters, width), default "k-means++"
        How to choose the starting centres, or the centres themselves.
    std : float, default 1
        The root mean square distance of a cell from its centre, which densities use. Training sets it.
    names : list, optional
        What `predict` calls the clusters. By default 0, 1, ...
    **options
        Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

    Attributes
    ----------
    labels_ : numpy.ndarray of shape (n_rows,)
        After a fit in memory with no `batch_size`, each row's cluster.
    inertia_ : float
        After such a fit, the weighted sum of squared distances from the nearest centres.
    """

    parameter_names = ()
    _learned_arguments = ("std", "names")
    _default_options: ClassVar = {"tol": 1e-5, "max_iter": 300}
    distributions: list[Any]
    _size_argument = "n_clusters"
    is_iterative = True
    n_clusters: Any
    init: Any
    std: float

    def __init__(
        self, n_clusters: Any = None, init: Any = "k-means++", *, std: float = 1.0, names: Any = None, **options: Any
    ) -> None:
        self._store_arguments(options, n_clusters=n_clusters, init=init, std=std, names=names)

    def _build_from_arguments(self) -> None:
        if isinstance(self.init, str):
            checks.one_of("init", self.init, _STARTS)
            self._set_components(Normal, self.n_clusters, self.names, is_pattern=True)
        else:
            centres, std = checks.finite_array("init", self.init, 2), checks.positive_number("std", self.std)
            if self.n_clusters not in (None, len(centres)):
                raise Error(f"init has {len(centres)} centres, but n_clusters is {self.n_clusters!r}.")
            if not centres.size:
                raise Error("init must hold at least one centre, of at least one column.")
            self._set_components([Normal() for _ in centres], None, self.names, is_pattern=False)
            for model in (self, *self.distributions):
                model.width = centres.shape[1]
            self._set_centres(centres, std)
        self._set_weights(None)

    def _restore_arguments(self) -> None:
        super()._restore_arguments()
        self._clear_row_results()

    def _clear_row_results(self) -> None:
        for name in ("labels_", "inertia_"):
            self.__dict__.pop(name, None)

    @classmethod
    def from_samples(cls, n_clusters: Any, X: Any, weights: Any = None, *, labels: Any = None, **keywords: Any) -> Self:
        """Make a clustering and train it.

        Parameters
        ----------
        n_clusters : int, several of them, or "auto"
            Several sizes are chosen among by BIC.
        X : DataFrame, array, list, or an iterable of batches
            Rows of numbers.
        weights : array of shape (n_rows,), optional
            How many copies each row counts for.
        labels : array of shape (n_rows,), optional
            Each row's cluster, or a blank or -1 where it is unknown.
        **keywords
            The constructor's arguments, and training options.

        Returns
        -------
        KMeans
            A new, fitted one.
        """
        return cls(n_clusters, **keywords)._fit_without_restarts(TrainingInputs(X, weights, labels))

    @property
    def centres(self) -> Floats:
        """The clusters' centres, shaped (n_clusters, width). `cluster_centers_` is scikit-learn's name for them."""
        self.require_fitted()
        return np.array([part.mean for part in self.distributions]).reshape(len(self.names), -1)

    cluster_centers_ = centres

    def _set_centres(self, centres: Floats, std: float) -> None:
        means, stds = (
            (centres, np.full(centres.shape[1], std)) if centres.shape[1] > 1 else (centres[:, 0].tolist(), std)
        )
        self.std = std
        for part, mean in zip(self.distributions, means, strict=True):
            part.mean, part.std = part.mean if part.frozen else mean, stds

    @property
    def is_fitted(self) -> bool:
        return self.weights is not None

    def column_labels(self) -> ColumnLabels:
        return [None] * (self.width or 0)

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns([False] * len(is_label))

    def _initial_sample_size(self) -> int:
        return 4 * super()._initial_sample_size()

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        if self.is_fitted:
            return
        self._make_components()
        (rows, weights, labels, _), count = batch, len(self.names)
        if len(rows) < count:
            raise checks.InvalidInput(
                f"n_clusters is {count}, but X has only {len(rows)} rows (n_samples={len(rows)})."
            )
        if self.init == "random":
            centres = seeding.as_centres(rows, rng.choice(len(rows), count, replace=False), weights)
        else:
            choose = seeding.kmeans_plus_plus if self.init == "k-means++" else seeding.kmeans_parallel
            centres = choose(rows, weights, count, rng)
        if labels is not None:
            known = labelled_moments(rows, np.maximum(labels, 0), weights * (labels >= 0), count)
            centres = np.where(known.weight > 0, known.mean, centres)
        self._set_centres(centres, 1.0)
        self._set_weights(None)

    def _chunk_size(self, scored: bool) -> int:
        # The kernel keeps to the cache by itself, so chunks need only be enough for the threads.
        return max((1 << 26) // ((self.width or 1) + 10) // max(len(self.names), 16), 1024)

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        rows, weights, labels, _ = batch
        centres = self.centres
        nearest, distances, offsets, masses = seeding.assign_to_centres(rows, weights, centres)
        sums = offsets + centres * masses
        if labels is not None:
            nearest = np.where(labels < 0, nearest, labels)
            distances = np.nansum((rows - centres[nearest]) ** 2, axis=1)
            clusters = labelled_moments(rows, nearest, weights, len(centres))
            sums, masses = clusters.mean * clusters.weight, clusters.weight
        distances *= weights
        if not math.isfinite(cost := distances.sum()):
            raise Error(TOO_LARGE_ERROR)
        farthest = distances.argmax()
        summary = (
            sums,
            masses,
            cost,
            WeightedRows(rows[farthest, None].copy(), distances[farthest, None].copy(), limit=1),
        )
        weight, std = weights.sum(), self.std
        score = -cost / (2 * std**2) - masses.sum() * (math.log(std) + LOG_ROOT_TAU)
        return TrainingTally(summary, score - weight * math.log(len(centres)), weight, True)

    def update(self, summary: Summary) -> None:
        sums, masses, cost, farthest = summary
        centres = self.centres
        empty, variance = move_centres(centres, sums, np.ascontiguousarray(masses), cost)
        if empty >= 0 and farthest.weights[0] > 0:
            centres[empty] = np.where(np.isnan(farthest.rows[0]), centres[empty], farthest.rows[0])
        self._set_centres(centres, math.sqrt(variance))

    def _train_on(self, source: TrainingSource, options: TrainingOptions, rng: np.random.Generator) -> None:
        self._clear_row_results()
        super()._train_on(source, options, rng)
        if isinstance(source, InMemorySource) and not options.batch_size:
            rows, weights, _, _ = source.batch
            nearest, distances = self._assign(rows)
            self.labels_, self.inertia_ = self._names_of(nearest), float((distances * weights).sum())

    def _assign(self, rows: Floats, measured: bool = True) -> tuple[Ints, Floats]:
        """Each row's nearest centre and, if `measured`, its squared distance from it."""
        centres = self.centres

        def assign(chunk: slice) -> tuple[Ints, Floats]:
            nearest, distances, _, _ = seeding.assign_to_centres(
                part := rows[chunk], np.zeros(len(part) if measured else 0), centres
            )
            if not distances.max(initial=0) < math.inf:
                raise Error(TOO_LARGE_ERROR)
            return nearest, distances

        if len(chunks := split_into_chunks(rows, self._chunk_size(True) // 4)) == 1:
            return assign(chunks[0])
        with self._limit_threads():
            nearest, distances = map(np.concatenate, zip(*in_threads(assign, chunks), strict=True))
        return nearest, distances

    def _nearest_centres(self, data: Floats) -> Ints:
        return self._assign(data, measured=False)[0]

    def _encode_inputs(self, inputs: TrainingInputs) -> TrainingBatch:
        if inputs.priors is not None:
            raise Error("KMeans gives each row wholly to one cluster, so takes no priors. Use labels, or a mixture.")
        return super()._encode_inputs(inputs)

    def _could_be_weights(self, y: Any) -> bool:
        """Say whether the ignored `y` looks meant as weights. In a pipeline, it may be a later step's target."""
        return not self._restarts

    def predict(self, X: Any, priors: Any = None) -> Any:
        """Find each row's nearest centre.

        Parameters
        ----------
        X : DataFrame, array or list
            The rows.
        priors : array of shape (n_rows, n_clusters), optional
            What each cluster's density at each row is multiplied by. The greatest product then wins.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            One of `names` for each row.
        """
        return self._names_of(self._nearest_centres(self.encode(X))) if priors is None else super().predict(X, priors)

    fit_predict = WeightedMixture.fit_predict

    def transform(self, X: Any) -> Floats:
        """Measure each row's Euclidean distance from each centre, over its cells that are not blank.

        Parameters
        ----------
        X : DataFrame, array or list
            The rows.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_clusters)
            In the order of `names`.
        """
        return np.sqrt(self.evaluate(lambda rows: seeding.squared_distances(rows, self.centres), self.encode(X)))  # type: ignore[no-any-return]

    @property
    def _n_features_out(self) -> int:
        return len(self.centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how near some rows are to the centres, for scikit-learn's model selection.

        Parameters
        ----------
        X : DataFrame, array or list
            The rows.
        y : ignored
            Accepted because scikit-learn passes it.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the sum.

        Returns
        -------
        float
            Minus the sum of squared distances from the nearest centres.
        """
        distances = self._assign(self.encode(X))[1]
        return -float((distances * checks.weights_for("sample_weight", sample_weight, len(distances))).sum())

    @property
    def n_parameters(self) -> int:
        return 0 if self.frozen else self.centres.size + 1

    def _constructor_arguments(self) -> dict[str, Any]:
        return {"init": self.centres, "std": self.std, "names": self.names}
