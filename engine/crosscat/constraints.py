"""What a user has said must, and must not, share a view."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Constraints:
    # Variables with the same number move together.
    unit_of: Ints
    # (n_pairs, 2): variables that never share a view.
    apart: Ints

    @classmethod
    def none(cls, n_variables: int) -> Self:
        return cls(np.arange(n_variables), np.empty((0, 2), np.intp))

    def units(self) -> list[Ints]:
        order = np.argsort(self.unit_of, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.unit_of[order])) + 1)

    def rivals(self, variables: Ints) -> Ints:
        """The variables that may not share a view with any of these."""
        return self.apart[:, ::-1][np.isin(self.apart, variables)]

    def allow(self, variables: Ints) -> bool:
        """Whether exactly these variables may make up a view."""
        is_member: Bools = np.zeros(len(self.unit_of), bool)
        is_member[variables] = True
        is_whole = np.isin(self.unit_of, self.unit_of[variables]).sum() == len(variables)
        return bool(is_whole and not is_member[self.apart].all(1).any())
