"""What a column by itself says of its cells: which to doubt, and which slips could have made them.

A doubted value is not yet a suspect. It is only kept from the models, since a few mistakes of one kind would
otherwise teach them to expect each other.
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
    # As it would be described without the doubted values.
    variable: Variable

    def doubts(self, values: Floats) -> Bools:
        """False for a blank."""

    def as_modelled(self, values: Floats) -> Floats:
        """The values that the models are asked about in place of these."""

    def true_density(self, values: Floats, modelled: Floats) -> Floats:
        """The models' density of each value, mended where they had too little to learn from."""

    def stray_density(self, values: Floats) -> Floats:
        """A density so broad that any value could come from it."""

    def remoteness(self, values: Floats) -> Floats:
        """Nats for lying far from the column's bulk. The odds of a mistake level off there; oddness must not."""

    def company(self, values: Floats, weights: Floats) -> Floats:
        """For each value that lies far from the column's bulk, the density of the others' weights around it."""

    def slips(self, values: Floats) -> Iterator[Slip]:
        """The same kinds in the same order, whatever the values."""
