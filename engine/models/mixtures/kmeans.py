"""k-means, as the hard-assignment fit of equally weighted spherical normals with one variance."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.stack import labelled_moments
from bayesloom.engine.models.core.summaries import Points, Summary, Tally
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Inputs, chunks_of
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.models.distributions.base import TOO_LARGE
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, Normal
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.mixtures.kmeans_kernels import move_centres
from bayesloom.engine.models.mixtures.mixture import Mixture
from bayesloom.engine.models.training.loop import Options, Source
from bayesloom.engine.models.training.sources import InMemory
from bayesloom.engine.running.threads import in_threads

_STARTS = ("k-means++", "k-means||", "random")


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Mixture):  # type: ignore[misc]
    """Clusters about centres. Distances leave out blank cells.

    Parameters
    ----------
    n_clusters : int, several of them, or "auto", optional
        Several sizes, or none, are chosen among by BIC.
    init : "k-means++", "k-means||", "random", or the starting centres
    std : float
        The root mean square distance of a cell from its centre, which densities use. Training sets it.
    names : list, optional
        What `predict` calls the clusters.
    **options
        Training options, such as `max_iter` and `tol`.
    """

    parameter_names = ()
    learned_arguments = ("std", "names")
    default_options: ClassVar = {"tol": 1e-5, "max_iter": 300}
    distributions: list[Any]
    size_name = "n_clusters"
    is_iterative = True
    n_clusters: Any
    init: Any
    std: float

    def __init__(
        self, n_clusters: Any = None, init: Any = "k-means++", *, std: float = 1.0, names: Any = None, **options: Any
    ) -> None:
        self.configure(options, n_clusters=n_clusters, init=init, std=std, names=names)

    def set_up(self) -> None:
        if isinstance(self.init, str):
            checks.choice("init", self.init, _STARTS)
            self.set_components(Normal, self.n_clusters, self.names, is_pattern=True)
        else:
            centres, std = checks.numbers("init", self.init, 2), checks.amount("std", self.std)
            if self.n_clusters not in (None, len(centres)):
                raise Error(f"init has {len(centres)} centres, but n_clusters is {self.n_clusters!r}.")
            if not centres.size:
                raise Error("init must hold at least one centre, of at least one column.")
            self.set_components([Normal() for _ in centres], None, self.names, is_pattern=False)
            for model in (self, *self.distributions):
                model.width = centres.shape[1]
            self._place(centres, std)
        self.set_weights(None)

    def forget(self) -> None:
        super().forget()
        self._forget_rows()

    def _forget_rows(self) -> None:
        for name in ("labels_", "inertia_"):
            self.__dict__.pop(name, None)

    @classmethod
    def from_samples(cls, n_clusters: Any, X: Any, weights: Any = None, *, labels: Any = None, **keywords: Any) -> Self:
        return cls(n_clusters, **keywords).fit_once(Inputs(X, weights, labels))

    @property
    def centres(self) -> Floats:
        self.require_fitted()
        return np.array([part.mean for part in self.distributions]).reshape(len(self.names), -1)

    cluster_centers_ = centres

    def _place(self, centres: Floats, std: float) -> None:
        means, stds = (
            (centres, np.full(centres.shape[1], std)) if centres.shape[1] > 1 else (centres[:, 0].tolist(), std)
        )
        self.std = std
        for part, mean in zip(self.distributions, means, strict=True):
            part.mean, part.std = part.mean if part.frozen else mean, stds

    @property
    def is_fitted(self) -> bool:
        return self.weights is not None

    def column_labels(self) -> Labels:
        return [None] * (self.width or 0)

    def allocate(self, is_label: Sequence[bool]) -> None:
        super().allocate([False] * len(is_label))

    def start_size(self) -> int:
        return 4 * super().start_size()

    def initialize(self, batch: Batch, rng: np.random.Generator) -> None:
        if self.is_fitted:
            return
        self.make_components()
        (rows, weights, labels, _), count = batch, len(self.names)
        if len(rows) < count:
            raise checks.Invalid(f"n_clusters is {count}, but X has only {len(rows)} rows (n_samples={len(rows)}).")
        if self.init == "random":
            centres = seeding.as_centres(rows, rng.choice(len(rows), count, replace=False), weights)
        else:
            choose = seeding.plus_plus if self.init == "k-means++" else seeding.in_parallel
            centres = choose(rows, weights, count, rng)
        if labels is not None:
            known = labelled_moments(rows, np.maximum(labels, 0), weights * (labels >= 0), count)
            centres = np.where(known.weight > 0, known.mean, centres)
        self._place(centres, 1.0)
        self.set_weights(None)

    def chunk_size(self, scored: bool) -> int:
        # The kernel keeps to the cache by itself, so chunks need only be enough for the threads.
        return max((1 << 26) // ((self.width or 1) + 10) // max(len(self.names), 16), 1024)

    def tally(self, batch: Batch, scored: bool) -> Tally:
        rows, weights, labels, _ = batch
        centres = self.centres
        nearest, distances, offsets, masses = seeding.assign(rows, weights, centres)
        sums = offsets + centres * masses
        if labels is not None:
            nearest = np.where(labels < 0, nearest, labels)
            distances = np.nansum((rows - centres[nearest]) ** 2, axis=1)
            clusters = labelled_moments(rows, nearest, weights, len(centres))
            sums, masses = clusters.mean * clusters.weight, clusters.weight
        distances *= weights
        if not math.isfinite(cost := distances.sum()):
            raise Error(TOO_LARGE)
        farthest = distances.argmax()
        summary = sums, masses, cost, Points(rows[farthest, None].copy(), distances[farthest, None].copy(), limit=1)
        weight, std = weights.sum(), self.std
        score = -cost / (2 * std**2) - masses.sum() * (math.log(std) + LOG_ROOT_TAU)
        return Tally(summary, score - weight * math.log(len(centres)), weight, True)

    def update(self, summary: Summary) -> None:
        sums, masses, cost, farthest = summary
        centres = self.centres
        empty, variance = move_centres(centres, sums, np.ascontiguousarray(masses), cost)
        if empty >= 0 and farthest.weights[0] > 0:
            centres[empty] = np.where(np.isnan(farthest.rows[0]), centres[empty], farthest.rows[0])
        self._place(centres, math.sqrt(variance))

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        self._forget_rows()
        super().learn(source, options, rng)
        if isinstance(source, InMemory) and not options.batch_size:
            rows, weights, _, _ = source.batch
            nearest, distances = self._assign(rows)
            self.labels_, self.inertia_ = self.named(nearest), float((distances * weights).sum())

    def _assign(self, rows: Floats, measured: bool = True) -> tuple[Ints, Floats]:
        """Each row's nearest centre and, if `measured`, its squared distance from it."""
        centres = self.centres

        def assign(chunk: slice) -> tuple[Ints, Floats]:
            nearest, distances, _, _ = seeding.assign(
                part := rows[chunk], np.zeros(len(part) if measured else 0), centres
            )
            if not distances.max(initial=0) < math.inf:
                raise Error(TOO_LARGE)
            return nearest, distances

        if len(chunks := chunks_of(rows, self.chunk_size(True) // 4)) == 1:
            return assign(chunks[0])
        with self.own_threads():
            nearest, distances = map(np.concatenate, zip(*in_threads(assign, chunks), strict=True))
        return nearest, distances

    def nearest(self, data: Floats) -> Ints:
        return self._assign(data, measured=False)[0]

    def read(self, inputs: Inputs) -> Batch:
        if inputs.priors is not None:
            raise Error("KMeans gives each row wholly to one cluster, so takes no priors. Use labels, or a mixture.")
        return super().read(inputs)

    def could_be_weights(self, y: Any) -> bool:
        """Before a regressor in a pipeline, it is passed that one's target."""
        return not self._restarts

    def predict(self, X: Any, priors: Any = None) -> Any:
        """The name of each row's nearest centre."""
        return self.named(self.nearest(self.encode(X))) if priors is None else super().predict(X, priors)

    fit_predict = Mixture.fit_predict

    def transform(self, X: Any) -> Floats:
        """Each row's distance from each centre."""
        return np.sqrt(self.evaluate(lambda rows: seeding.squared_distances(rows, self.centres), self.encode(X)))  # type: ignore[no-any-return]

    @property
    def _n_features_out(self) -> int:
        return len(self.centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from the nearest centres."""
        distances = self._assign(self.encode(X))[1]
        return -float((distances * checks.weights_for("sample_weight", sample_weight, len(distances))).sum())

    @property
    def n_parameters(self) -> int:
        return 0 if self.frozen else self.centres.size + 1

    def arguments(self) -> dict[str, Any]:
        return {"init": self.centres, "std": self.std, "names": self.names}
