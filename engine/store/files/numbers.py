"""Numbers in the spellings that spreadsheets and people use, and the codes that only look like them."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SYMBOL = "[$€£¥₹%]"
_MEASURES = "mm|cm|m|km|in|ft|mi|m²|mg|g|kg|lb|lbs|oz|ml|l|L|ms|s|min|h|°C|°F|W|kW|kWh|km/h|mph"
_MEASURE = rf"(?:{_SYMBOL}|{_MEASURES}|µg|µm|dL|mol|mmol|mmHg|Pa|kPa|Hz|V|kcal|ppm|USD|EUR|GBP|(?:year|month|day)s?)"
_UNIT = re.compile(rf"(?:a |per )?{_MEASURE}(?:/{_MEASURE})?|\(\D{{2,}}\)|\[\D+\]|\({_MEASURE}\)")
_SPACE = "[ \u00a0\u202f\u2009'\u2019]"
_SIGN = "[-+\u2212]?"
_WIDE_DIGIT = "[\uff10-\uff19]"
_WHOLE = r"^[-+]?(?:0|[1-9]\d*)$"
_PLAIN = r"^[-+]?(?:(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))$"

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
# IP addresses, 555 123 456, and dialling codes.
_CODE = rf"^(?:{_OCTET}(?:\.{_OCTET}){{3}}|\d{{3}}[. ]\d{{3}}[. ]\d{{3}}|\+\d+)$"
# Answers such as 1,3 to a question with under twenty choices.
_CHOICES = r"^1?\d(?:,(?:[1-9]|1\d))?$"


def _number_pattern(mark: str) -> str:
    """A number as people write it, with this decimal mark. One with a leading zero is a code."""
    gap, mark = f"(?:{'[,]' if mark == '.' else '[.]'}|{_SPACE})", f"[{mark}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    size = rf"(?:(?:0|[1-9]\d*|{grouped})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    priced = rf"(?:{_SYMBOL}{_SPACE}?)?{_SIGN}{size}(?:{_SPACE}?{_SYMBOL})?"
    return rf"^(?:{_SIGN}{priced}|\({priced}\)|{size}-|{_SIGN}(?i:inf(?:inity)?))$"


_NUMBERS = {mark: _number_pattern(mark) for mark in ".,"}
_NUMBER = re.compile("|".join(_NUMBERS.values()))


class Numbers(NamedTuple):
    # By decimal mark, or under "" where that makes no odds. Empty if the cells are not all numbers.
    values: dict[str, Any]
    note: str = ""


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def all_match(texts: Any, pattern: str) -> bool:
    """False if there are no texts. The first few are tried alone, since most columns fail at once."""
    present = texts.drop_null()
    is_promising = all(re.search(pattern, text) for text in present[:8].to_pylist())
    return bool(is_promising and pc.all(pc.match_substring_regex(present, pattern)).as_py())


def is_plain(texts: Any) -> bool:
    """Whether they are numbers as programs write them."""
    return all_match(texts, _PLAIN)


def may_be_lists(texts: Any) -> bool:
    """Whether texts that read as numbers with a decimal comma could as well be choices, or codes with points."""
    return all_match(texts, _CHOICES) or all_match(texts, r"^[\d.]+$")


def find_rising_choices(texts: Any) -> str:
    """The first pair, if texts are choices and every pair rises, as ticked boxes do and many decimals would not."""
    if not all_match(texts, _CHOICES):
        return ""
    pairs = [text.split(",") for text in pc.unique(texts).drop_null().to_pylist() if "," in text]
    return ",".join(pairs[0]) if pairs and all(int(first) < int(second) for first, second in pairs) else ""


def parse_valid_numbers(cells: Any, mark: str) -> Any:
    """Those of the cells that are numbers with this decimal mark, as floats."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return _strip_formatting(cells.filter(pc.match_substring_regex(cells, _NUMBERS[mark])), mark).cast(pa.float64())


def read_numbers(cells: Any) -> Numbers:
    """Every way to read all of the cells as numbers."""
    if all_match(cells, _WHOLE):
        return _parse_spellings({"": cells})
    if is_plain(cells):
        # 1.234 is also a way to write a thousand and more.
        return _parse_spellings(
            {".": cells} | ({",": _strip_formatting(cells, ",")} if all_match(cells, _NUMBERS[","]) else {})
        )
    if marks := [mark for mark, pattern in _NUMBERS.items() if all_match(cells, pattern)]:
        symbols = set(pc.unique(pc.replace_substring_regex(cells, f"[^{_SYMBOL[1:]}", "")).to_pylist()) - {"", None}
        if len(symbols) > 1 or ("%" in symbols and not all_match(cells, "%|^0$")):
            return Numbers({}, "is text, because its numbers are in different units")
        return _note_dropped_unit(
            symbols.pop() if symbols else "", _parse_spellings({mark: _strip_formatting(cells, mark) for mark in marks})
        )
    first = "".join(cells.drop_null()[:1].to_pylist())
    unit = first.rpartition(" ")[2]
    if re.fullmatch(_MEASURES, unit) and pc.all(pc.ends_with(cells, f" {unit}")).as_py():
        return _note_dropped_unit(unit, read_numbers(pc.utf8_slice_codeunits(cells, 0, -len(unit) - 1)))
    if is_number(unicodedata.normalize("NFKC", first)) and pc.any(pc.match_substring_regex(cells, _WIDE_DIGIT)).as_py():
        return read_numbers(pc.utf8_normalize(cells, "NFKC"))
    return Numbers({})


def _note_dropped_unit(unit: str, numbers: Numbers) -> Numbers:
    return numbers._replace(note=f"was read as numbers, without its {unit}") if unit and numbers.values else numbers


def _strip_formatting(cells: Any, mark: str) -> Any:
    """As a program would write them."""
    signed = pc.replace_substring_regex(pc.replace_substring_regex(cells, "^(.*)-$", r"-\1"), "[(\u2212]", "-")
    return pc.replace_substring(pc.replace_substring_regex(signed, f"[^-+0-9A-Za-z{mark}]", ""), ",", ".")


def _parse_spellings(spellings: dict[str, Any]) -> Numbers:
    try:
        values = {
            mark: pc.utf8_ltrim(cells, "+").cast(pa.int64() if all_match(cells, r"^[-+]?\d+$") else pa.float64())
            for mark, cells in spellings.items()
        }
    except pa.ArrowInvalid:
        # Past 64 bits they are identifiers, which a float would spoil.
        return Numbers({}, "is text, because its whole numbers are too long to hold exactly")
    is_unanimous = len(values) == 2 and values["."].equals(values[","])
    return Numbers({"": values["."]} if is_unanimous else values)


def reason_to_keep_as_text(cells: Any, numbers: Any) -> str:
    """Why the cells should not become these numbers, if there is a reason. The cells need not be distinct."""
    is_float = pa.types.is_floating(numbers.type)
    if all_match(cells, _CODE):
        return f"{cells.drop_null()[0].as_py()!r} looks like a code"
    # A program that writes exponents gives them a sign, or writes a point somewhere.
    if is_float and all_match(cells, r"^\d+(?:[eE]\d+)?$"):
        return f"{cells.filter(pc.match_substring(cells, 'e', ignore_case=True))[0].as_py()!r} looks like a code"
    return find_lossy_cell(cells, numbers)


def find_lossy_cell(cells: Any, numbers: Any) -> str:
    """A cell that its number does not stand for, if there is one: it is out of range, or equal to another's."""
    values = numbers.drop_null().to_numpy()
    if pa.types.is_floating(numbers.type) and (np.isinf(values).any() or not values.all()):
        extremes = cells.filter(pc.or_(pc.is_inf(numbers), pc.equal(numbers, 0)))
        if len(lost := extremes.filter(pc.match_substring_regex(extremes, "^[^eE]*[1-9]"))):
            return f"{lost[0].as_py()!r} is beyond the range of numbers"
    # Their bits keep -0.0, which rounding leaves, apart from 0.0.
    bits = values.view(np.int64)
    ordered = np.sort(bits)
    if not (ordered[1:] == ordered[:-1]).any():
        return ""
    # Each cell is compared with the last one that has its number.
    kinds, texts = pc.dictionary_encode(bits).indices.to_numpy(), cells.filter(numbers.is_valid())
    last = np.empty(len(kinds), np.int64)
    last[kinds] = np.arange(len(kinds))
    if (place := pc.index(pc.equal(texts, texts.take(last[kinds])), False).as_py()) < 0:
        return ""
    return f"{texts[place].as_py()!r} and {texts[last[kinds[place]]].as_py()!r} would be one number"


def read_plain_numbers(cells: Any) -> Numbers | None:
    """A short cut for plain numbers that seldom repeat, which gives what the long way would. Empty cells are nulls."""
    first = cells[:20].drop_null().to_pylist()
    # Three decimals might be thousands.
    has_point = any(re.fullmatch(r"-?\d+\.(\d\d?|\d{4,})", cell) for cell in first)
    if not has_point and not any(map(str.isdigit, first)):
        return None
    try:
        numbers = cells.cast(pa.float64() if has_point else pa.int64())
    except pa.ArrowInvalid:
        return None
    # Arrow also takes codes such as 007 and 0x1F, and nan, for numbers.
    if (
        any(map(_has_leading_zero, getattr(cells, "chunks", [cells])))
        or pc.any(pc.is_nan(numbers)).as_py()
        or find_lossy_cell(cells, numbers)
    ):
        return None
    return Numbers({"." if has_point else "": numbers})


def _has_leading_zero(texts: Any) -> bool:
    """Looking at each text's first bytes is several times faster than any of Arrow's string functions."""
    _, offsets, characters = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    if bounds[0] == bounds[-1]:
        return False
    data = np.frombuffer(characters, np.uint8)
    # Both signs come before the digits in ASCII, and so does the point.
    starts = bounds[:-1] + (data.take(bounds[:-1], mode="clip") < ord("."))
    is_zero = data.take(starts, mode="clip") == ord("0")
    return bool((is_zero & (starts + 1 < bounds[1:]) & (data.take(starts + 1, mode="clip") != ord("."))).any())


def note_stray_cells(cells: Any) -> str:
    """A note if one or two stray cells keep a column of numbers as text."""
    if len(cells := cells.drop_null()) < 4 or pc.mean(pc.match_substring_regex(cells[:10], r"^\W*\d")).as_py() < 0.7:
        return ""
    for pattern in _NUMBERS.values():
        strays = cells.filter(pc.invert(pc.match_substring_regex(cells, pattern)))
        if 0 < len(strays) <= min(2, len(cells) / 4) and not is_number(strays[0].as_py().lstrip("0") or "0"):
            return f"is text, because it holds {strays[0].as_py()!r}; .nullify blanks such a value"
    return ""
