"""The slips that turn one number into another."""

from typing import NamedTuple

# The prior chance of each in a cell. That of a slip which a column repeats is then raised.
_SHIFT_RATE, _UNIT_RATE = 2e-5, 2e-6


class Conversion(NamedTuple):
    """The cell holds the true value times `factor`, plus `offset`."""

    words: str
    rate: float
    factor: float
    offset: float = 0.0


SHIFTS = [
    *(
        Conversion(f"{cause}: {10**power:,} times too {size}", _SHIFT_RATE, 10.0 ** (sign * power))
        for power, cause in ((1, "decimal point"), (2, "decimal point"), (3, "another unit"), (6, "another unit"))
        for size, sign in (("large", 1), ("small", -1))
    ),
    Conversion("wrong sign", _SHIFT_RATE, -1.0),
]

UNITS = [
    conversion
    for small, large, factor, offset in (
        ("pounds", "kilograms", 2.20462, 0.0),
        ("grams", "ounces", 28.3495, 0.0),
        ("centimetres", "inches", 2.54, 0.0),
        ("feet", "metres", 3.28084, 0.0),
        ("kilometres", "miles", 1.609344, 0.0),
        ("minutes", "hours", 60.0, 0.0),
        ("months", "years", 12.0, 0.0),
        ("Fahrenheit", "Celsius", 1.8, 32.0),
    )
    for conversion in (
        Conversion(f"another unit, such as {small} for {large}", _UNIT_RATE, factor, offset),
        Conversion(f"another unit, such as {large} for {small}", _UNIT_RATE, 1 / factor, -offset / factor),
    )
]
