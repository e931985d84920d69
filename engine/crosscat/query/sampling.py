"""Drawing rows from an ensemble: a model, then a cluster in each view, then values."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.components import Components
from bayesloom.engine.crosscat.query.kernels import draw_from_segments
from bayesloom.engine.crosscat.query.weighing import RowPosteriors, weigh
from bayesloom.engine.pool import draw_members
from bayesloom.engine.protocol import Event


def sample_rows(
    parts: Components, n_rows: int, rng: np.random.Generator, given: Floats, event: Event, targets: Sequence[int]
) -> Floats:
    """Draw the targets of `n_rows` rows, given some cells and an event. `given` is one row for all, or one for each."""
    weighed = weigh(parts, given, event, np.unique(parts.view_of[list(targets)]))
    models = draw_members(weighed.totals, np.ones(len(parts.models)), n_rows, rng)
    clusters = _draw_clusters(parts, weighed, models, targets, rng)
    drawn = np.empty((len(targets), n_rows))
    for values, target in zip(drawn, targets, strict=True):
        values[:] = parts.emission(target).sample(
            clusters[target] + parts.offsets[target][models], rng, event.get(target)
        )

    # Draws from a model that puts a target in a covariance block with anything else mentioned are made again, jointly.
    for view, block in parts.blocks_among(np.array([*targets, *weighed.points, *event], np.intp)):
        places = [place for place, target in enumerate(targets) if target in block.variables]
        if places and len(draws := np.flatnonzero(models == parts.owners[view])):
            sources = draws % len(given)
            points = {
                variable: column[sources] for variable, column in weighed.points.items() if variable in block.variables
            }
            joint = block.sample(clusters[targets[places[0]]][draws], given[sources], points, event, rng)
            for place in places:
                drawn[place, draws] = joint[targets[place]]

    for values, target in zip(drawn, targets, strict=True):
        if target in weighed.points:
            np.copyto(values, given[:, target], where=~np.isnan(given[:, target]))
    return drawn.T


def _draw_clusters(
    parts: Components, weighed: RowPosteriors, models: Ints, targets: Sequence[int], rng: np.random.Generator
) -> dict[int, Ints]:
    """For each target, the cluster of its view in each draw's model."""
    posterior, starts, n_rows = weighed.posterior, weighed.starts, len(models)
    for view in np.flatnonzero(starts >= 0):
        segment = posterior[:, starts[view] : starts[view] + parts.widths[view]]
        np.cumsum(segment, axis=1, out=segment)
    row_starts = np.arange(len(posterior)) * posterior.shape[1]

    # A row's targets in one view share a cluster because they share a uniform.
    local_views = parts.view_of - parts.first_views
    uniforms = np.empty((local_views.max() + 1, n_rows))
    for local_view in np.unique(local_views[list(targets)]):
        rng.random(out=uniforms[local_view])
    by_views: dict[bytes, Ints] = {}
    for target in targets:
        if (key := parts.view_of[target].tobytes()) not in by_views:
            views, by_views[key] = parts.view_of[target][models], np.empty(n_rows, np.intp)
            shared = uniforms[local_views[target][models], np.arange(n_rows)]
            draw_from_segments(
                posterior.ravel(), row_starts + starts[views], parts.widths[views], shared, by_views[key]
            )
    return {target: by_views[parts.view_of[target].tobytes()] for target in targets}
