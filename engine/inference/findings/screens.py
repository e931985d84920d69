"""Univariate screening: which cells a column doubts by its own values alone, and which slips could have made them.

A doubted value is not yet a suspect. It is only kept from the models, since a few mistakes of one kind would otherwise
teach them to expect each other.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.variable import Variable


class Slip(NamedTuple):
    """One way in which some cells may have come to be wrong."""

    words: str
    # Its prior chance in a cell.
    rate: float
    # What each cell would have held without it; NaN where it cannot have happened, or does not tell.
    meant: Floats
    # The density of the cell as it stands, given the slip, is this times the models' density of what was meant.
    factors: Floats
    # Otherwise the factors are those densities themselves.
    depends_on_row: bool = True


class Screen(Protocol):
    """What one column's values say of its cells."""

    # As it would be described without the doubted values.
    variable: Variable

    def doubts(self, values: Floats) -> Bools:
        """Whether each value looks wrong by itself. False for a blank."""

    def as_modelled(self, values: Floats) -> Floats:
        """The values that the models are asked about in place of these."""

    def true_density(self, values: Floats, modelled: Floats) -> Floats:
        """The density of each value if it is true: the `modelled` one, raised where there was little to learn from."""

    def stray_density(self, values: Floats) -> Floats:
        """A density so broad that any value could come from it."""

    def remoteness(self, values: Floats) -> Floats:
        """Nats for lying far from the column's bulk. The odds of a mistake level off there; oddness must not."""

    def neighbour_density(self, values: Floats, weights: Floats) -> Floats:
        """For each value that lies far from the column's bulk, the density of the others' weights around it."""

    def slips(self, values: Floats) -> Iterator[Slip]:
        """Each way in which these values may be wrong. The kinds and their order do not depend on the values."""
