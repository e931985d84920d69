"""k-means, as the hard-assignment fit of equally weighted spherical normals with one variance."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.stack import labelled_moments
from bayesloom.engine.models.core.summaries import Points, Summary, Tally
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, chunks_of
from bayesloom.engine.models.distributions.base import TOO_LARGE
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, Normal
from bayesloom.engine.models.mixtures import seeding
from bayesloom.engine.models.mixtures.mixture import Mixture
from bayesloom.engine.models.training.loop import Options, Source
from bayesloom.engine.models.training.sources import InMemory
from bayesloom.engine.running.threads import in_threads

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
        centres, std = checks.numbers("init", init, 2), checks.amount("std", std)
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
        means, stds = (
            (centres, np.full(centres.shape[1], std)) if centres.shape[1] > 1 else (centres[:, 0].tolist(), std)
        )
        for part, mean in zip(self.distributions, means, strict=True):
            part.mean, part.std = part.mean if part.frozen else mean, stds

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
            choose = seeding.plus_plus if self._init == "k-means++" else seeding.in_parallel
            centres = choose(rows, weights, count, rng)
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
        if not math.isfinite(cost := distances.sum()):
            raise Error(TOO_LARGE)
        farthest = distances.argmax()
        summary = sums, masses, cost, Points(rows[farthest, None].copy(), distances[farthest, None].copy(), limit=1)
        weight, std = weights.sum(), self.std
        score = -cost / (2 * std**2) - masses.sum() * (math.log(std) + LOG_ROOT_TAU)
        return Tally(summary, score - weight * math.log(len(centres)), weight, True)

    def update(self, summary: Summary) -> None:
        sums, masses, cost, farthest = summary
        old, is_seen = self.centres, masses > 1e-13 * masses.max()
        centres = np.divide(sums, masses, out=old.copy(), where=is_seen)
        variance = (cost - (masses * (centres - old) ** 2).sum()) / (masses.sum() or 1)
        if not is_seen.all() and len(empty := np.flatnonzero(~is_seen.any(1))) and farthest.weights[0] > 0:
            centres[empty[0]] = np.where(np.isnan(farthest.rows[0]), old[empty[0]], farthest.rows[0])
        spread = np.square(centres - centres[0]).sum() or np.square(centres).sum() or 1
        self._place(centres, math.sqrt(max(variance, 1e-12 * spread / centres.size)))

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        for stale in ("labels_", "inertia_"):
            vars(self).pop(stale, None)
        super().learn(source, options, rng)
        if isinstance(source, InMemory) and not options.batch_size:
            rows, weights, _ = source.batch
            nearest, distances = self._nearest(rows)
            self.labels_, self.inertia_ = self.named(nearest), float((distances * weights).sum())

    def _nearest(self, rows: Floats, measured: bool = True) -> tuple[Ints, Floats]:
        """Each row's nearest centre and, if `measured`, its squared distance from it."""
        centres = self.centres

        def assign(chunk: slice) -> tuple[Ints, Floats]:
            nearest, distances, _, _ = seeding.assign(
                part := rows[chunk], np.zeros(len(part) if measured else 0), centres
            )
            if not distances.max(initial=0) < math.inf:
                raise Error(TOO_LARGE)
            return nearest, distances

        with self.own_threads():
            passes = list(in_threads(assign, chunks_of(rows, self.chunk_size(True) // 4)))
        nearest, distances = passes[0] if len(passes) == 1 else map(np.concatenate, zip(*passes, strict=True))
        return nearest, distances

    def most_probable(self, data: Floats) -> Ints:
        return self._nearest(data, measured=False)[0]

    def predict(self, X: Any) -> Any:
        """The name of each row's nearest centre."""
        return self.named(self.most_probable(self.encode(X)))

    def transform(self, X: Any) -> Floats:
        """Each row's distance from each centre."""
        return np.sqrt(self.evaluate(lambda rows: seeding.squared_distances(rows, self.centres), self.encode(X)))  # type: ignore[no-any-return]

    def fit_transform(self, X: Any, *arguments: Any, **keywords: Any) -> Floats:
        return self.fit(X, *arguments, **keywords).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from the nearest centres."""
        distances = self._nearest(self.encode(X))[1]
        return -float((distances * checks.weights_for("sample_weight", sample_weight, len(distances))).sum())

    @property
    def n_parameters(self) -> int:
        return 0 if self.frozen else self.centres.size + 1

    def arguments(self) -> dict[str, Any]:
        return {"init": self.centres, "std": self.std, "names": self.names}
