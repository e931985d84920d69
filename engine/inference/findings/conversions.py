"""The mistakes that turn one number into another: a misplaced decimal point, a wrong sign, or another unit."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# The prior chance of each in a cell. That of a slip which a column repeats is then raised.
_SHIFT_RATE, _HINTED_UNIT_RATE, _UNIT_RATE = 2e-5, 4e-6, 1e-7


class Conversion(NamedTuple):
    """The cell holds the true value times `factor`, plus `offset`."""

    words: str
    rate: float
    factor: float
    offset: float = 0.0


SCALE_MISTAKES = [
    *(
        Conversion(f"{cause}: {10**power:,} times too {size}", _SHIFT_RATE, 10.0 ** (sign * power))
        for power, cause in ((1, "decimal point"), (2, "decimal point"), (3, "another unit"), (6, "another unit"))
        for size, sign in (("large", 1), ("small", -1))
    ),
    Conversion("wrong sign", _SHIFT_RATE, -1.0),
]

# The smaller unit, the larger, the factor and offset between them, and what a column's name may say of them.
_UNITS = [
    ("pounds", "kilograms", 2.20462, 0.0, "weight|mass|kg|lb"),
    ("grams", "ounces", 28.3495, 0.0, "weight|mass|gram|oz"),
    ("centimetres", "inches", 2.54, 0.0, "height|length|width|depth|cm|inch"),
    ("feet", "metres", 3.28084, 0.0, "height|length|depth|altitude|elevation|feet|met(re|er)"),
    ("kilometres", "miles", 1.609344, 0.0, "dist|speed|km|mile"),
    ("minutes", "hours", 60.0, 0.0, r"(\b|_)time|duration|period|minute|hour|second"),
    ("months", "years", 12.0, 0.0, r"(\b|_)age|tenure|duration|month|salary|income"),
    ("Fahrenheit", "Celsius", 1.8, 32.0, "temp"),
]


def unit_conversions(name: str) -> Iterator[Conversion]:
    """The mix-ups of units that a column of this name may have.

    One with an offset would carry any column's low tail into its bulk, so it needs a hint in the name.
    """
    for small, large, factor, offset, hints in _UNITS:
        is_hinted = re.search(hints, name.lower()) is not None
        if is_hinted or not offset:
            rate = _HINTED_UNIT_RATE if is_hinted else _UNIT_RATE
            yield Conversion(f"another unit, such as {small} for {large}", rate, factor, offset)
            yield Conversion(f"another unit, such as {large} for {small}", rate, 1 / factor, -offset / factor)
