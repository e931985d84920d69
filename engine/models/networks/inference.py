"""Posteriors over label variables, given factors: exact where the tables fit, and by loopy propagation otherwise."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.data.batches import as_floats, bounds_from_lengths
from bayesloom.engine.models.data.checks import ModelWarning
from bayesloom.engine.models.networks import kernels, loopy
from bayesloom.engine.models.networks.kernels import Buckets

Scope = tuple[int, ...]
# The limit of exact inference: the entries of all its tables, each counted once for every factor that feeds it.
MOST_ENTRIES = 1 << 25
APPROXIMATE_WARNING = (
    "Exact inference would not fit in memory for this model, so its answers come from loopy belief propagation "
    "and are approximate."
)


class Factor(NamedTuple):
    """A table over some variables. One that differs by row has a leading axis for the rows, and is flat after it."""

    scope: Scope
    table: Floats


class FactorPosterior(NamedTuple):
    log_masses: Floats
    # One for each scope asked for, shaped (n_rows, n_cells); or (1, n_cells), if summed by weight.
    marginals: list[Floats]


def elimination_order(sizes: Mapping[int, int], scopes: Sequence[Scope]) -> list[Scope] | None:
    """Each variable with its neighbours as it is eliminated, by least weighted fill; None if that is too large."""
    neighbours: dict[int, set[int]] = {variable: set() for variable in sizes}
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(other for other in scope if other != variable)

    def cost(variable: int) -> tuple[float, int]:
        near = neighbours[variable]
        if (size := sizes[variable] * math.prod(sizes[other] for other in near)) > MOST_ENTRIES:
            return math.inf, size
        return sum(sizes[a] * sizes[b] for a, b in combinations(near, 2) if b not in neighbours[a]), size

    costs, cliques, total = {variable: cost(variable) for variable in sizes}, [], 0
    while costs:
        variable = min(costs, key=costs.__getitem__)
        if (total := total + 3 * costs.pop(variable)[1]) > MOST_ENTRIES:
            return None
        near = neighbours.pop(variable)
        cliques.append((variable, *sorted(near)))
        for other in near:
            neighbours[other] = (neighbours[other] | near) - {other, variable}
        costs.update({other: cost(other) for other in near})
    return cliques


class BucketTree(NamedTuple):
    buckets: Buckets
    # For each factor, which input it is, and where it starts in the work array.
    inputs: Ints
    starts: Ints
    work_size: int


@lru_cache(maxsize=64)
def compile_tree(sized: tuple[tuple[int, int], ...], scopes: tuple[Scope, ...]) -> BucketTree | None:
    """Plan bucket elimination for variables of these sizes and factors of these scopes; None if it would not fit."""
    sizes = dict(sized)
    if (cliques := elimination_order(sizes, scopes)) is None:
        return None
    rank = {clique[0]: bucket for bucket, clique in enumerate(cliques)}
    volumes = np.array([math.prod(sizes[variable] for variable in clique) for clique in cliques])
    own_sizes = np.array([sizes[clique[0]] for clique in cliques])
    spans = volumes // own_sizes
    starts = bounds_from_lengths([math.prod(sizes[variable] for variable in scope) for scope in scopes])
    tables = starts[-1] + bounds_from_lengths(volumes + spans)
    messages = tables[:-1] + volumes

    # Factors and messages alike go to the bucket of whichever of their variables is eliminated first.
    every = [*zip(scopes, starts, strict=False), *zip((clique[1:] for clique in cliques), messages, strict=True)]
    owners = np.array([min(map(rank.__getitem__, scope), default=len(cliques)) for scope, _ in every])
    order = np.argsort(owners, kind="stable")[: np.count_nonzero(owners < len(cliques))]
    if volumes[owners[order]].sum() > MOST_ENTRIES:
        return None
    maps = []
    for source in order:
        (scope, start), clique = every[source], cliques[owners[source]]
        shape = [sizes[variable] for variable in scope]
        places = np.arange(start, start + math.prod(shape), dtype=np.uint32).reshape(shape)
        places = places.transpose(np.argsort([clique.index(variable) for variable in scope]))
        spread = places.reshape([sizes[variable] if variable in scope else 1 for variable in clique])
        maps.append(np.broadcast_to(spread, [sizes[variable] for variable in clique]).ravel())
    inputs = np.full(len(every), -1)
    inputs[order] = np.arange(len(order))
    buckets = Buckets(
        np.array([clique[0] for clique in cliques]),
        own_sizes,
        spans,
        messages,
        tables[:-1],
        np.searchsorted(owners[order], np.arange(len(cliques) + 1)),
        bounds_from_lengths([len(places) for places in maps]),
        np.concatenate([np.empty(0, np.uint32), *maps]),
        inputs[len(scopes) :],
        owners[order],
    )
    return BucketTree(buckets, inputs[: len(scopes)], starts, int(tables[-1]))


class FactorQuery:
    """Fixed factors, and factors that vary by row, over variables that are columns of the rows."""

    def __init__(self, sizes: Mapping[int, int], fixed: Sequence[Factor], varying: Sequence[Factor] = ()) -> None:
        self.sizes, self.fixed, self.varying = sizes, fixed, varying

    def _prepare(self, n_rows: int, wanted: Sequence[Scope]) -> tuple[BucketTree, Floats, Floats] | None:
        """Lay out the tree and its arrays. A scope that is asked for becomes a factor of ones, which places it."""
        scopes = (*wanted, *(factor.scope for factor in (*self.fixed, *self.varying)))
        if (tree := compile_tree(tuple(self.sizes.items()), scopes)) is None:
            return None
        work = np.ones(tree.work_size)
        first, last = tree.starts[len(wanted)], tree.starts[len(wanted) + len(self.fixed)]
        work[first:last] = np.concatenate([[], *(factor.table.ravel() for factor in self.fixed)])
        return tree, np.hstack([np.empty((n_rows, 0)), *(factor.table for factor in self.varying)]), work

    @property
    def cost(self) -> float:
        """The products that exact inference takes for each row; infinite if it would not fit."""
        if not self.sizes:
            return 0
        tree = compile_tree(tuple(self.sizes.items()), tuple(factor.scope for factor in (*self.fixed, *self.varying)))
        return math.inf if tree is None else len(tree.buckets.places)

    def posterior(self, rows: Floats, wanted: Sequence[Scope] = (), weights: Floats | None = None) -> FactorPosterior:
        """Compute each row's log mass, and its marginals over some scopes. With weights, those are summed over rows."""
        shares = np.ones(len(rows)) if weights is None else weights
        is_asked = [scope for scope in wanted if scope]
        if not self.sizes:
            found = FactorPosterior(np.zeros(len(rows)), [])
        elif (prepared := self._prepare(len(rows), is_asked)) is None:
            warnings.warn(APPROXIMATE_WARNING, ModelWarning, stacklevel=2)
            found = FactorPosterior(*loopy.propagate(self.sizes, self.fixed, self.varying, rows, is_asked, weights))
        else:
            tree, varying, work = prepared
            bounds = tree.starts[: len(is_asked) + 1]
            log_masses, marginals = np.empty(len(rows)), np.zeros((len(rows) if weights is None else 1, bounds[-1]))
            inputs = tree.inputs[: len(is_asked)]
            kernels.infer(
                tree.buckets, as_floats(rows), varying, as_floats(shares), inputs, work, log_masses, marginals
            )
            found = FactorPosterior(log_masses, [marginals[:, start:end] for start, end in pairwise(bounds.tolist())])
        certain, each = shares[:, None] if weights is None else shares.sum().reshape(1, 1), iter(found.marginals)
        return FactorPosterior(found.log_masses, [next(each) if scope else certain for scope in wanted])

    def complete(self, rows: Floats, rng: np.random.Generator | None) -> Floats:
        """Fill the variables' blanks with a joint draw, or without a generator with their most probable labels."""
        filled = rows.copy()
        if not self.sizes or not len(rows):
            return filled
        if (prepared := self._prepare(len(rows), ())) is None:
            if rng is not None:
                raise Error("Exact inference would not fit in memory for this model, so it cannot draw given evidence.")
            marginals = self.posterior(rows, [(variable,) for variable in self.sizes]).marginals
            filled[:, list(self.sizes)] = np.column_stack([marginal.argmax(1) for marginal in marginals])
            return filled
        tree, varying, work = prepared
        uniforms = np.empty((0, 0)) if rng is None else rng.random((len(rows), len(self.sizes)))
        is_repeated = np.array_equal(rows[1:], rows[:-1], equal_nan=True)
        given = as_floats(rows[:1] if is_repeated else rows)
        kernels.complete(tree.buckets, given, varying, uniforms, work, np.empty(len(self.sizes), np.intp), filled)
        return filled
