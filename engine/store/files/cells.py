"""The one step that types columns: from a file's text cells to numbers, dates, truth values or labels.

Each column is judged on all of its distinct cells. Where its own cells leave the decimal mark or
the order of day and month open, the file's other columns settle it; failing that, the user must.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.running.threads import in_threads
from bayesloom.engine.store.files.dates import read_dates
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.frames import column_names

_MISSING = ["", "?", "NA", "N/A", "NaN", "NULL", "#N/A"]
# These might be labels, so they are missing only among numbers, dates or truth values.
_ALSO_MISSING = pa.array(["na", "n/a", "nan", "null", "<na>", "nat", "#div/0!", "#value!", "#num!", "#ref!", "#null!"])

_UNIT = "[$€£¥₹%]"
_MEASURES = "mm|cm|m|km|in|ft|mi|m²|mg|g|kg|lb|lbs|oz|ml|l|L|ms|s|min|h|°C|°F|W|kW|kWh|km/h|mph"
_SPACE = "[ \u00a0\u202f\u2009'\u2019]"
_SIGN = "[-+\u2212]?"
_WHOLE = r"^[-+]?(?:0|[1-9]\d*)$"
_PLAIN = r"^[-+]?(?:(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))$"


def _number_pattern(mark: str) -> str:
    """A number as people write it, with this decimal mark. One with a leading zero is a code."""
    gap, mark = f"(?:{'[,]' if mark == '.' else '[.]'}|{_SPACE})", f"[{mark}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    size = rf"(?:(?:0|[1-9]\d*|{grouped})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    priced = rf"(?:{_UNIT}{_SPACE}?)?{_SIGN}{size}(?:{_SPACE}?{_UNIT})?"
    return rf"^(?:{_SIGN}{priced}|\({priced}\)|{size}-|{_SIGN}(?i:inf(?:inity)?))$"


_NUMBERS = {mark: _number_pattern(mark) for mark in ".,"}


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell.strip()) for pattern in _NUMBERS.values())


def is_missing(cell: str) -> bool:
    return cell in _MISSING or cell.lower() in _ALSO_MISSING.to_pylist()


class _Reading(NamedTuple):
    """What a column's distinct cells can be read as."""

    # By convention: "." or "," for numbers, "DMY" or "MDY" for dates, and "" where none is involved.
    values: dict[str, Any]
    # The cells as text, with those that are missing as nulls.
    texts: Any
    note: str = ""


class _Column(NamedTuple):
    # Each cell's place among the distinct ones; None if each is taken as distinct.
    codes: Any
    reading: _Reading
    # For each distinct cell, whether it is empty.
    is_empty: Any

    def spread(self, values: Any) -> Any:
        """From a value for each distinct cell to one for each row."""
        if self.codes is None or not pa.types.is_string(values.type):
            return values if self.codes is None else values.take(self.codes)
        if not values.null_count:
            return pa.DictionaryArray.from_arrays(self.codes, values, safe=False)
        places = pa.array(np.arange(len(values), dtype=np.int32), mask=values.is_null().to_numpy(zero_copy_only=False))
        return pa.DictionaryArray.from_arrays(places.take(self.codes), values.fill_null(""), safe=False)


def type_columns(
    header: Sequence[str], cells: Sequence[Any], delimiter: str, options: FileOptions
) -> tuple[Any, list[str]]:
    """An Arrow table without the empty rows and unnamed empty columns, and what the user should be told."""
    labels = [" ".join(name.split()) if "\n" in name else name.strip() for name in header] or [""] * len(cells)
    known = [(label or f"column_{place}").lower() for place, label in enumerate(labels, 1)]
    for name in options.text:
        if name.lower() not in known:
            raise unknown("column", name, known)
    as_text = {name.lower() for name in options.text}
    # Arrow lets go of the GIL.
    read = in_threads(lambda j: _read_column(cells[j], known[j] in as_text, options), range(len(cells)))
    kept = [(label, column) for label, column in zip(labels, read, strict=True) if label or not column.is_empty.all()]
    names, columns = column_names([label for label, _ in kept]), [column for _, column in kept]
    settled = {next(iter(column.reading.values)) for column in columns if len(column.reading.values) == 1}
    table = pa.table(
        {
            name: column.spread(_choose(name, column.reading, settled, delimiter, options))
            for name, column in zip(names, columns, strict=True)
        }
    )
    if all(column.is_empty.any() for column in columns):
        is_empty = np.logical_and.reduce(
            [column.is_empty[... if column.codes is None else column.codes.to_numpy()] for column in columns]
        )
        table = table.filter(~is_empty)
    notes = [
        f"{name} {column.reading.note}." for name, column in zip(names, columns, strict=True) if column.reading.note
    ]
    return table, notes[:10]


def type_distinct(texts: Any) -> Any:
    """A table of each `text` and its `value`; None unless the texts can be read in just one way."""
    readings = _read(pc.utf8_trim_whitespace(texts)).values
    readings = {".": readings["."]} if _is_plain(texts) else readings
    values = next(iter(readings.values())) if len(readings) == 1 else None
    return None if values is None or values.null_count else pa.table({"text": texts, "value": values})


def _read_column(cells: Any, is_text: bool, options: FileOptions) -> _Column:
    if not is_text and options == FileOptions() and (numbers := _read_plain_numbers(cells)):
        return numbers
    encoded = pc.dictionary_encode(cells).combine_chunks()
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    is_empty = pc.equal(texts, "").to_numpy(zero_copy_only=False)
    missing = _MISSING if options.missing is None else ["", *options.missing]
    labels = pc.if_else(pc.is_in(texts, pa.array(missing)), None, texts)
    # NA is also Namibia, and North America.
    if options.missing is None and _all_match(labels, "^[A-Z]{2}$"):
        labels = pc.if_else(pc.equal(texts, "NA"), texts, labels)
    return _Column(
        encoded.indices, _Reading({}, labels) if is_text else _read(labels, options.missing is None), is_empty
    )


def _read_plain_numbers(cells: Any) -> _Column | None:
    """A short cut for plain numbers that seldom repeat, which gives what the long way would."""
    first = cells[:20].to_pylist() if pa.types.is_string(cells.type) else []
    # Three decimals might be thousands.
    has_point = any(re.fullmatch(r"-?\d+\.(\d\d?|\d{4,})", cell) for cell in first)
    if not has_point and not any(map(str.isdigit, first)):
        return None
    is_empty = pc.equal(cells, "")
    try:
        filled = pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells
        numbers = filled.cast(pa.float64() if has_point else pa.int64())
    except pa.ArrowInvalid:
        return None
    # Arrow also takes codes such as 007 and 0x1F, and nan, for numbers.
    sizes = pc.ascii_ltrim(cells, "+-")
    doubtful = sizes.filter(pc.and_not(pc.starts_with(sizes, "0"), pc.starts_with(sizes, "0.")))
    if pc.any(pc.not_equal(doubtful, "0")).as_py() or pc.any(pc.is_nan(numbers)).as_py():
        return None
    return _Column(None, _Reading({"." if has_point else "": numbers}, cells), is_empty.to_numpy())


def _all_match(texts: Any, pattern: str) -> bool:
    """False if there are no texts. The first few are tried alone, since most columns fail at once."""
    present = texts.drop_null()
    is_promising = all(re.search(pattern, text) for text in present[:8].to_pylist())
    return bool(is_promising and pc.all(pc.match_substring_regex(present, pattern)).as_py())


def _is_plain(texts: Any) -> bool:
    return _all_match(texts, _PLAIN)


def _read(texts: Any, has_other_blanks: bool = True) -> _Reading:
    cells = pc.if_else(pc.is_in(pc.ascii_lower(texts), _ALSO_MISSING), None, texts) if has_other_blanks else texts
    first = cells.drop_null()[:10].to_pylist()
    if not any(re.search(r"(?i)\d|^(true|false|[-+]?inf(inity)?)$", cell) for cell in first):
        return _Reading({}, texts)
    if _all_match(cells, "^(?i:true|false)$"):
        return _Reading({"": pc.equal(pc.ascii_lower(cells), "true")}, texts)
    if _all_match(cells, _WHOLE):
        return _numbers_reading({"": _cast(cells)}, texts)
    if _is_plain(cells):
        # 1.234 is also a way to write a thousand and more.
        marks = ".," if _all_match(cells, _NUMBERS[","]) else "."
        return _numbers_reading({mark: _cast(cells) if mark == "." else _numbers(cells, mark) for mark in marks}, texts)
    if marks := "".join(mark for mark, pattern in _NUMBERS.items() if _all_match(cells, pattern)):
        units = pc.unique(pc.replace_substring_regex(cells, f"[^{_UNIT[1:]}", "")).drop_null().to_pylist()
        if len(units := set(units) - {""}) > 1 or ("%" in units and not _all_match(cells, "%|^0$")):
            return _Reading({}, texts, "is text, because its numbers are in different units")
        reading = _numbers_reading({mark: _numbers(cells, mark) for mark in marks}, texts)
        return reading._replace(note=f"was read as numbers, without its {units.pop()}") if units else reading
    if (reading := _read_respelt(cells, first[0])).values:
        return reading._replace(texts=texts)
    dates, note = read_dates(cells)
    return _Reading(dates, texts, note or _near_miss(cells))


def _read_respelt(cells: Any, first: str) -> _Reading:
    """What the cells are without a unit of measure that they all end in, or with ordinary digits for wide ones."""
    unit = first.rpartition(" ")[2]
    if re.fullmatch(_MEASURES, unit) and pc.all(pc.ends_with(cells, f" {unit}")).as_py():
        reading = _read(pc.utf8_slice_codeunits(cells, 0, -len(unit) - 1), has_other_blanks=False)
        return reading._replace(note=f"was read as numbers, without its {unit}")
    if pc.any(pc.match_substring_regex(cells, "[\uff10-\uff19]")).as_py():
        return _read(pc.utf8_normalize(cells, "NFKC"), has_other_blanks=False)
    return _Reading({}, cells)


def _numbers_reading(values: dict[str, Any], texts: Any) -> _Reading:
    if any(numbers is None for numbers in values.values()):
        return _Reading({}, texts, "is text, because its whole numbers are too long to hold exactly")
    is_unanimous = len(values) == 2 and values["."].equals(values[","])
    return _Reading({"": values["."]} if is_unanimous else values, texts)


def _numbers(cells: Any, mark: str) -> Any:
    signed = pc.replace_substring_regex(pc.replace_substring_regex(cells, "^(.*)-$", r"-\1"), "[(\u2212]", "-")
    bare = pc.replace_substring_regex(signed, f"[^-+0-9A-Za-z{mark}]", "")
    return _cast(pc.replace_substring(bare, ",", "."))


def _cast(cells: Any) -> Any:
    """None for whole numbers past 64 bits, which are identifiers that a float would spoil."""
    is_whole = _all_match(cells, r"^[-+]?\d+$")
    try:
        return pc.utf8_ltrim(cells, "+").cast(pa.int64() if is_whole else pa.float64())
    except pa.ArrowInvalid:
        return None


def _near_miss(cells: Any) -> str:
    """A note if one or two stray cells keep a column of numbers as text."""
    if len(cells := cells.drop_null()) < 4 or pc.mean(pc.match_substring_regex(cells[:10], r"^\W*\d")).as_py() < 0.7:
        return ""
    for pattern in _NUMBERS.values():
        strays = cells.filter(pc.invert(pc.match_substring_regex(cells, pattern)))
        if len(strays) <= min(2, len(cells) / 4) and not is_number(strays[0].as_py().lstrip("0") or "0"):
            return f"is text, because it holds {strays[0].as_py()!r}; .nullify blanks such a value"
    return ""


def _choose(name: str, reading: _Reading, settled: set[str], delimiter: str, options: FileOptions) -> Any:
    """One of a column's readings. `settled` holds the conventions that some column of the file can only be in."""
    values = reading.values
    if not values or "" in values:
        return values.get("", reading.texts)
    are_numbers = bool(values.keys() & set(".,"))
    if asked := options.decimal if are_numbers else options.dates:
        if asked not in values and not are_numbers:
            raise Error(f"Column {name!r} has dates that cannot be {asked}, as DATES says they are.")
        return values.get(asked, reading.texts)
    if values.keys() == {"."} or (
        are_numbers and "," not in settled and delimiter != ";" and (delimiter == "," or _is_plain(reading.texts))
    ):
        return values["."]
    # Where commas part the cells and points are decimal, "1,2" is a list.
    if delimiter == "," and values.keys() == {","} and "." in settled:
        return reading.texts
    if delimiter == "," and values.keys() == {".", ","} and _is_plain(reading.texts):
        settled = set()
    if len(fitting := list(values if len(values) == 1 else values.keys() & settled)) == 1:
        return values[fitting[0]]
    first, second = (column.to_pylist() for column in values.values())
    place = next(place for place in range(len(first)) if first[place] != second[place])
    option = "DECIMAL = '.') or (DECIMAL = ','" if are_numbers else "DATES = 'DMY') or (DATES = 'MDY'"
    raise Error(
        f"Column {name!r} is ambiguous: {reading.texts[place].as_py()!r} may be {first[place]} or {second[place]}, "
        f"and nothing in the file settles it. After the file's name, add ({option})."
    )
