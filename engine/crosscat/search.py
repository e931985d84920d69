"""Split and merge whole views, keeping whichever arrangement predicts better.

One column at a time cannot leave a view that it has helped to shape, nor found a new one. These
moves can. They are a search and not a Markov kernel, so they run only while annealing.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.affinity import Affinity
from bayesloom.engine.crosscat.state import ALONE, State
from bayesloom.engine.crosscat.view import Columns, View

_MOST_HELD_OUT = 3000


class Search:
    def __init__(self, state: State, affinity: Affinity) -> None:
        self.state = state
        self.affinity = affinity
        self.rng = state.chain.rng

    def start(self) -> None:
        """Begin with a view for each group of linked columns."""
        state, triples = self.state, self.affinity.triples
        links = (self.affinity.pairs > 0) | (state.constraints.unit_of[:, None] == state.constraints.unit_of)
        links[triples, np.roll(triples, 1, axis=1)] = True
        n_groups, group_of = connected_components(links, directed=False)
        for group in range(n_groups):
            variables = np.flatnonzero(group_of == group)
            allowed = state.constraints.allow(variables)
            groups = [variables] if allowed else [unit for unit in state.constraints.units if unit[0] in variables]
            state.views += [self.fit(variables) for variables in groups if len(variables) > 1]

    def fit(self, variables: Ints) -> View:
        """A new view of these variables, annealed up to the state's rows."""
        state = self.state
        view = View(
            state.chain,
            Columns(state.chain.cells, variables),
            state.hypers()[variables],
            np.empty(0, np.int32),
            2.0,
        )
        n_rows = 16
        while view.n_rows < state.n_rows:
            n_rows = min(int(1.6 * n_rows), state.n_rows)
            view.grow(n_rows)
            view.sweep()
            view.draw_hypers()
            view.draw_concentration()
        view.sweep()
        return view

    def score(self, view: View) -> Floats:
        held_out = self.state.chain.order[view.n_rows :][:_MOST_HELD_OUT]
        return (
            view.score(held_out)
            if len(held_out) >= min(view.n_rows // 4, _MOST_HELD_OUT) and len(held_out) > 200
            else view.score_left_out(view.n_rows)
        )

    def propose(self, groups: list[Ints]) -> None:
        state = self.state
        if not all(state.constraints.allow(group) for group in groups):
            return
        variables = np.concatenate(groups)
        homes = state.homes()[variables]
        old = [state.views[home] for home in np.unique(homes[homes != ALONE])]
        loners = [state.loners(variables[homes == ALONE])] if (homes == ALONE).any() else []
        new = [self.fit(group) for group in groups]
        gain = sum(self.score(view).sum() for view in new) - sum(self.score(view).sum() for view in old + loners)
        if gain > 0:
            state.views = [view for view in state.views if view not in old] + new

    def step(self) -> None:
        for view in list(self.state.views):
            if len(view.variables) > 3:
                self.propose(self._cut(view.variables))
        for _ in range(len(self.state.views)):
            members = np.eye(self.state.view_of().max() + 1)[self.state.view_of()]
            between = np.triu(members.T @ self.affinity.pairs @ members, 1)
            if between.any():
                pair = np.unravel_index(np.argmax(between * self.rng.exponential(size=between.shape)), between.shape)
                self.propose([np.flatnonzero(members[:, pair].any(1))])

    def _cut(self, variables: Ints) -> list[Ints]:
        noise = self.rng.lognormal(0, 0.5, (len(variables), len(variables)))
        weights = np.sqrt(self.affinity.pairs[np.ix_(variables, variables)]) * (noise + noise.T) + 1e-6
        scale = weights.sum(1) ** -0.5
        side = np.linalg.eigh(weights * scale * scale[:, None])[1][:, -2] > 0
        return [variables[side], variables[~side]]
