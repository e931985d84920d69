"""Any family's ensemble, made to keep a table's rules."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.protocol import Density, Ensemble, Event, Marginals, Partition
from bayesloom.engine.rules.book import Rulebook
from bayesloom.engine.rules.drawing import Drawer
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.mending import linked_blanks, mend
from bayesloom.engine.rules.restricted import RestrictedLabels, RestrictedNumbers, restricted
from bayesloom.engine.rules.scoring import Scorer
from bayesloom.engine.variables.variable import BLANK, Variable


def keeping(ensemble: Ensemble, rules: Sequence[Rule], variables: Sequence[Variable]) -> Ensemble:
    """What was ensured of the models comes first: a rule is left out if it would join what they must keep apart."""
    for model in ensemble.models if rules else ():
        if model.partition is not None and model.partition.keeps_apart:
            groups = model.independent_groups(len(variables))
            rules = [rule for rule in rules if len(set(groups[list(rule.members)])) == 1]
    return RuledEnsemble(ensemble, Rulebook(rules, variables)) if rules else ensemble


class RuledEnsemble(Ensemble):
    def __init__(self, ensemble: Ensemble, book: Rulebook) -> None:
        self._ensemble, self._book = ensemble, book
        self._drawer = Drawer(ensemble, book)
        self._scorer = Scorer(ensemble, book, self._drawer)

    @cached_property
    def models(self) -> Sequence[Density]:
        return [RuledEnsemble(cast(Ensemble, model), self._book) for model in self._ensemble.models]

    @property
    def weights(self) -> Floats:
        return self._ensemble.weights

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        """Information is measured without the rules, since that between the members of an equation is infinite."""
        return self._ensemble.distinct

    @property
    def partition(self) -> Partition | None:
        return self._ensemble.partition

    @property
    def gates(self) -> frozenset[int]:
        return frozenset(gap.members[1] for gaps in self._book.gaps.values() for gap in gaps)

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return self.log_conditional(rows, event or {}, np.full((1, rows.shape[1]), np.nan), {})

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        return self._scorer.log_conditional(rows, event, given, condition)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        """A cell that does not apply is blank."""
        n_variables = len(self._book.variables)
        given = np.full((1, n_variables), np.nan) if given is None else given
        return self._drawer.sample(n_rows, rng, given, event or {}, range(n_variables) if targets is None else targets)

    def _rest_of(self, rows: Floats, target: int) -> Floats:
        """The rows' other cells, with what follows from them."""
        return self._book.deduced(np.where(np.arange(rows.shape[1]) == target, np.nan, rows))

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        if target not in self._book.rules_of:
            return self._ensemble.predict_labels(self._rest_of(rows, target), target)
        return RestrictedLabels(self._ensemble, self._book, target, self._rest_of(rows, target), {}).chances()

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        if target not in self._book.rules_of:
            return self._ensemble.predict_numbers(self._rest_of(rows, target), target)
        return RestrictedNumbers(self._ensemble, self._book, target, self._rest_of(rows, target), {})

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        surprisals = self._ensemble.surprisals(rows, targets)
        for column, target in zip(surprisals.T, targets, strict=True):
            if target in self._book.rules_of:
                is_derived, logs = self._scorer.adjust(target, rows[:, target], self._rest_of(rows, target), {})
                column[:] = np.where(is_derived, 0, column) - logs
        return surprisals

    def reconcile(self, rows: Floats, target: int, values: Floats) -> Floats:
        book = self._book
        if target not in book.rules_of:
            return values
        # An informative blank tells of the other cells, and is also one of those to be filled.
        is_informed = rows == BLANK
        filled = self._rest_of(np.where(is_informed, np.nan, rows), target)
        blanks, known = linked_blanks(book, filled, target), np.where(is_informed, BLANK, filled)

        def proposals() -> Iterator[tuple[int, Floats]]:
            for position in book.filling_order[: book.filling_order.index(target)]:
                places = blanks.get(position, np.empty(0, np.intp))
                if len(places := places[np.isnan(filled[places, position]) & np.isnan(filled[places, target])]):
                    proposed = np.full(len(rows), np.nan)
                    proposed[places] = restricted(self._ensemble, book, position, known[places], {}).central()
                    yield position, proposed
            yield target, values

        mend(self._ensemble, book, filled, proposals(), {}, lambda allowed: allowed.central())
        return np.where(np.isfinite(filled[:, target]), filled[:, target], np.nan)
