"""Split and merge whole views, keeping whichever arrangement predicts better.

One column at a time cannot leave a view that it has helped to shape, nor found a new one. These
moves can. They are a search and not a Markov kernel, so they run only while annealing, and
for variables that are new to a model or have been edited.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler.priors import STARTING_HYPERS
from bayesloom.engine.crosscat.sampler.state import ALONE, State
from bayesloom.engine.crosscat.sampler.view import ColumnLayout, View
from bayesloom.engine.crosscat.search.affinity import Affinity
from bayesloom.engine.crosscat.search.covariance_blocks import covariance_gain


class ViewSearch:
    """Proposes other views for a state, at one sample size, and makes the changes that predict better.

    The `try_` methods make one proposal for each item taken, and yield how many variables it involved.
    """

    def __init__(self, state: State, affinity: Affinity) -> None:
        self._state = state
        self._affinity = affinity
        self._rng = state.chain.rng
        self._held_out = state.chain.order[state.n_rows :][: tuning.MOST_SCORED_ROWS]
        self._scores: dict[View, Floats] = {}
        self._tried: set[frozenset[bytes]] = set()

    def create_first_views(self) -> None:
        """Make a view of each group of columns that affinities connect."""
        groups = self._connected_groups(np.arange(len(self._affinity.pairs)))
        self._replace_views([], [self._fit_view(group) for group in groups])

    def try_splits(self) -> Iterator[int]:
        """Try to split each view in two: the largest first, and each a few times."""
        queue = [(view, 0) for view in self._state.views if len(view.variables) > 1]
        while queue:
            queue.sort(key=lambda item: (item[1], -len(item[0].variables)))
            view, n_failures = queue.pop(0)
            groups = self._connected_groups(view.variables)
            if len(groups) == 1 or n_failures:
                groups = self._cut_in_two(view.variables, n_failures)
            parts = self._propose(groups)
            queue += [(part, 0) for part in parts if len(part.variables) > 1]
            if not parts and n_failures < min(len(view.variables) // 3, tuning.MOST_SPLIT_RETRIES):
                queue.append((view, n_failures + 1))
            yield len(view.variables)

    def try_merges(self) -> Iterator[int]:
        """Try to merge related views, until a round of them changes nothing."""
        before = None
        while before != self._state.views:
            before = self._state.views
            for variables in self._list_merges():
                self._propose([variables])
                yield len(variables)

    def try_fine_refits(self) -> Iterator[int]:
        """Try each view again from many small clusters, the largest view first."""
        for view in sorted(self._state.views, key=lambda view: -len(view.variables)):
            if len(view.variables) > 1 and self._predicts_better(
                finer := self._anneal_view(view.variables, is_fine=True), [view]
            ):
                self._replace_views([view], [finer])
            yield len(view.variables)

    def place_variables(self, variables: Ints) -> None:
        """Take these variables out of their views, and seek partners for them as a fresh fit would."""
        state = self._state
        is_free = np.bincount(state.constraints.unit_of)[state.constraints.unit_of] == 1
        homes, before = state.homes(), list(state.views)
        homes[variables[is_free[variables]]] = ALONE
        state.assign_views(homes, before)
        for view in state.views:
            if view not in before or np.isin(view.variables, variables).any():
                view.resample(tuning.SETTLING_SWEEPS)
        for variable in variables[is_free[variables]]:
            self._replace_views([], [self._fit_view(np.array([variable]))])
        for variable in variables:
            for partners in self._list_partners(variable):
                self._try_joining(variable, partners)
        state.affinities[variables] = self._affinity.graph[variables].sum(1)

    def _list_partners(self, variable: int) -> list[Ints]:
        """Variables that stand for the views with which it has most affinity, and the triples that it is in."""
        view_of, triples = self._state.view_of(), self._affinity.triples
        pulls = np.bincount(view_of, self._affinity.pairs[variable])
        closest = [view for view in np.argsort(-pulls)[: tuning.MOST_PARTNER_VIEWS] if pulls[view]]
        own_triples = triples[(triples == variable).any(1)][: tuning.MOST_PARTNER_TRIPLES]
        return [*(np.flatnonzero(view_of == view)[:1] for view in closest), *own_triples]

    def _try_joining(self, variable: int, partners: Ints) -> None:
        """Try to merge a variable's view with those of its partners."""
        state, view_of = self._state, self._state.view_of()
        union = np.flatnonzero(np.isin(view_of, view_of[[variable, *partners]]))
        if len(set(view_of[union])) == 1 or np.isin(state.constraints.rivals(union), union).any():
            return
        old = self._views_of(union)
        largest = max(old, key=lambda view: len(view.variables) * (view.concentration > 0))
        if len(largest.variables) < tuning.LARGE_VIEW or not largest.concentration:
            best = max((self._anneal_view(union, is_fine) for is_fine in (False, True)), key=self._total_score)
        else:
            best = self._widen(largest, union)
            is_close = self._affinity.pairs[variable, view_of == view_of[partners[0]]].max() > tuning.CLOSE_NATS
            if is_close and not self._predicts_better(best, old):
                best = self._anneal_view(union)
        if self._predicts_better(best, old):
            self._replace_views(old, [best])

    def _widen(self, view: View, variables: Ints) -> View:
        """A view's clusters, adjusted to more variables. For a large view that costs far less than annealing."""
        # Sweeps alone would make it predict better, which is no credit to the newcomers.
        view.resample(tuning.SETTLING_SWEEPS)
        self._scores.pop(view, None)
        wider = view.with_variables(variables, self._state.hypers()[variables])
        wider.draw_hypers()
        wider.resample(tuning.SETTLING_SWEEPS)
        return wider

    def _total_score(self, view: View) -> float:
        return float(self._score_rows(view).sum())

    def _views_of(self, variables: Ints) -> list[View]:
        """The views that hold these variables. Those that are on their own count as one view."""
        homes = self._state.homes()[variables]
        views = [self._state.views[home] for home in np.unique(homes[homes != ALONE])]
        return [*views, self._state.view_alone(variables[homes == ALONE])] if ALONE in homes else views

    def _connected_groups(self, variables: Ints) -> list[Ints]:
        """The groups of these variables that affinities connect."""
        n_groups, group_of = connected_components(self._affinity.graph[np.ix_(variables, variables)], directed=False)
        return [variables[group_of == group] for group in range(n_groups)]

    def _cut_in_two(self, variables: Ints, n_failures: int) -> list[Ints]:
        """A normalised cut of the affinities, shaken harder after each failure so as to find another."""
        shake = self._rng.lognormal(
            0, tuning.CUT_NOISE + tuning.RETRY_NOISE * n_failures, (len(variables), len(variables))
        )
        weights = self._affinity.graph[np.ix_(variables, variables)]
        weights = (weights + 0.1 * weights.mean() + 1e-12) * (shake + shake.T)
        degrees = weights.sum(1)
        order = np.argsort(np.linalg.eigh(weights / np.sqrt(np.outer(degrees, degrees)))[1][:, -2] / np.sqrt(degrees))
        volumes = np.cumsum(degrees[order])[:-1]
        crossing = volumes - weights[np.ix_(order, order)].cumsum(0).cumsum(1).diagonal()[:-1]
        at = 1 + int(np.argmin(crossing * (1 / volumes + 1 / (degrees.sum() - volumes))))
        return [np.sort(side) for side in np.split(variables[order], [at])]

    def _list_merges(self) -> Iterator[Ints]:
        """The variables of each view and its closest partner, and of the views that a triple spans."""
        state, view_of = self._state, self._state.view_of()
        members = np.eye(view_of.max() + 1)[view_of]
        between = members.T @ self._affinity.pairs @ members
        np.fill_diagonal(between, 0)
        between *= self._rng.lognormal(0, tuning.MERGE_NOISE, between.shape) / np.sqrt(members.sum(0))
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
        new = [self._fit_view(group) for group in groups]
        is_better = (
            self._predicts_better(new[0], old)
            if len(new) == 1
            else not self._predicts_better(old[0], new, tuning.MARGIN_TO_STAY)
        )
        if not is_better:
            return []
        self._tried.add(frozenset(view.variables.tobytes() for view in old))
        self._replace_views(old, new)
        return new

    def _replace_views(self, old: list[View], new: list[View]) -> None:
        self._state.views = [view for view in (*self._state.views, *new) if view.concentration and view not in old]

    def _fit_view(self, variables: Ints) -> View:
        """A new view of these variables. One column gets clusters only if it is a number that needs them."""
        state = self._state
        if len(variables) > 1:
            return self._anneal_view(variables)
        alone = state.view_alone(variables)
        if state.chain.cells.point_slot[variables[0]] < 0:
            return alone
        return (
            view
            if self._predicts_better(view := self._anneal_view(variables), [alone], tuning.MARGIN_FOR_ONE_COLUMN)
            else alone
        )

    def _anneal_view(self, variables: Ints, is_fine: bool = False) -> View:
        """Grow a new view of these variables up to the state's rows. One that `is_fine` starts with many clusters."""
        chain, n_rows = self._state.chain, self._state.n_rows
        hypers = np.tile(tuning.FINE_HYPERS if is_fine else STARTING_HYPERS, (len(variables), 1))
        concentration = tuning.FINE_CONCENTRATION if is_fine else tuning.PROPOSAL_CONCENTRATION
        view = View(chain, ColumnLayout(chain.cells, variables), hypers, np.empty(0, np.int32), concentration)
        for size in np.geomspace(min(tuning.PROPOSAL_FIRST_ROWS, n_rows), n_rows, 4 + int(np.log(n_rows))).round():
            view.grow(int(size))
            for _ in range(min(max(tuning.PROPOSAL_VISITS // view.n_rows, 1), tuning.PROPOSAL_MOST_SWEEPS)):
                view.sweep()
            if not is_fine:
                view.resample(n_sweeps=0)
        for _ in range(tuning.FINE_SETTLING_ROUNDS if is_fine else 1):
            view.resample(tuning.SETTLING_SWEEPS)
        return view

    def _predicts_better(self, together: View, apart: list[View], margin_share: float = 1) -> bool:
        """Whether one view predicts better than several of the same variables, by this share of the usual margin."""
        gains = self._score_rows(together) - np.sum([self._score_rows(view) for view in apart], axis=0)
        crossing = self._affinity_within(together) - sum(map(self._affinity_within, apart))
        n_errors = tuning.ERRORS_IF_BACKED if crossing > 1e-9 else tuning.ERRORS_OTHERWISE
        margin = tuning.MARGIN_NATS + n_errors * gains.std() * np.sqrt(len(gains))
        credit = tuning.AFFINITY_CREDIT * crossing * (1 - together.n_rows / together.chain.cells.n_rows)
        return bool(gains.sum() + len(gains) * credit > margin_share * margin)

    def _score_rows(self, view: View) -> Floats:
        """Log-densities of rows that annealing has yet to add, or where few are left, of fitted rows left out."""
        if view not in self._scores:
            if len(self._held_out) >= tuning.FEWEST_HELD_OUT_ROWS:
                scores = view.score(self._held_out)
            else:
                scores = view.score_left_out(min(view.n_rows, tuning.MOST_SCORED_ROWS))
            self._scores[view] = scores + (covariance_gain(view) if view.concentration else 0)
        return self._scores[view]

    def _affinity_within(self, view: View) -> float:
        """The total affinity among the variables that a view relates."""
        return float(self._affinity.graph[np.ix_(view.variables, view.variables)].sum() / 2) * (view.concentration > 0)
