"""Densities, draws and predictions from fitted CrossCat models."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.crosscat.coding import Coding
from bayesloom.engine.crosscat.components import Components
from bayesloom.engine.crosscat.marginals import MixtureMarginals
from bayesloom.engine.crosscat.query_kernels import NEVER, Terms, draw_from_segments, weigh_rows
from bayesloom.engine.crosscat.stored import Stored, read_header
from bayesloom.engine.inference.pool import Pool, draw_members, log_mean
from bayesloom.engine.protocol import Ensemble, Event
from bayesloom.engine.threads import in_chunks
from bayesloom.engine.variables.variable import Variable

# Posterior probabilities held at once when each draw has conditions of its own.
_MOST_POSTERIORS = 1 << 22


class CrossCatEnsemble:
    """Equally weighted models that were fitted to the same table."""

    def __init__(self, models: Sequence[Stored], variables: Sequence[Variable]) -> None:
        self._stored = models
        self._variables = variables
        self.weights = np.full(len(models), 1 / len(models))

    @cached_property
    def models(self) -> Sequence["CrossCatModel"]:
        return [CrossCatModel([model], self._variables) for model in self._stored]

    @cached_property
    def components(self) -> Components:
        return Components(self._stored)

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        def score(chunk: Floats) -> Floats:
            return log_mean(self._weigh(chunk, event or {})[0], self.weights)

        return in_chunks(score, rows)

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        labels = self._variables[target].labels
        assert labels is not None
        table = self.components.emission(target).label_probabilities(len(labels))
        return np.asarray(self._posterior(rows, target) @ table.T)

    def predict_numbers(self, rows: Floats, target: int) -> MixtureMarginals:
        return MixtureMarginals(self.components.emission(target), self._posterior(rows, target))

    def _posterior(self, rows: Floats, target: int) -> Floats:
        """The weight of each of the target's components, given each row's other cells.

        Models count equally. They have seen a fitted row's cells already, and weighing them by a
        whole row would in any case leave only one.
        """
        views = self.components.view_of[target]
        mates = (self.components.view_of == views).any(1)
        mates[target] = False
        return self._weigh(np.where(mates, rows, np.nan), {}, views, only=True)[1] / len(views)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        n_variables, event = len(self._variables), event or {}
        targets = range(n_variables) if targets is None else targets
        given = np.full((1, n_variables), np.nan) if given is None else given
        if len(given) <= 1:
            return self._sample(n_rows, rng, given, event, targets)
        size = max(_MOST_POSTERIORS // int(self.components.widths.sum()), 1)
        chunks = (given[start : start + size] for start in range(0, n_rows, size))
        return np.concatenate([self._sample(len(chunk), rng, chunk, event, targets) for chunk in chunks])

    def _sample(
        self, n_rows: int, rng: np.random.Generator, given: Floats, event: Event, targets: Sequence[int]
    ) -> Floats:
        parts = self.components
        totals, posterior, starts = self._weigh(given, event, np.unique(parts.view_of[list(targets)]))
        models = draw_members(totals, self.weights, n_rows, rng)
        for view in np.flatnonzero(starts >= 0):
            segment = posterior[:, starts[view] : starts[view] + parts.widths[view]]
            np.cumsum(segment, axis=1, out=segment)
        row_starts = np.arange(len(given)) * posterior.shape[1]

        # A row's targets in one view share a cluster because they share a uniform.
        uniforms = np.empty((int(np.bincount(parts.owners).max()), n_rows))
        local_views = parts.view_of - parts.first_views
        for local_view in np.unique(local_views[list(targets)]):
            rng.random(out=uniforms[local_view])
        drawn, clusters_by_views = np.empty((len(targets), n_rows)), {}
        for values, target in zip(drawn, targets, strict=True):
            if (key := parts.view_of[target].tobytes()) not in clusters_by_views:
                views, clusters = parts.view_of[target][models], np.empty(n_rows, np.intp)
                shared = uniforms[local_views[target][models], np.arange(n_rows)]
                draw_from_segments(posterior.ravel(), row_starts + starts[views], parts.widths[views], shared, clusters)
                clusters_by_views[key] = clusters + parts.offsets[target][models]
            values[:] = parts.emission(target).sample(clusters_by_views[key], rng, event.get(target))
            np.copyto(values, given[:, target], where=~np.isnan(given[:, target]))
        return drawn.T

    def _weigh(
        self, rows: Floats, event: Event, wanted: Ints | None = None, only: bool = False
    ) -> tuple[Floats, Floats, Ints]:
        """Weigh rows in every view that they or the event touch, and in the views `wanted`; or `only` in those.

        Returns each model's log-density of each row. If views are wanted, it also returns each row's
        posterior over the components of the views weighed, and where each view starts in that.
        """
        parts, n_rows = self.components, len(rows)
        observed = np.flatnonzero(~np.isnan(rows).all(0))
        evidence = [parts.emission(variable).evidence(rows[:, variable]) for variable in observed.tolist()]
        shared = np.zeros(n_rows) + sum(factor.shared for factor in evidence)
        for variable, region in event.items():
            values = rows[:, variable]
            factor = parts.emission(variable).event_evidence(region, n_rows)
            # A cell that has a value simply is or is not in the region.
            is_inside = ((values >= region[:, :1]) & (values <= region[:, 1:])).any(0)
            shared[~np.isnan(values) & ~is_inside] = -np.inf
            evidence.append(factor._replace(codes=factor.codes * np.isnan(values)))
        mentioned = np.concatenate([observed, list(event)]).astype(np.intp)

        term_views = parts.view_of[mentioned].ravel()
        views = np.unique(term_views) if wanted is None else wanted if only else np.union1d(term_views, wanted)
        order = np.argsort(term_views, kind="stable")
        order = order[np.isin(term_views[order], views)] if only else order
        slots = order // len(self._stored)
        table_starts = np.cumsum([0, *(factor.table.size for factor in evidence)])
        bounds = np.concatenate([[0], np.cumsum(parts.widths[views])])
        terms = Terms(
            parts.owners[views],
            parts.starts[views],
            np.append(np.searchsorted(term_views[order], views), len(order)).astype(np.uint32),
            bounds,
            parts.log_weights,
            slots.astype(np.uint32),
            table_starts[slots] + parts.offsets[mentioned].ravel()[order],
            np.array([factor.table.shape[1] for factor in evidence], np.intp)[slots],
            np.concatenate([[], *(factor.table.ravel() for factor in evidence)]),
        )
        codes = np.array([factor.codes for factor in evidence], np.int32).reshape(len(evidence), n_rows)
        points = np.array([factor.points for factor in evidence], np.float64).reshape(len(evidence), n_rows)
        totals, posterior = (
            np.zeros((n_rows, len(self._stored))),
            np.empty((1 if wanted is None else n_rows, bounds[-1])),
        )
        weigh_rows(terms, codes, points, totals, posterior)
        starts = np.full(len(parts.widths), -1)
        starts[views] = bounds[:-1]
        return np.where(totals > NEVER / 2, totals + shared[:, None], -np.inf), posterior, starts


class CrossCatModel(CrossCatEnsemble):
    """A single model, whose partitions can be read."""

    @property
    def view_of(self) -> Ints:
        return self._stored[0].view_of

    @property
    def n_clusters(self) -> Ints:
        return self._stored[0].n_clusters

    @property
    def trace(self) -> Floats:
        return self._stored[0].arrays["trace"]

    def clusters(self, view: int, rowids: Ints) -> Ints:
        return self._stored[0].clusters(view, rowids)

    def sample_clusters(self, view: int, rows: Floats, rng: np.random.Generator) -> Ints:
        cumulative = self._weigh(rows, {}, np.array([view]), only=True)[1].cumsum(1)
        return np.asarray((cumulative <= rng.random((len(rows), 1)) * cumulative[:, -1:]).sum(1))


def load(models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
    """Models that were last fitted to different states of a table keep their own codings, and are pooled."""
    groups: list[list[Stored]] = []
    last_header = b""
    for arrays in models:
        if (header := arrays["header"].tobytes()) != last_header:
            codings, last_header = (
                [Coding.from_json(entry["coding"]) for entry in read_header(arrays)],
                header,
            )
            groups.append([])
        groups[-1].append(Stored(arrays, codings))
    ensembles = [CrossCatEnsemble(group, variables) for group in groups]
    return ensembles[0] if len(groups) == 1 else Pool(ensembles, [len(group) for group in groups])
