"""Laying a stored model over a table that may have changed since, so that it can be fitted further."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Ints
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.cells import PackedCells
from bayesloom.engine.crosscat.sampler.constraints import ViewConstraints
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.sampler.view import Chain, ColumnLayout, View
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.proposals import ViewSearch
from bayesloom.engine.crosscat.stored import Stored, kind_of, pack, pack_header, read_header
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.fingerprint import Changes
from bayesloom.engine.protocol import UNFINISHED, Dataset
from bayesloom.engine.variables.variable import Variable


def _is_constrained(arrays: Arrays) -> bool:
    return bool(len(arrays["apart"])) or len(np.unique(arrays["unit_of"])) < len(arrays["unit_of"])


def resume(
    arrays: Arrays,
    chain: Chain,
    variables: Sequence[Variable],
    rowids: Ints,
    affinity: Callable[[], Affinity],
    is_outdated: bool = False,
    may_give_up: bool = False,
) -> State | None:
    """The model on today's table, having done only the work that the edits since call for.

    Edited rows are moved to the clusters that now suit them. A variable that is new, retyped or much changed seeks
    partners anew. If that is most of them, or most rows are new, and it `may_give_up`, the answer is None: a fresh fit
    would do better. A model too old to hold a fingerprint is taken to be edited only if it `is_outdated`.
    """
    may_give_up = may_give_up and not _is_constrained(arrays)
    if may_give_up and np.mean(Stored(arrays, []).clusters(0, rowids) >= 0) < tuning.FEWEST_KNOWN_ROWS:
        return None
    state, before, is_new = _rebuild_state(arrays, chain, variables, rowids)
    unknown = Changes(np.full(len(variables), is_outdated), np.full(len(rowids), is_outdated))
    changes = chain.cells.fingerprint.changes_since(arrays) or unknown
    is_edited = changes.variables | is_new
    if not is_edited.any():
        return state

    is_shifted = _has_new_likelihood(state, arrays, before)
    growth = abs(len(rowids) - len(arrays["rowid_steps"])) / len(rowids)
    if max(changes.rows.mean(), growth) > tuning.FEW_EDITED_ROWS:
        is_shifted |= _has_new_affinities(state, affinity())
    is_unsettled = is_new | (is_edited & is_shifted)
    if may_give_up and np.mean(is_unsettled & ~is_new) > 0.5:
        return None
    for view in (*state.views, state.alone):
        if (is_edited & ~is_unsettled)[view.variables].any() and view.concentration:
            view.sweep(changes.rows[chain.order])
        view.draw_hypers(is_edited)
    if is_unsettled.any():
        ViewSearch(state, affinity()).place_variables(np.flatnonzero(is_unsettled))
    return state


class Draft:
    """A model in the middle of annealing. Noting one is cheap, and leaves the fit's random draws as they were."""

    def __init__(self, state: State, n_rows: int) -> None:
        """Note the partitions of the first `n_rows` rows."""
        self._chain, self._n_rows, self._constraints = state.chain, n_rows, state.constraints
        self._views = [
            (view.columns, view.hypers.copy(), view.clusters[:n_rows].copy(), view.concentration)
            for view in state.views
        ]
        self._alone, self._view_concentration = state.alone.hypers.copy(), state.view_concentration
        self._trace, self._affinities = list(state.trace), state.affinities.copy()

    def as_state(self, chain: Chain) -> State:
        state = State(chain, self._constraints, self._n_rows)
        state.views = [View(chain, *parts) for parts in self._views]
        state.alone.hypers, state.view_concentration = self._alone, self._view_concentration
        state.trace, state.affinities = list(self._trace), self._affinities
        return state

    def pack(self, header: Arrays) -> Arrays:
        """A model that can answer: the rows that annealing has yet to reach join its clusters, in one pass."""
        # This is what Stop waits for, so it cannot itself be stopped.
        chain = copy.copy(self._chain)
        chain.rng, chain.check = np.random.default_rng(0), lambda: None
        state = self.as_state(chain)
        state.grow(chain.cells.n_rows)
        return {**pack(state, header), UNFINISHED: np.array(self._trace[-1][0])}


def keep_rows(
    models: Sequence[Arrays], dataset: Dataset, codings: Sequence[Coding], rng: np.random.Generator
) -> list[Arrays]:
    """The models with their partitions as they are, but with the statistics of only these of their rows."""
    cells, header = PackedCells.pack(dataset, rng, codings), pack_header(dataset, codings)
    return [
        pack(_rebuild_state(model, Chain(cells, rng), dataset.variables, dataset.rowids)[0], header) for model in models
    ]


def _has_new_likelihood(state: State, arrays: Arrays, before: Ints) -> Bools:
    """For each variable, whether its clusters suit it much better or worse than they did."""
    fits, n_cells = state.log_marginals_per_cell(), np.maximum(state.chain.cells.filled * state.n_rows, 1)
    earlier = arrays["fits"][before] if "fits" in arrays else fits
    return np.asarray(np.abs(fits - earlier) > tuning.LIKELIHOOD_SHIFT + tuning.CHANCE_NATS / n_cells)


def _has_new_affinities(state: State, affinity: Affinity) -> Bools:
    """For each variable, whether it has gained or lost partners. With no record: whether its closest is elsewhere."""
    graph, margin = affinity.graph, tuning.AFFINITY_MARGIN + tuning.CHANCE_NATS / affinity.n_rows
    if np.isnan(state.affinities).any():
        state.affinities, view_of = graph.sum(1), state.view_of()
        return np.asarray((graph.max(1) > margin) & (view_of[graph.argmax(1)] != view_of))
    weaker, stronger = np.sort([state.affinities, graph.sum(1)], axis=0)
    return np.asarray(stronger > tuning.AFFINITY_FACTOR * weaker + margin)


def _rebuild_state(
    arrays: Arrays, chain: Chain, variables: Sequence[Variable], rowids: Ints
) -> tuple[State, Ints, Bools]:
    """The model's state, with clusters for the new rows; each variable's old position, or -1; and which are new.

    A retyped variable counts as new, but is still in its view, and keeps what was ensured of it.
    """
    stored, header = Stored(arrays, []), read_header(arrays)
    position_of = {entry["key"]: position for position, entry in enumerate(header)}
    before = np.array([position_of.get(variable.key, -1) for variable in variables])
    is_same = np.array(
        [old >= 0 and header[old]["kind"] == kind_of(variable) for old, variable in zip(before, variables, strict=True)]
    )

    is_known = stored.clusters(0, rowids)[chain.order] >= 0
    chain.order = np.concatenate([chain.order[is_known], chain.order[~is_known]])
    known = chain.order[: is_known.sum()]
    state = State(chain, _renumber_constraints(arrays, before), len(known))
    state.view_concentration = float(arrays["view_concentration"])
    state.trace = [(iteration, score) for iteration, score in arrays["trace"].tolist()]
    if "affinities" in arrays:
        state.affinities = np.where(before >= 0, arrays["affinities"][before], 0)
    state.alone.hypers[is_same] = stored.hypers[before[is_same]]
    for view in np.flatnonzero(stored.concentrations).tolist():
        if len(members := np.flatnonzero((before >= 0) & (stored.view_of[before] == view))):
            columns, hypers = ColumnLayout(chain.cells, members), state.alone.hypers[members]
            clusters = stored.clusters(view, rowids)[known]
            state.views.append(View(chain, columns, hypers, clusters, stored.concentrations[view]))
    state.grow(chain.cells.n_rows)
    return state, before, ~is_same


def _renumber_constraints(arrays: Arrays, before: Ints) -> ViewConstraints:
    """`before` is the position that each of today's variables had in the model, or -1."""
    n_before = len(arrays["unit_of"])
    now = np.full(n_before, -1)
    now[before[before >= 0]] = np.flatnonzero(before >= 0)
    apart = now[arrays["apart"]]
    unit_of = np.where(before >= 0, arrays["unit_of"][before], n_before + np.arange(len(before)))
    return ViewConstraints(np.unique(unit_of, return_inverse=True)[1], apart[(apart >= 0).all(1)])
