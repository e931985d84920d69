"""Split and merge whole views, keeping whichever arrangement predicts better.

One column at a time cannot leave a view that it has helped to shape, nor found a new one. These
moves can. They are a search and not a Markov kernel, so they run only while annealing, and
for variables that are new to a model or have been edited.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.sampler.priors import STARTING_HYPERS
from bayesloom.engine.crosscat.sampler.state import ALONE, State
from bayesloom.engine.crosscat.sampler.view import Columns, View
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.linking import link_gain

_MOST_HELD_OUT = 3000
_FEWEST_HELD_OUT = 1000
_MOST_RETRIES = 5
# Dependence must prove itself: by this many nats, plus standard errors that are fewer where affinities back it.
_NATS = 3.0
_ERRORS_IF_BACKED = 1.0
_ERRORS_OTHERWISE = 3.0
# The share of the affinities between two sides that counts in advance towards joining them.
_CREDIT = 0.25
# Priors that favour many small clusters.
_FINE_HYPERS = np.array([0.5, 0.025, 4.0, 0.08])
_FINE_CONCENTRATION = 30.0
# For a variable that is introduced to a fitted model.
_MOST_PARTNERS, _SETTLING_SWEEPS = 3, 2
# A view of this many variables is annealed again for a newcomer only if they have this affinity.
_LARGE_VIEW, _CLOSE_NATS = 12, 0.1


class Search:
    """Proposals at one sample size. Each yields how many variables it involved."""

    def __init__(self, state: State, affinity: Affinity) -> None:
        self._state = state
        self._affinity = affinity
        self._rng = state.chain.rng
        self._held_out = state.chain.order[state.n_rows :][:_MOST_HELD_OUT]
        self._scores: dict[View, Floats] = {}
        self._tried: set[frozenset[bytes]] = set()

    def start(self) -> None:
        """Make a view of each group of columns that affinities connect."""
        self._replace([], [self._fit(group) for group in self._connected(np.arange(len(self._affinity.pairs)))])

    def splits(self) -> Iterator[int]:
        """Try one split for each item taken: the largest view first, and each a few times."""
        queue = [(view, 0) for view in self._state.views if len(view.variables) > 1]
        while queue:
            queue.sort(key=lambda item: (item[1], -len(item[0].variables)))
            view, n_failures = queue.pop(0)
            groups = self._connected(view.variables)
            if len(groups) == 1 or n_failures:
                groups = self._cut(view.variables, n_failures)
            parts = self._propose(groups)
            queue += [(part, 0) for part in parts if len(part.variables) > 1]
            if not parts and n_failures < min(len(view.variables) // 3, _MOST_RETRIES):
                queue.append((view, n_failures + 1))
            yield len(view.variables)

    def merges(self) -> Iterator[int]:
        """Try one merge for each item taken, until a round of them changes nothing."""
        before = None
        while before != self._state.views:
            before = self._state.views
            for variables in self._unions():
                self._propose([variables])
                yield len(variables)

    def refits(self) -> Iterator[int]:
        """Try each view again from many small clusters, the largest view first."""
        for view in sorted(self._state.views, key=lambda view: -len(view.variables)):
            if len(view.variables) > 1 and self._wins(finer := self._anneal(view.variables, from_fine=True), [view], 1):
                self._replace([view], [finer])
            yield len(view.variables)

    def introduce(self, variables: Ints) -> None:
        """Take these variables out of their views, and seek partners for them as a fresh fit would."""
        state = self._state
        is_free = np.bincount(state.constraints.unit_of)[state.constraints.unit_of] == 1
        homes, before = state.homes(), list(state.views)
        homes[variables[is_free[variables]]] = ALONE
        state.rehouse(homes, before)
        for view in state.views:
            if view not in before or np.isin(view.variables, variables).any():
                view.settle(_SETTLING_SWEEPS)
        for variable in variables[is_free[variables]]:
            self._replace([], [self._fit(np.array([variable]))])
        for variable in variables:
            for partners in self._partners(variable):
                self._join(variable, partners)
        state.affinities[variables] = self._affinity.links[variables].sum(1)

    def _partners(self, variable: int) -> list[Ints]:
        """Variables that stand for the views with which it has most affinity, and the triples that it is in."""
        view_of, triples = self._state.view_of(), self._affinity.triples
        pulls = np.bincount(view_of, self._affinity.pairs[variable])
        closest = [view for view in np.argsort(-pulls)[:_MOST_PARTNERS] if pulls[view]]
        return [*(np.flatnonzero(view_of == view)[:1] for view in closest), *triples[(triples == variable).any(1)][:2]]

    def _join(self, variable: int, partners: Ints) -> None:
        """Try one view for a variable's and its partners'."""
        state, view_of = self._state, self._state.view_of()
        union = np.flatnonzero(np.isin(view_of, view_of[[variable, *partners]]))
        if len(set(view_of[union])) == 1 or np.isin(state.constraints.rivals(union), union).any():
            return
        old = self._views_of(union)
        largest = max(old, key=lambda view: len(view.variables) * (view.concentration > 0))
        if len(largest.variables) < _LARGE_VIEW or not largest.concentration:
            best = max((self._anneal(union, from_fine) for from_fine in (False, True)), key=self._total_score)
        else:
            best = self._widened(largest, union)
            is_close = self._affinity.pairs[variable, view_of == view_of[partners[0]]].max() > _CLOSE_NATS
            if is_close and not self._wins(best, old, 1.0):
                best = self._anneal(union)
        if self._wins(best, old, 1.0):
            self._replace(old, [best])

    def _widened(self, view: View, variables: Ints) -> View:
        """A view's clusters, adjusted to more variables. For a large view that costs far less than annealing."""
        # Sweeps alone would make it predict better, which is no credit to the newcomers.
        view.settle(_SETTLING_SWEEPS)
        self._scores.pop(view, None)
        wider = view.over(variables, self._state.hypers()[variables])
        wider.draw_hypers()
        wider.settle(_SETTLING_SWEEPS)
        return wider

    def _total_score(self, view: View) -> float:
        return float(self._score(view).sum())

    def _views_of(self, variables: Ints) -> list[View]:
        """Those that are on their own count as one."""
        homes = self._state.homes()[variables]
        views = [self._state.views[home] for home in np.unique(homes[homes != ALONE])]
        return [*views, self._state.loners(variables[homes == ALONE])] if ALONE in homes else views

    def _connected(self, variables: Ints) -> list[Ints]:
        n_groups, group_of = connected_components(self._affinity.links[np.ix_(variables, variables)], directed=False)
        return [variables[group_of == group] for group in range(n_groups)]

    def _cut(self, variables: Ints, n_failures: int) -> list[Ints]:
        """A normalised cut of the affinities, shaken harder after each failure so as to find another."""
        shake = self._rng.lognormal(0, 0.6 + 0.5 * n_failures, (len(variables), len(variables)))
        weights = self._affinity.links[np.ix_(variables, variables)]
        weights = (weights + 0.1 * weights.mean() + 1e-12) * (shake + shake.T)
        degrees = weights.sum(1)
        order = np.argsort(np.linalg.eigh(weights / np.sqrt(np.outer(degrees, degrees)))[1][:, -2] / np.sqrt(degrees))
        volumes = np.cumsum(degrees[order])[:-1]
        crossing = volumes - weights[np.ix_(order, order)].cumsum(0).cumsum(1).diagonal()[:-1]
        at = 1 + int(np.argmin(crossing * (1 / volumes + 1 / (degrees.sum() - volumes))))
        return [np.sort(side) for side in np.split(variables[order], [at])]

    def _unions(self) -> Iterator[Ints]:
        """The variables of each view and its closest partner, and of the views that a triple spans."""
        state, view_of = self._state, self._state.view_of()
        members = np.eye(view_of.max() + 1)[view_of]
        between = members.T @ self._affinity.pairs @ members
        np.fill_diagonal(between, 0)
        between *= self._rng.lognormal(0, 0.3, between.shape) / np.sqrt(members.sum(0))
        anchors = members.argmax(0)
        pairs = [anchors[[view, between[view].argmax()]] for view in np.argsort(-between.max(1)) if between[view].any()]
        for seeds in (*self._affinity.triples[:2], *pairs, *self._affinity.triples[2:]):
            view_of = state.view_of()
            union = np.flatnonzero(np.isin(view_of, view_of[seeds]))
            if len(set(view_of[seeds])) > 1 and frozenset([union.tobytes()]) not in self._tried:
                yield union

    def _propose(self, groups: list[Ints]) -> list[View]:
        """Replace these variables' views with one for each group, if that is better. Returns the new views."""
        key = frozenset(group.tobytes() for group in groups)
        if key in self._tried:
            return []
        self._tried.add(key)
        old = self._views_of(np.concatenate(groups))
        new = [self._fit(group) for group in groups]
        # The gap between the two demands keeps a close call from flipping back and forth.
        is_better = self._wins(new[0], old, 1.0) if len(new) == 1 else not self._wins(old[0], new, 0.7)
        if not is_better:
            return []
        self._tried.add(frozenset(view.variables.tobytes() for view in old))
        self._replace(old, new)
        return new

    def _replace(self, old: list[View], new: list[View]) -> None:
        self._state.views = [view for view in (*self._state.views, *new) if view.concentration and view not in old]

    def _fit(self, variables: Ints) -> View:
        """A new view of these variables. One column gets clusters only if it is a number that needs them."""
        state = self._state
        if len(variables) > 1:
            return self._trim(variables) or self._anneal(variables)
        alone = state.loners(variables)
        if state.chain.cells.point_slot[variables[0]] < 0:
            return alone
        return view if self._wins(view := self._anneal(variables), [alone], 0.5) else alone

    def _trim(self, variables: Ints) -> View | None:
        """If these are a view's variables less some that are related to none of them, its clusters will do."""
        homes = self._state.homes()
        if (home := homes[variables[0]]) == ALONE or (homes[variables] != home).any():
            return None
        view = self._state.views[int(home)]
        dropped = np.setdiff1d(view.variables, variables)
        if self._affinity.links[np.ix_(dropped, view.variables)].any():
            return None
        trimmed = view.over(variables, view.hypers[np.isin(view.variables, variables)])
        trimmed.settle(1)
        return trimmed

    def _anneal(self, variables: Ints, from_fine: bool = False) -> View:
        """Grow a new view. Hyperparameters learnt from few rows favour few clusters, and then keep them few.

        So a fit `from_fine` holds them at values that favour many, until all the rows are in.
        """
        chain, n_rows = self._state.chain, self._state.n_rows
        hypers, concentration = (_FINE_HYPERS, _FINE_CONCENTRATION) if from_fine else (STARTING_HYPERS, 2.0)
        columns, nothing = Columns(chain.cells, variables), np.empty(0, np.int32)
        view = View(chain, columns, np.tile(hypers, (len(variables), 1)), nothing, concentration)
        for size in np.geomspace(min(24, n_rows), n_rows, 4 + int(np.log(n_rows))).round():
            view.grow(int(size))
            # Small samples are cheap to sweep, and are where clusters are founded.
            for _ in range(int(np.clip(2000 // size, 1, 4))):
                view.sweep()
            if not from_fine:
                view.settle(0)
        for _ in range(4 if from_fine else 1):
            view.settle(2)
        return view

    def _wins(self, together: View, apart: list[View], demand: float) -> bool:
        """Whether one view predicts clearly better than several of the same variables."""
        gains = self._score(together) - np.sum([self._score(view) for view in apart], axis=0)
        crossing = self._within(together) - sum(map(self._within, apart))
        errors = _ERRORS_IF_BACKED if crossing > 1e-9 else _ERRORS_OTHERWISE
        # Small samples favour small views. So the one view is credited with some of the information
        # between the parts, in proportion to the rows still to come, which will let it use that.
        credit = _CREDIT * crossing * (1 - together.n_rows / together.chain.cells.n_rows)
        return bool(gains.sum() + len(gains) * credit > demand * (_NATS + errors * gains.std() * np.sqrt(len(gains))))

    def _score(self, view: View) -> Floats:
        """Log-densities of rows that annealing has yet to add, or where few are left, of fitted rows left out."""
        if view not in self._scores:
            if len(self._held_out) >= _FEWEST_HELD_OUT:
                scores = view.score(self._held_out)
            else:
                scores = view.score_left_out(min(view.n_rows, _MOST_HELD_OUT))
            self._scores[view] = scores + (link_gain(view) if view.concentration else 0)
        return self._scores[view]

    def _within(self, view: View) -> float:
        return float(self._affinity.links[np.ix_(view.variables, view.variables)].sum() / 2) * (view.concentration > 0)
