"""Densities, draws and predictions from trained networks.

One variable given any others is one pass. Several are taken by the chain rule, in one fixed order after whatever
is given. So a conditional is answered directly, and not as a ratio of joints, which it equals only nearly.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.encoding.events import draw_event, log_expectation
from bayesloom.engine.encoding.predictive import Predictive
from bayesloom.engine.encoding.rows import without_asked_cells
from bayesloom.engine.errors import Impossible
from bayesloom.engine.network.states import Committee, RowStates
from bayesloom.engine.protocol import Density, Event, all_of, has_cells
from bayesloom.engine.running.progress import in_steps, parts_of
from bayesloom.engine.running.threads import in_threads
from bayesloom.engine.variables.variable import Variable

_MOST_ROWS_AT_ONCE, _FLOATS_AT_ONCE = 4096, 1 << 22


class NetworkDensity(Density):
    """A committee of networks, as the `Density` that queries ask."""

    def __init__(self, committee: Committee, variables: Sequence[Variable]) -> None:
        self._committee, self._variables = committee, variables

    @cached_property
    def members(self) -> list["NetworkDensity"]:
        """Each network alone."""
        if len(self._committee.networks) == 1:
            return [self]
        return [NetworkDensity(alone, self._variables) for alone in self._committee.members()]

    def independent_groups(self, n_variables: int) -> Ints:
        return self._committee.groups

    @cached_property
    def _rows_at_once(self) -> int:
        widest = max(len(own.atoms) for own in self._committee.encoder.features)
        return int(np.clip(_FLOATS_AT_ONCE // (widest + 8 * len(self._variables)), 16, _MOST_ROWS_AT_ONCE))

    def _map_batches(self, work: Callable[[slice], Floats], n_rows: int) -> Floats:
        """Do `work` on batches of the rows, in parallel, and join the results."""
        # A few thousand rows are still worth sharing between two threads.
        size = min(self._rows_at_once, max((n_rows + 1) // 2, _MOST_ROWS_AT_ONCE // 8))
        return np.concatenate(list(in_threads(work, parts_of(n_rows, size))))

    def _in_chain_order(self, is_chosen: Bools) -> list[int]:
        """The chosen variables, in the order of the chain rule."""
        order: list[int] = self._committee.order[is_chosen[self._committee.order]].tolist()
        return order

    def _predictive(self, rows: Floats, target: int) -> Predictive:
        return RowStates(self._committee, rows, len(rows)).predict(target)

    def _is_impossible(self, rows: Floats) -> Bools:
        """Whether each row has a cell outside a support that was declared, and not merely inferred."""
        is_impossible = np.zeros(len(rows), bool)
        for variable in np.flatnonzero(has_cells(rows)).tolist():
            if (coding := self._committee.encoder.features[variable].coding).support and not coding.support.inferred:
                is_impossible |= coding.is_outside(rows[:, variable])
        return is_impossible

    def _log_chain(self, rows: Floats, given: Floats) -> Floats:
        """log p(cells | given cells) for each row, by the chain rule. No cell is in both."""
        order = self._in_chain_order(has_cells(rows))

        def score(part: slice) -> Floats:
            own, known = rows[part], given if len(given) == 1 else given[part]
            states, total = RowStates(self._committee, known, len(own)), np.zeros(len(own))
            for variable in order:
                total += states.log_density(variable, values := own[:, variable])
                if variable != order[-1]:
                    states.reveal(variable, np.where(np.isnan(values), known[:, variable], values))
            return total

        return self._map_batches(score, len(rows)) if order else np.zeros(len(rows))

    def _log_joint(self, rows: Floats, event: Event, given: Floats) -> Floats:
        """log p(cells, event | given cells) for each row."""
        total = self._log_chain(rows, given)
        return (
            total + log_expectation(self._predictive, np.where(np.isnan(rows), given, rows), event) if event else total
        )

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return self._log_joint(rows, event or {}, np.full((1, rows.shape[1]), np.nan))

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        rows = np.broadcast_to(rows, (max(len(rows), len(given)), rows.shape[1]))
        given = without_asked_cells(given, rows)
        if not condition:
            return np.where(self._is_impossible(given), np.nan, self._log_joint(rows, event, given))
        narrowed = all_of([condition, {j: region for j, region in event.items() if j in condition}])
        rest, is_asked = {j: region for j, region in event.items() if j not in condition}, has_cells(rows)
        evidence = log_expectation(self._predictive, given, condition)
        if is_asked[list(condition)].any() or not (rest or is_asked.any()):
            joint = self._log_joint(rows, narrowed | rest, given)
        else:
            # The conditions are drawn first, as `sample` draws them, so that the two agree. Both integrals take the
            # same paths, whose errors then cancel.
            starts = np.broadcast_to(given, rows.shape)
            joint = log_expectation(
                self._predictive, starts, narrowed, lambda paths, at: self._log_joint(rows[at], rest, paths)
            )
            if len(condition) > 1:
                evidence = log_expectation(self._predictive, starts, condition, lambda paths, at: np.zeros(len(at)))
        return joint - np.where(self._is_impossible(given) | np.isneginf(evidence), np.nan, evidence)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        n_variables = len(self._variables)
        targets = list(range(n_variables) if targets is None else targets)
        known = np.full((1, n_variables), np.nan) if given is None else given
        if self._is_impossible(known).any():
            raise Impossible
        known = draw_event(self._predictive, known, n_rows, event, rng) if event and n_rows else known
        order, seed = self._in_chain_order(np.isin(np.arange(n_variables), targets)), rng.integers(2**63)

        def draw(part: slice) -> Floats:
            own, size = known if len(known) == 1 else known[part], len(range(n_rows)[part])
            states, drawn = RowStates(self._committee, own, size), {}
            stream = np.random.default_rng([seed, part.start])
            for variable in order:
                values = drawn[variable] = own[:, variable].repeat(size if len(own) == 1 else 1)
                if len(blanks := np.flatnonzero(np.isnan(values))):
                    values[blanks] = states.predict(variable, blanks).draw(stream)
                    if variable != order[-1]:
                        states.reveal(variable, values)
            return np.array([drawn[target] for target in targets]).T

        return self._map_batches(draw, n_rows) if n_rows else np.empty((0, len(targets)))

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        """Each label's probability given each row's other cells. One newer than the networks counts as unseen."""
        labels, own = self._variables[target].labels, self._committee.encoder.features[target]
        assert labels is not None
        codes, predictive = np.arange(len(labels), dtype=np.float64), self._predictive(rows, target)
        if own.is_number:
            return np.column_stack([np.exp(predictive.log_density(np.full(len(rows), code))) for code in codes])
        unseen = np.maximum(1 - predictive.masses.sum(1, dtype=np.float64), 0)
        return np.column_stack([predictive.masses, unseen])[:, own.coding.symbols(codes)]

    def predict_numbers(self, rows: Floats, target: int) -> Predictive:
        return self._predictive(rows, target).given_a_value()

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        if len(self.members) > 1:
            return np.tensordot(
                self._committee.weights, [member.surprisals(rows, targets) for member in self.members], 1
            )

        def score(part: slice) -> Floats:
            states = RowStates(self._committee, own := rows[part], len(own))
            return -np.column_stack([states.log_density(target, own[:, target]) for target in targets])

        return np.where(np.isnan(rows[:, targets]), np.nan, self._map_batches(score, len(rows)))

    def pairwise_information(self, rows: Floats, variables: Sequence[int]) -> Floats:
        nothing = RowStates(self._committee, np.full((1, rows.shape[1]), np.nan), len(rows))
        entropies = np.array([-nothing.log_density(variable, rows[:, variable]).mean() for variable in variables])
        ranks, groups = np.argsort(self._committee.order)[variables], self._committee.groups[variables]

        def with_later(first: int) -> Floats:
            states = RowStates(
                self._committee, np.where(np.arange(rows.shape[1]) == variables[first], rows, np.nan), len(rows)
            )
            information = np.zeros(len(variables))
            for second in np.flatnonzero((ranks > ranks[first]) & (groups == groups[first])).tolist():
                information[second] = (
                    entropies[second] + states.log_density(variables[second], rows[:, variables[second]]).mean()
                )
            return np.maximum(information, 0)

        upper = np.array(list(in_steps(with_later, range(len(variables)))))
        return np.asarray(upper + upper.T + np.diag(entropies))
