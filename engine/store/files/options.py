"""What may follow CREATE TABLE t FROM 'file', for the cases that a file does not settle by itself."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from bayesloom.engine.errors import Error, either, unknown


@dataclass(frozen=True)
class FileOptions:
    delimiter: str | None = None
    decimal: str | None = None
    # "DMY" or "MDY".
    dates: str | None = None
    # The first of the hundred years in which two-digit years lie: for all columns, or in pairs of a column and a year.
    years_from: int | Sequence[tuple[str, int]] = ()
    # The header's lines, from 1; empty if there is none.
    header: Sequence[int] | None = None
    # How many lines at the end are no data.
    footer: int | None = None
    # Whether rows may have more or fewer cells than the header.
    ragged: bool = False
    encoding: str | None = None
    # A name, or a number from 1.
    sheet: str | int | None = None
    # The cells that count as blank, in place of the usual ones.
    missing: Sequence[str] | None = None
    # Columns to be left as text.
    text: Sequence[str] = ()
    # Columns to be typed although they look like codes, or are stored as text.
    convert: Sequence[str] = ()
    # Whether value labels take the place of their codes.
    labels: bool = True
    # Whether an apostrophe before text like =A1 is a guard against spreadsheets, and no part of the text.
    guard_formulas: bool = True

    @classmethod
    def read(cls, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        if arguments:
            raise Error("Each option needs its name, as in (DATES = 'DMY', DECIMAL = ',').")
        options: dict[str, Any] = {}
        for key, value in keywords.items():
            if key not in _FORMS:
                raise unknown("option", key.upper(), (field.name.upper() for field in fields(cls)))
            if key in ("missing", "text", "convert"):
                value = [str(item) for item in (value if isinstance(value, list) else [value])]
            elif isinstance(value, str):
                value = value.upper() if key == "dates" else value.replace("\\t", "\t")
            is_valid, form = _FORMS[key]
            if not is_valid(value):
                raise Error(f"{key.upper()} must be {form}; it is {value!r}.")
            options[key] = ([value] if value else []) if key == "header" and isinstance(value, int) else value
        return cls(**options)

    def years_from_by_column(self, names: Sequence[str]) -> dict[str, int]:
        """YEARS_FROM for each column that it covers, by the name in small letters. A bare year covers all `names`."""
        if isinstance(self.years_from, int):
            return dict.fromkeys(names, self.years_from)
        return {str(name).lower(): year for name, year in self.years_from}

    def allow_only(self, kind: str, *names: str) -> None:
        """Refuse the other options, which would have no effect on this kind of file."""
        if any(getattr(self, field.name) != field.default for field in fields(self) if field.name not in names):
            but = f" but {either([name.upper() for name in names])}" if names else ""
            raise Error(f"{kind} states its own columns and types, so it takes no options{but}.")


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and value >= 0


def _are_lines(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_count, value)) and 0 not in value and value == sorted(set(value))


def _is_year(value: Any) -> bool:
    return isinstance(value, int) and 1000 <= value <= 9900


def _are_columns_with_years(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and _is_year(pair[1]) for pair in value
    )


def _is_encoding(name: Any) -> bool:
    try:
        return bool(codecs.lookup(name)) and not "".encode(name).decode(name)
    except (LookupError, TypeError, ValueError):
        return False


_FORMS: dict[str, tuple[Any, str]] = {
    "delimiter": (
        lambda value: isinstance(value, str) and len(value.encode()) == 1 and value not in '"\r\n\0',
        "one character, such as ';'",
    ),
    "decimal": (lambda value: value in (".", ","), "'.' or ','"),
    "dates": (lambda value: value in ("DMY", "MDY"), "'DMY' or 'MDY'"),
    "years_from": (
        lambda value: _is_year(value) or _are_columns_with_years(value),
        "a year such as 1900, or a list such as [(born, 1900), (due, 2000)]",
    ),
    "header": (
        lambda value: _is_count(value) or _are_lines(value),
        "the header's line number, a list such as [1, 2], or 0 if there is none",
    ),
    "footer": (_is_count, "the number of lines to leave out at the end"),
    "ragged": (lambda value: isinstance(value, bool), "TRUE or FALSE"),
    "labels": (lambda value: isinstance(value, bool), "TRUE or FALSE"),
    "guard_formulas": (lambda value: isinstance(value, bool), "TRUE or FALSE"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1250'"),
    "sheet": (lambda value: isinstance(value, str | int), "a sheet's name or number"),
    "missing": (lambda value: True, "a list"),
    "text": (lambda value: True, "a list"),
    "convert": (lambda value: True, "a list"),
}
