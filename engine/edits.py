"""Changes that ALTER GENERATOR makes to a model's partitions. Variables are given by position, rows by rowid."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bayesloom.engine.arrays import Arrays


class EnsureDependent(NamedTuple):
    """Keep the variables in one view: that of `anchor`, or with no anchor whichever holds most of them."""

    variables: Sequence[int]
    anchor: int | None = None


class EnsureIndependent(NamedTuple):
    """Keep each of the variables in a different view."""

    variables: Sequence[int]


class EnsureSingletonView(NamedTuple):
    """Keep the variables in one view that holds no other."""

    variables: Sequence[int]


class MoveRows(NamedTuple):
    """In the view of `variable`, put rows in the cluster of row `anchor`, or with no anchor in one new cluster."""

    rowids: Sequence[int]
    variable: int
    anchor: int | None = None


class SetConcentration(NamedTuple):
    """Set the concentration of the rows in the view of `variable`, or with no variable that of the views."""

    value: float
    variable: int | None = None


Edit = EnsureDependent | EnsureIndependent | EnsureSingletonView | MoveRows | SetConcentration


class Editor(Protocol):
    """A `Learner` whose models can be edited."""

    def edit(self, previous: Arrays, edits: Sequence[Edit], rng: np.random.Generator) -> Arrays:
        """Apply the edits in order to a fitted model."""
