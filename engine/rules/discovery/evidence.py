"""The sample of rows that rules are looked for in, and the significance test that each must pass."""

from typing import Any

import numpy as np
from scipy import special

from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.scales import Scale

# The share of a rule's rows that may break it; and of the rows that would, if its members were unrelated.
MOST_EXCEPTIONS, _MOST_OF_EXPECTED = 0.025, 0.1
# The chance that a table of independent columns yields a rule of one kind is below this.
_FALSE_ALARM = 1e-3
_MOST_ROWS, _MOST_CELLS = 200_000, 10_000_000


def rows_searched(n_variables: int) -> int:
    """The most rows that are searched in a table of this width."""
    return min(_MOST_ROWS, _MOST_CELLS // n_variables)


class Sample:
    """A table's rows, or as many as are searched, in a fixed shuffle. So any first few are a sample too."""

    def __init__(self, dataset: Dataset) -> None:
        self.variables = dataset.variables
        chosen = np.random.default_rng(0).permutation(len(dataset.rowids))[: rows_searched(len(self.variables))]
        self.rows = np.empty((len(chosen), len(self.variables)), order="F")
        for position in range(len(self.variables)):
            self.rows[:, position] = dataset.column(position)[chosen]
        self.rows[np.isinf(self.rows)] = np.nan
        scales = (Scale.of(variable, self.rows[:, j]) for j, variable in enumerate(self.variables))
        self.scales = {j: scale for j, scale in enumerate(scales) if scale is not None}

    def slip_rate(self, rule: Rule) -> float:
        """The share of exceptions among the rows that a rule covers."""
        return float(rule.breaks(self.rows).sum() / max(rule.covers(self.rows).sum(), 1))


def evidence_needed(n_candidates: float) -> float:
    """The nats of evidence that one of this many candidate rules needs, by Bonferroni's correction."""
    return float(np.log(max(n_candidates, 1) / _FALSE_ALARM))


def is_convincing(n_broken: Any, n_expected: Any, n_rows: Any, n_candidates: float) -> Any:
    """Whether a rule has so few exceptions, beside the number that chance would give, that it is no accident."""
    n_rows = np.maximum(n_rows, 1)
    seen, chance = n_broken / n_rows, np.clip(n_expected / n_rows, 0, n_rows / (n_rows + 1))
    # Chernoff's bound on the binomial's lower tail.
    evidence = n_rows * (special.rel_entr(seen, chance) + special.rel_entr(1 - seen, 1 - chance))
    is_few = (n_broken <= np.ceil(MOST_EXCEPTIONS * n_rows)) & (n_broken <= _MOST_OF_EXPECTED * n_expected)
    return is_few & (evidence > evidence_needed(n_candidates))
