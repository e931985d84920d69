"""Dates and times in the spellings that spreadsheets and people use."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.store.files.centuries import full_years, plausible_starts

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)? *(?P<half>[ap]m)?"
    r" *(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CERTAIN = [
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    rf"(?P<y>\d{{4}})[-/ ](?P<m>{_MONTH})[-/ ]{_DAY}",
    rf"{_DAY}[-/ ]?(?P<m>{_MONTH})\.?,?[-/ ]?{_YEAR}",
    rf"(?P<m>{_MONTH})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
]
# With points between its parts and a short year, only 01.02.03 is a date: 1.2.10 is a version.
_EITHER = [
    r"(?P<{}>\d\d?)[-/](?P<{}>\d\d?)[-/](?P<y>\d{{4}}|\d\d)",
    r"(?P<{}>\d\d?)\. ?(?P<{}>\d\d?)\. ?(?P<y>\d{{4}})",
    r"(?P<{}>\d\d)\.(?P<{}>\d\d)\.(?P<y>\d\d)",
]
_ORDERS = {
    "": _CERTAIN,
    "DMY": [*_CERTAIN, *(form.format("d", "m") for form in _EITHER)],
    "MDY": [*_CERTAIN, *(form.format("m", "d") for form in _EITHER)],
}
_ANY_FORM = [re.compile(_WEEKDAY + form + _TIME) for form in _ORDERS["DMY"]]
_PARTS = ("y", "m", "d", "H", "M", "S", "f", "half", "zone")


class Dates(NamedTuple):
    # By the order of day and month, or under "" where that makes no odds. Empty if the cells are not all dates.
    values: dict[str, Any]
    note: str = ""
    # If the century is in doubt, each span that the two-digit years may have, in words, and the YEARS_FROM for it.
    spans: dict[str, int] | None = None


def is_date(cell: str) -> bool:
    """Whether the cell has the form of a date."""
    return any(form.match(cell.lower()) for form in _ANY_FORM)


def read_dates(cells: Any, years_from: int | None = None) -> Dates:
    """Every way to read all of the cells as dates. Two-digit years lie in the hundred from `years_from`, if given."""
    present = cells.drop_null()
    if not len(present) or not is_date(present[0].as_py()):
        return Dates({})
    # Arrow reads ISO 8601 by itself, and far faster.
    if (moments := _cast_to_times(cells)) is not None:
        return Dates({"": moments})
    readings, spans = {}, dict[str, int]()
    for order, forms in _ORDERS.items():
        if (parts := _split_into_parts(cells, forms)) is None:
            continue
        parts["y"], spans = _complete_years(parts["y"], years_from)
        if (moments := _cast_to_times(_to_iso_8601(parts))) is not None:
            if _merges_nanoseconds(moments, parts["f"]):
                return Dates({}, "is text, because some of its times differ by less than a microsecond")
            readings[order] = moments
            if not order:
                break
    if not readings:
        return Dates({}, "is text, because not all of it can be read as dates")
    if len(readings) == 2 and readings["DMY"].equals(readings["MDY"]):
        readings = {"": readings["DMY"]}
    if len(spans) > 1:
        return Dates(readings, spans=spans)
    is_guess = spans and years_from is None
    return Dates(readings, f"has two-digit years, which were read as {next(iter(spans))}" if is_guess else "")


def _complete_years(years: Any, years_from: int | None) -> tuple[Any, dict[str, int]]:
    """Years of four digits; and the `Dates.spans` of those that had two, of which the last was used."""
    distinct = pc.unique(years)
    short = distinct.filter(pc.equal(pc.utf8_length(distinct), 2)).sort()
    if not len(short):
        return years, {}
    digits, spans = np.array(short.to_pylist(), np.int64), {}
    for start in [years_from] if years_from else plausible_starts(digits, datetime.date.today().year):
        full = full_years(digits, start)
        spans[f"{full.min()} to {full.max()}" if len(full) > 1 else str(full[0])] = start
    return pc.coalesce(pa.array(full).cast(years.type).take(pc.index_in(years, short)), years), spans


def _merges_nanoseconds(moments: Any, fractions: Any) -> bool:
    """Whether two cells differ only in the digits that a timestamp drops."""
    dropped = pc.utf8_rtrim(pc.utf8_slice_codeunits(fractions, 6), "0")
    exact = _join(moments.cast(pa.string()), dropped.cast(pa.string()))
    return bool(pc.count_distinct(exact).as_py() > pc.count_distinct(moments).as_py())


def _split_into_parts(cells: Any, forms: list[str]) -> dict[str, Any] | None:
    """Each part of each cell, by whichever form fits it; None if some cell fits no form."""
    lowered, parts = pc.ascii_lower(cells), dict.fromkeys(_PARTS, pa.nulls(len(cells), cells.type))
    for form in forms:
        found = pc.extract_regex(lowered, _WEEKDAY + form + _TIME)
        parts = {name: pc.coalesce(known, pc.struct_field(found, name)) for name, known in parts.items()}
        if parts["y"].null_count == cells.null_count:
            return parts
    return None


def _to_iso_8601(parts: dict[str, Any]) -> Any:
    """The cells, from their parts, as text that Arrow can cast to times."""
    parts = {name: part.cast(pa.string()) for name, part in parts.items()}
    named = pc.add(pc.index_in(pc.utf8_slice_codeunits(parts["m"], 0, 3), pa.array(_MONTHS)), 1)
    month = pc.coalesce(named.cast(pa.string()), parts["m"])
    hour = _pad_to_two_digits(parts["H"]).cast(pa.int32())
    hour = pc.if_else(pc.and_(pc.equal(hour, 12), pc.not_equal(parts["half"], "")), 0, hour)
    hour = pc.if_else(pc.and_(pc.equal(parts["half"], "pm"), pc.less(hour, 12)), pc.add(hour, 12), hour)
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(parts["f"], 6, "0"), 0, 6)
    date = _join(parts["y"], "-", _pad_to_two_digits(month), "-", _pad_to_two_digits(parts["d"]))
    time = _join(
        _pad_to_two_digits(hour.cast(pa.string())),
        ":",
        _pad_to_two_digits(parts["M"]),
        ":",
        _pad_to_two_digits(parts["S"]),
        ".",
        fraction,
    )
    return _join(date, "T", time, pc.replace_substring_regex(parts["zone"], "^[a-z]+$", "Z"))


def _pad_to_two_digits(digits: Any) -> Any:
    return pc.utf8_lpad(digits, 2, "0")


def _join(*pieces: Any) -> Any:
    return pc.binary_join_element_wise(*pieces, "")


def _cast_to_times(texts: Any) -> Any:
    """Dates if every time is midnight. None if one is no date, or if only some have a time zone."""
    for zone in (None, "UTC"):
        try:
            moments = texts.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
        are_dates = zone is None and pc.all(pc.equal(pc.floor_temporal(moments, unit="day"), moments)).as_py()
        return moments.cast(pa.date32()) if are_dates else moments
    return None
