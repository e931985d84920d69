"""k-means, as the hard-assignment fit of equally weighted spherical normals with one variance."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.stack import labelled_moments
from bayesloom.engine.models.core.summaries import Points, Summary, Tally, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, chunks_of, require_finite
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, Normal
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.mixtures.mixture import Mixture
from bayesloom.engine.models.training.loop import Options, Source
from bayesloom.engine.models.training.sources import InMemory
from bayesloom.engine.threads import in_threads

_STARTS = ("k-means++", "k-means||", "random")


class KMeans(Mixture):
    """`init` is "k-means++", "k-means||", "random", or the starting centres.

    `n_clusters` may be "auto", or several sizes, to choose by BIC. Distances leave out blank cells.
    """

    parameter_names = ()
    default_options: ClassVar = {"tol": 1e-5, "max_iter": 300}
    estimator_type: ClassVar = "clusterer"
    size_name = "n_clusters"
    is_iterative = True
    distributions: list[Any]

    def __init__(
        self, n_clusters: Any = None, init: Any = "k-means++", *, std: float = 1.0, names: Any = None, **options: Any
    ) -> None:
        self.configure(options, n_clusters=n_clusters, init=init, std=std, names=names)
        self.weights = None
        if isinstance(init, str):
            self._init = checks.choice("init", init, _STARTS)
            self.set_components(Normal, n_clusters, names, is_pattern=True)
            return
        centres, std = checks.numbers("init", init, 2), float(checks.positive("std", std, 0))
        if n_clusters not in (None, len(centres)):
            raise Error(f"init has {len(centres)} centres, but n_clusters is {n_clusters!r}.")
        self.set_components([Normal(centre, std) for centre in centres], None, names, is_pattern=False)
        self.set_weights("weights", None)

    @classmethod
    def from_samples(cls, n_clusters: Any, X: Any, weights: Any = None, *, labels: Any = None, **keywords: Any) -> Self:
        model = cls(n_clusters, **keywords)
        model.restarts = False
        return model.fit_to(X, weights, labels, {})

    @property
    def centres(self) -> Floats:
        if self.weights is None:
            self.require_fitted()
        return np.array([part.mean for part in self.distributions]).reshape(len(self.names), -1)

    cluster_centers_ = centres

    @property
    def std(self) -> float:
        """The root mean square distance of a cell from its centre."""
        return float(np.ravel(self.distributions[0].std)[0])

    def _place(self, centres: Floats, std: float) -> None:
        stds = np.full(centres.shape[1], std).squeeze()[()]
        for part, centre in zip(self.distributions, centres, strict=True):
            part.mean, part.std = part.mean if part.frozen else centre.squeeze()[()], stds

    def allocate(self, is_label: Sequence[bool]) -> None:
        super().allocate([False] * len(is_label))

    def start_size(self) -> int:
        return 4 * super().start_size()

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        if self.is_fitted:
            return
        self.make_components()
        (rows, weights, labels), count = batch, len(self.names)
        if len(rows) < count:
            raise Error(f"n_clusters is {count}, but X has only {len(rows)} rows.")
        if self._init == "random":
            centres = seeding.as_centres(rows, rng.choice(len(rows), count, replace=False), weights)
        else:
            centres = (seeding.plus_plus if self._init == "k-means++" else seeding.in_parallel)(
                rows, weights, count, rng
            )
        if labels is not None:
            known = labelled_moments(rows, np.maximum(labels, 0), weights * (labels >= 0), count)
            centres = np.where(known.weight > 0, known.mean, centres)
        self._place(centres, 1.0)
        self.set_weights("weights", None)

    def chunk_size(self, scored: bool) -> int:
        # The kernel keeps to the cache by itself, so chunks need only be enough for the threads.
        return max((1 << 26) // ((self.width or 1) + 10) // max(len(self.names), 16), 1024)

    def tally(self, batch: Batch, scored: bool) -> Tally:
        rows, weights, labels = batch
        centres = self.centres
        nearest, distances, offsets, masses = seeding.assign(rows, weights, centres)
        sums = offsets + centres * masses
        if labels is not None:
            nearest = np.where(labels < 0, nearest, labels)
            distances = np.nansum((rows - centres[nearest]) ** 2, axis=1)
            clusters = labelled_moments(rows, nearest, weights, len(centres))
            sums, masses = clusters.mean * clusters.weight, clusters.weight
        distances *= weights
        if not np.isfinite(cost := distances.sum()):
            require_finite(rows)
        farthest = [distances.argmax()]
        summary = sums, masses, cost, Points(rows[farthest], distances[farthest], limit=1)
        weight = weights.sum()
        score = -cost / (2 * self.std**2) - masses.sum() * (np.log(self.std) + LOG_ROOT_TAU)
        return Tally(summary, score - weight * np.log(len(centres)), weight, True)

    def update(self, summary: Summary) -> None:
        sums, masses, cost, farthest = summary
        old, is_seen = self.centres, masses > 1e-13 * masses.max()
        centres = np.where(is_seen, ratio(sums, masses), old)
        variance = ratio(cost - (masses * (centres - old) ** 2).sum(), masses.sum())
        if len(empty := np.flatnonzero(~is_seen.any(1))) and farthest.weights[0] > 0:
            centres[empty[0]] = np.where(np.isnan(farthest.rows[0]), old[empty[0]], farthest.rows[0])
        floor = 1e-12 * (centres.var(0).mean() or (centres**2).mean() or 1)
        self._place(centres, float(np.sqrt(np.maximum(variance, floor))))

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        super().learn(source, options, rng)
        if isinstance(source, InMemory) and not options.batch_size:
            batch = source.batch
            chunks, centres = chunks_of(batch.data, self.chunk_size(True)), self.centres
            passes = list(
                in_threads(
                    lambda chunk: seeding.assign(batch.data[chunk], batch.weights[chunk], centres),
                    chunks,
                    options.n_jobs,
                )
            )
            self.labels_ = self.named(np.concatenate([each.nearest for each in passes]))
            self.inertia_ = float(
                np.concatenate([each.distances for each in passes]).dot(np.ascontiguousarray(batch.weights))
            )

    def _assign(self, rows: Floats) -> seeding.Assignment:
        return seeding.assign(rows, np.zeros(len(rows)), self.centres)

    def most_probable(self, data: Floats) -> Ints:
        return self._assign(data).nearest

    def transform(self, X: Any) -> Floats:
        """Each row's distance from each centre."""
        return np.sqrt(self.evaluate(lambda rows: seeding.squared_distances(rows, self.centres), self.encode(X)))  # type: ignore[no-any-return]

    def fit_transform(self, X: Any, *arguments: Any, **keywords: Any) -> Floats:
        return self.fit(X, *arguments, **keywords).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from the nearest centres."""
        distances = self.evaluate(lambda rows: self._assign(rows).distances, self.encode(X))
        return -float((distances * (1 if sample_weight is None else sample_weight)).sum())

    @property
    def n_parameters(self) -> int:
        return 0 if self.frozen else self.centres.size + 1

    def arguments(self) -> dict[str, Any]:
        return {"init": self.centres, "std": self.std, "names": self.names}
