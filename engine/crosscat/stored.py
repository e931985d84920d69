"""A fitted model as plain arrays."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.search.covariance_blocks import CovarianceBlock, find_covariance_blocks
from bayesloom.engine.crosscat.search.direct_dependence import as_matrix
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.variables.variable import Variable


def pack_header(dataset: Dataset, codings: Sequence[Coding]) -> Arrays:
    """The arrays that all models of one dataset share."""
    header = [
        {"key": variable.key, "kind": kind_of(variable), "coding": coding.to_json()}
        for variable, coding in zip(dataset.variables, codings, strict=True)
    ]
    # Rowids mostly run on by one, so their differences compress to almost nothing.
    steps = np.diff(dataset.rowids, prepend=0)
    return {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "rowid_steps": steps.astype(np.min_scalar_type(steps.max())),
    }


def kind_of(variable: Variable) -> str:
    """How a variable is modelled. A model's statistics of it hold for as long as this stays the same."""
    return variable.stattype + " with blanks" * variable.informative_blanks


def pack(state: State, header: Arrays) -> Arrays:
    """The model's partitions, to fit further, and its clusters' statistics, to answer without the table."""
    view_of, n_views = state.view_of(), len(state.views)
    for view in state.views:
        view.compact()
    n_alone = view_of.max() + 1 - n_views
    n_clusters = np.array([view.n_clusters for view in state.views] + [1] * n_alone)
    clusters = np.empty((n_views, state.n_rows), np.min_scalar_type(n_clusters.max()))
    for by_row, view in zip(clusters, state.views, strict=True):
        by_row[view.rows] = view.clusters

    tallies, moments = {}, {}
    for view in (state.alone, *state.views):
        columns, statistics, n = view.columns, view.statistics, view.n_clusters
        # A cluster of one row answers as a new cluster would. Otherwise an outlier would vouch for
        # itself, a prediction could read the cell that it predicts, and draws would copy unique rows.
        is_shared = statistics.sizes[:n] > 1
        for column, variable in enumerate(view.variables[columns.with_symbols]):
            rows = statistics.tallies[columns.starts[column] : columns.starts[column + 1], :n]
            tallies[variable] = (rows * is_shared).ravel()
        for column, variable in enumerate(view.variables[columns.with_points]):
            moments[variable] = statistics.moments[:n, column] * is_shared[:, None]
    blocks, block_of = (
        [block for view in state.views for block in find_covariance_blocks(view)],
        np.full(len(view_of), -1),
    )
    for number, block in enumerate(blocks):
        block_of[block.variables] = number
    return {
        **header,
        **state.chain.cells.fingerprint.to_arrays(),
        # Stored keys never change: "fits" are marginal likelihoods, and a "link" is a covariance block.
        "fits": state.log_marginals_per_cell(),
        "affinities": state.affinities,
        "link_of": block_of,
        "covariances": np.concatenate([[], *(block.covariances.ravel() for block in blocks)]),
        "view_of": view_of,
        "view_concentration": np.array(state.view_concentration),
        "concentrations": np.array([view.concentration for view in state.views] + [0.0] * n_alone),
        "trace": np.array(state.trace),
        "hypers": state.hypers(),
        "clusters": clusters,
        "n_clusters": n_clusters,
        "sizes": np.concatenate(
            [*(view.statistics.sizes[: view.n_clusters] for view in state.views), np.full(n_alone, state.n_rows)]
        ),
        "tallies": np.concatenate([np.empty(0, np.float32), *(tallies[variable] for variable in sorted(tallies))]),
        "moments": np.concatenate([np.empty((0, 3)), *(moments[variable] for variable in sorted(moments))]),
        "unit_of": state.constraints.unit_of,
        "apart": state.constraints.apart,
    }


def read_header(arrays: Arrays) -> list[dict[str, Any]]:
    return list(json.loads(arrays["header"].tobytes()))


def read_codings(arrays: Arrays) -> list[Coding]:
    return [Coding.from_json(entry["coding"]) for entry in read_header(arrays)]


class Stored:
    """Reads what `pack` wrote, each part when it is first needed."""

    def __init__(self, arrays: Arrays, codings: list[Coding]) -> None:
        self.arrays = arrays
        self.codings = codings
        self.view_of: Ints = arrays["view_of"]
        self.n_clusters: Ints = arrays["n_clusters"]
        self.concentrations: Floats = arrays["concentrations"]

    @cached_property
    def hypers(self) -> Floats:
        return self.arrays["hypers"]

    @property
    def direct_dependence(self) -> Floats:
        """The matrix of direct dependence: 0 for pairs that must stay apart, and for all in a model of format 1."""
        matrix, unit_of = as_matrix(self.arrays.get("direct_dependence"), len(self.view_of)), self.arrays["unit_of"]
        if len(rivals := unit_of[self.arrays["apart"]]):
            is_apart = np.zeros((unit_of.max() + 1,) * 2, bool)
            is_apart[rivals, rivals[:, ::-1]] = True
            matrix[is_apart[np.ix_(unit_of, unit_of)]] = 0
        return matrix

    @cached_property
    def rowids(self) -> Ints:
        return np.cumsum(self.arrays["rowid_steps"], dtype=np.int64)

    @cached_property
    def sizes(self) -> list[Ints]:
        """For each view, the rows in each cluster."""
        return np.split(self.arrays["sizes"], np.cumsum(self.n_clusters)[:-1])

    @cached_property
    def tallies(self) -> list[Floats]:
        """For each variable, (n_symbols, n_clusters) counts; no rows if it has no symbols."""
        widths = self.n_clusters[self.view_of]
        heights = np.array([len(coding.shares) * coding.has_symbols for coding in self.codings])
        parts = np.split(self.arrays["tallies"], np.cumsum(widths * heights)[:-1])
        return [part.reshape(-1, width) for part, width in zip(parts, widths, strict=True)]

    @cached_property
    def moments(self) -> list[Floats]:
        """For each variable, (n_clusters, 3) statistics, sums and sums of squares; no rows if it has no points."""
        lengths = self.n_clusters[self.view_of] * [coding.warp is not None for coding in self.codings]
        return np.split(self.arrays["moments"], np.cumsum(lengths)[:-1])

    @cached_property
    def covariance_blocks(self) -> list[CovarianceBlock]:
        blocks, block_of, rest = [], self.arrays["link_of"], self.arrays["covariances"]
        for number in range(block_of.max() + 1):
            variables = np.flatnonzero(block_of == number)
            covariances, rest = np.split(rest, [self.n_clusters[self.view_of[variables[0]]] * len(variables) ** 2])
            blocks.append(CovarianceBlock(variables, covariances.reshape(-1, len(variables), len(variables))))
        return blocks

    @cached_property
    def _partitions(self) -> Ints:
        return self.arrays["clusters"]

    def clusters(self, view: int, rowids: Ints) -> Ints:
        """Each row's cluster in a view, or -1 for a row that the model was not fitted on."""
        fitted = self.rowids
        has_gaps = fitted[-1] - fitted[0] >= len(fitted)
        positions = np.clip(np.searchsorted(fitted, rowids) if has_gaps else rowids - fitted[0], 0, len(fitted) - 1)
        clusters = self._partitions[view][positions].astype(np.int32) if view < len(self._partitions) else 0
        return np.where(fitted[positions] == rowids, clusters, -1)
