"""Any family's ensemble, made to keep a table's rules."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.rows import without_variable
from bayesloom.engine.pool import EnsembleWrapper
from bayesloom.engine.protocol import Ensemble, Event, Marginals
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.repair import linked_blanks, repair_rows
from bayesloom.engine.rules.rounding import with_rounding
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.rules.sampling import RuleSampler
from bayesloom.engine.rules.scoring import RuleScorer
from bayesloom.engine.rules.truncation import TruncatedLabels, TruncatedNumbers, truncate
from bayesloom.engine.variables.variable import BLANK, Variable


def with_rules(ensemble: Ensemble, rules: Sequence[Rule], variables: Sequence[Variable]) -> Ensemble:
    """Wrap an ensemble so that its answers keep these rules.

    A rule is left out if it would join variables that the models were ensured to keep independent.
    """
    for model in ensemble.models if rules else ():
        if model.partition is not None and model.partition.keeps_apart:
            groups = model.independent_groups(len(variables))
            rules = [rule for rule in rules if len(set(groups[list(rule.members)])) == 1]
    return RuledEnsemble(ensemble, Rulebook(rules, variables)) if rules else ensemble


class RuledEnsemble(EnsembleWrapper):
    """An ensemble whose draws, densities and predictions keep a rulebook."""

    def __init__(self, ensemble: Ensemble, book: Rulebook) -> None:
        super().__init__(ensemble)
        self._book = book
        self._sampler = RuleSampler(ensemble, book)
        self._scorer = RuleScorer(ensemble, book, self._sampler)

    def _wrap(self, model: Ensemble) -> Ensemble:
        return RuledEnsemble(model, self._book)

    @property
    def gates(self) -> frozenset[int]:
        return self._book.causes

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
        """Draw rows that keep the rules. A cell that does not apply is blank."""
        n_variables = len(self._book.variables)
        given = np.full((1, n_variables), np.nan) if given is None else given
        return self._sampler.sample(n_rows, rng, given, event or {}, range(n_variables) if targets is None else targets)

    def _given_for(self, rows: Floats, target: int) -> Floats:
        """The rows without the target's cell, with all that follows from their others filled in."""
        return self._book.deduced(without_variable(rows, target))

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        if target not in self._book.rules_of:
            return self._wrapped.predict_labels(self._given_for(rows, target), target)
        return TruncatedLabels(self._wrapped, self._book, target, self._given_for(rows, target), {}).chances()

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        if target not in self._book.rules_of:
            return self._wrapped.predict_numbers(self._given_for(rows, target), target)
        given = self._given_for(rows, target)
        return with_rounding(TruncatedNumbers(self._wrapped, self._book, target, given, {}), self._book, target, given)

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        surprisals = self._wrapped.surprisals(rows, targets)
        for column, target in zip(surprisals.T, targets, strict=True):
            if target in self._book.rules_of:
                given = self._given_for(rows, target)
                is_derived, logs = self._scorer.rule_adjustment(target, rows[:, target], given, {})
                column[:] = np.where(is_derived, 0, column) - logs
        return surprisals

    def reconcile(self, rows: Floats, target: int, values: Floats) -> Floats:
        """Adjust a target's predictions so that they keep the rules along with those of each row's other blanks."""
        book = self._book
        if target not in book.rules_of:
            return values
        # An informative blank tells of the other cells, and is also one of those to be filled.
        is_informed = rows == BLANK
        filled = self._given_for(np.where(is_informed, np.nan, rows), target)
        blanks, known = linked_blanks(book, filled, target), np.where(is_informed, BLANK, filled)

        def proposals() -> Iterator[tuple[int, Floats]]:
            for position in book.filling_order[: book.filling_order.index(target)]:
                places = blanks.get(position, np.empty(0, np.intp))
                if len(places := places[np.isnan(filled[places, position]) & np.isnan(filled[places, target])]):
                    proposed = np.full(len(rows), np.nan)
                    proposed[places] = truncate(self._wrapped, book, position, known[places], {}).central()
                    yield position, proposed
            yield target, values

        repair_rows(self._wrapped, book, filled, proposals(), {}, lambda allowed: allowed.central())
        return np.where(np.isfinite(filled[:, target]), filled[:, target], np.nan)
