"""What may follow CREATE TABLE t FROM 'file', for the cases that a file does not settle by itself."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from bayesloom.engine.errors import Error, unknown


@dataclass(frozen=True)
class FileOptions:
    delimiter: str | None = None
    decimal: str | None = None
    # "DMY" or "MDY".
    dates: str | None = None
    # The header's line, from 1; 0 if there is none.
    header: int | None = None
    encoding: str | None = None
    # A name, or a number from 1.
    sheet: str | int | None = None
    # The cells that count as blank, in place of the usual ones.
    missing: Sequence[str] | None = None
    # Columns to be left as text.
    text: Sequence[str] = ()

    @classmethod
    def read(cls, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        if arguments:
            raise Error("Each option needs its name, as in (DATES = 'DMY', DECIMAL = ',').")
        options = {}
        for key, value in keywords.items():
            if key not in _FORMS:
                raise unknown("option", key.upper(), (field.name.upper() for field in fields(cls)))
            if key in ("missing", "text"):
                value = [str(item) for item in (value if isinstance(value, list) else [value])]
            elif isinstance(value, str):
                value = value.upper() if key == "dates" else value.replace("\\t", "\t")
            is_valid, form = _FORMS[key]
            if not is_valid(value):
                raise Error(f"{key.upper()} must be {form}; it is {value!r}.")
            options[key] = value
        return cls(**options)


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
    "header": (lambda value: isinstance(value, int) and value >= 0, "the header's line number, or 0 if there is none"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1250'"),
    "sheet": (lambda value: isinstance(value, str | int), "a sheet's name or number"),
    "missing": (lambda value: True, "a list"),
    "text": (lambda value: True, "a list"),
}
