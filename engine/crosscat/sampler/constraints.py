"""What a user has said must, and must not, share a view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Ints


@dataclass(frozen=True, eq=False)
class ViewConstraints:
    # Variables with the same number move together.
    unit_of: Ints
    # (n_pairs, 2): variables that never share a view.
    apart: Ints

    @classmethod
    def none(cls, n_variables: int) -> Self:
        return cls(np.arange(n_variables), np.empty((0, 2), np.intp))

    def release(self, variables: Sequence[int]) -> Self:
        """Untie each of these from whatever it was tied to."""
        unit_of = self.unit_of.copy()
        unit_of[list(variables)] = unit_of.max() + 1 + np.arange(len(variables))
        return type(self)(unit_of, self.apart)

    def tie(self, variables: Sequence[int]) -> Self:
        """Tie these together, with all that they are tied to. That overrides any rivalry among them."""
        is_tied = np.isin(self.unit_of, self.unit_of[list(variables)])
        unit_of = np.where(is_tied, self.unit_of[variables[0]], self.unit_of)
        return type(self)(unit_of, self.apart[~is_tied[self.apart].all(1)])

    def separate(self, pairs: Sequence[tuple[int, int]]) -> Self:
        """Keep each pair apart. That overrides any tie between them."""
        new = np.array(pairs, np.intp).reshape(-1, 2)
        tied = new[self.unit_of[new[:, 0]] == self.unit_of[new[:, 1]]]
        return type(self)(
            self.release(np.unique(tied[:, 1]).tolist()).unit_of,
            np.unique([*self.apart, *new], axis=0).reshape(-1, 2).astype(np.intp),
        )

    @cached_property
    def units(self) -> list[Ints]:
        order = np.argsort(self.unit_of, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.unit_of[order])) + 1)

    def rivals(self, variables: Ints) -> Ints:
        """The variables that may not share a view with any of these."""
        return self.apart[:, ::-1][np.isin(self.apart, variables)]
