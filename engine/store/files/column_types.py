"""The one step that types columns: from a file's text cells to numbers, dates, truth values or labels.

Each column is judged on all of its distinct cells. Where its own cells leave the decimal mark or
the order of day and month open, the file's other columns settle it; failing that, the user must.
"""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.errors import Ambiguous, Error, unknown
from bayesloom.engine.running.threads import in_threads
from bayesloom.engine.store.files.dates import read_dates
from bayesloom.engine.store.files.numbers import (
    all_match,
    find_rising_choices,
    is_plain,
    may_be_lists,
    note_stray_cells,
    read_numbers,
    read_plain_numbers,
    reason_to_keep_as_text,
)
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.frames import Imported, column_names
from bayesloom.engine.store.quoting import quote

_MISSING = ("", "?", "NA", "N/A", "NaN", "NULL", "#N/A")
# These might be labels, so they are missing only among numbers, dates or truth values.
_ALSO_MISSING = ("na", "n/a", "nan", "null", "<na>", "nat", "#div/0!", "#value!", "#num!", "#ref!", "#null!")
_MOST_NOTES = 10


class Dialect(NamedTuple):
    """What a kind of file says about its own cells."""

    delimiter: str = ","
    # The kinds of value that it stores as such, so that text which looks like one was meant as text.
    stores: Sequence[str] = ()


class _Interpretation(NamedTuple):
    """What a column's distinct cells can be read as."""

    # By convention: "." or "," for numbers, "DMY" or "MDY" for dates, and "" where none is involved.
    values: dict[str, Any]
    # The cells as text, with those that are missing as nulls.
    texts: Any
    # "numbers", "dates" or "truth values", if there are values.
    kind: str = ""
    note: str = ""
    # Why the column should be text, although it can be read.
    objection: str = ""
    # As in `Dates`: the choices, if the century of its years is in doubt.
    spans: dict[str, int] | None = None


class _TextColumn(NamedTuple):
    # Each cell's place among the distinct ones; None if each is taken as distinct.
    codes: Any
    reading: _Interpretation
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


def is_missing(cell: str, missing: Sequence[str] | None = None) -> bool:
    """Whether this text is missing in a column of figures. `missing` stands in for the usual markers."""
    if missing is not None:
        return not cell or cell in missing
    return cell in _MISSING or cell.lower() in _ALSO_MISSING


def normalize_text(text: str) -> str:
    """Spell accents and spaces one way, so that labels which look the same are the same."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def type_columns(labels: Sequence[str], cells: Sequence[Any], dialect: Dialect, options: FileOptions) -> Imported:
    """A table without the unnamed empty columns; and, from a file that stores only text, without its empty rows.

    Each of `cells` is a chunked array: of text with no nulls, or of a type that the file gave it.
    """
    labels = list(map(normalize_text, labels))
    known = [(label or f"column_{place}").lower() for place, label in enumerate(labels, 1)]
    years_from = options.years_from_by_column(known)
    for name in (*options.text, *options.convert, *years_from):
        if name.lower() not in known:
            raise unknown("column", name, known)
    as_text, to_convert = ({name.lower() for name in names} for names in (options.text, options.convert))

    def read(place: int) -> _TextColumn:
        column = _read_column(cells[place], known[place] in as_text, years_from.get(known[place]), options)
        return column._replace(reading=_apply_objections(column.reading, known[place] in to_convert, dialect, options))

    # Arrow lets go of the GIL.
    every = zip(labels, known, in_threads(read, range(len(cells))), strict=True)
    kept = [(label, key, column) for label, key, column in every if label or not column.is_empty.all()]
    names, columns = column_names([label for label, _, _ in kept]), [column for _, _, column in kept]
    settled = {_proved_convention(column.reading, dialect) for column in columns}

    def finish(place: int) -> tuple[Any, str]:
        column, is_asked_for = columns[place], kept[place][1] in to_convert
        values, note = _choose_values(names[place], column.reading, is_asked_for, settled, dialect, options)
        return column.spread(values), note and f"{names[place]} {note}."

    arrays, notes = zip(*in_threads(finish, range(len(columns))), strict=True)
    table = pa.table(list(arrays), names)
    if not dialect.stores and all(column.is_empty.any() for column in columns):
        is_empty = np.logical_and.reduce(
            [column.is_empty[... if column.codes is None else column.codes.to_numpy()] for column in columns]
        )
        table = table.filter(~is_empty)
    return Imported(table, notes=abridge_notes([*filter(None, notes)]))


def abridge_notes(notes: list[str]) -> list[str]:
    """The first few of the notes on columns."""
    n_more = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], f"There are notes like these on {n_more:,} more columns."] if n_more > 1 else notes


def type_distinct(texts: Any) -> Any:
    """A table of each `text` and its `value`; None unless the texts can be read in just one way."""
    reading = _interpret(pc.utf8_trim_whitespace(texts))
    if reading.objection or reading.spans or (reading.values.keys() == {","} and may_be_lists(reading.texts)):
        return None
    readings = [reading.values["."]] if "." in reading.values and is_plain(texts) else list(reading.values.values())
    is_settled = len(readings) == 1 and not readings[0].null_count
    return pa.table({"text": texts, "value": readings[0]}) if is_settled else None


def has_repeats(sample: Sequence[str]) -> bool:
    """Whether a column that starts with these cells is likely to have far fewer distinct cells than rows."""
    present = [cell for cell in sample if cell not in _MISSING]
    return len(set(present)) <= 0.98 * len(present)


def _read_column(cells: Any, is_text: bool, years_from: int | None, options: FileOptions) -> _TextColumn:
    if not pa.types.is_string(cells.type) and not pa.types.is_dictionary(cells.type):
        return _TextColumn(None, _Interpretation({}, cells), cells.is_null().to_numpy())
    codes, may_be_plain = None, not is_text and options.decimal != ","
    if pa.types.is_dictionary(cells.type) or has_repeats(cells[:200].to_pylist()):
        encoded = pc.dictionary_encode(cells).combine_chunks()
        codes, cells = encoded.indices, pa.chunked_array([encoded.dictionary])
    # The commonest columns need no trimming, and have no missing cells but empty ones.
    elif may_be_plain and options.missing is None:
        is_empty = pc.binary_length(cells).to_numpy() == 0
        if reading := _interpret_plain_numbers(pc.if_else(is_empty, None, cells) if is_empty.any() else cells):
            return _TextColumn(None, reading, is_empty)
    texts = pc.utf8_trim_whitespace(cells.combine_chunks())
    if pc.any(is_accented := pc.invert(pc.string_is_ascii(texts))).as_py():
        texts = pc.replace_with_mask(
            texts, is_accented, pa.array(map(normalize_text, texts.filter(is_accented).to_pylist()))
        )
    is_empty = pc.equal(texts, "").to_numpy(zero_copy_only=False)
    missing = _MISSING if options.missing is None else ["", *options.missing]
    labels = pc.if_else(pc.is_in(texts, pa.array(missing)), None, texts)
    # NA is also Namibia, and North America.
    if options.missing is None and all_match(labels, "^[A-Z]{2}$"):
        labels = pc.if_else(pc.equal(texts, "NA"), texts, labels)
    if is_text:
        return _TextColumn(codes, _Interpretation({}, labels), is_empty)
    reading = _interpret_plain_numbers(labels) if may_be_plain and codes is None else None
    return _TextColumn(codes, reading or _interpret(labels, options.missing is None, years_from), is_empty)


def _interpret_plain_numbers(texts: Any) -> _Interpretation | None:
    numbers = read_plain_numbers(texts)
    return numbers and _Interpretation(numbers.values, texts, "numbers")


def _interpret(texts: Any, has_other_blanks: bool = True, years_from: int | None = None) -> _Interpretation:
    first = [text for text in texts.drop_null()[:20].to_pylist() if not (has_other_blanks and is_missing(text))]
    if not any(re.search(r"(?i)\d|^(true|false)$", text) for text in first):
        return _Interpretation({}, texts)
    is_blank = pc.is_in(pc.ascii_lower(texts), pa.array(_ALSO_MISSING))
    cells = pc.if_else(is_blank, None, texts) if has_other_blanks else texts
    if all_match(cells, "^(?i:true|false)$"):
        return _Interpretation({"": pc.equal(pc.ascii_lower(cells), "true")}, texts, "truth values")
    values, note = read_numbers(cells)
    if values:
        objection = next(filter(None, (reason_to_keep_as_text(cells, numbers) for numbers in values.values())), "")
        return _Interpretation(values, texts, "numbers", note, objection)
    if not note:
        values, note, spans = read_dates(cells, years_from)
        if values:
            return _Interpretation(values, texts, "dates", note, spans=spans)
    return _Interpretation({}, texts, note=note or note_stray_cells(cells))


def _apply_objections(
    reading: _Interpretation, is_asked_for: bool, dialect: Dialect, options: FileOptions
) -> _Interpretation:
    """The reading, with the objection that stands once the kind of file and the user have been heard."""
    if is_asked_for:
        return reading._replace(objection="")
    # Naming the convention that some text is in says that it is to be read.
    is_described = options.decimal in reading.values or options.dates in reading.values
    if reading.kind in dialect.stores and not is_described:
        return reading._replace(objection="the file stores it as text")
    return reading


def _proved_convention(reading: _Interpretation, dialect: Dialect) -> str:
    """The decimal mark or the order of dates that a column proves its file to be in, if any."""
    is_proof = len(reading.values) == 1 and not reading.objection
    convention = next(iter(reading.values)) if is_proof else ""
    return "" if convention == "," and dialect.delimiter != ";" and may_be_lists(reading.texts) else convention


def _choose_values(
    name: str, reading: _Interpretation, is_asked_for: bool, settled: set[str], dialect: Dialect, options: FileOptions
) -> tuple[Any, str]:
    """A column's values, and a note on them. `settled` holds the conventions that the file's columns prove."""
    values, texts, objection = reading.values, reading.texts, reading.objection
    asked = options.decimal if reading.kind == "numbers" else options.dates
    if values.keys() == {","} and not (asked or is_asked_for or objection):
        is_unlikely = "." in settled and (dialect.delimiter == "," or may_be_lists(texts))
        if is_unlikely or "," not in settled:
            example = texts.filter(pc.match_substring_regex(texts, "[.,]"))[0].as_py()
            objection = f"{example!r} may be a list or a code"
        elif example := find_rising_choices(texts):
            return values[","], f"was read as numbers; if {example!r} is a list, TEXT = [{quote(name)}] keeps it"
    if objection:
        return texts, f"is text, because {objection}; CONVERT = [{quote(name)}] reads it as {reading.kind}"
    if reading.spans:
        raise _ask_for_century(name, reading.spans)
    if (chosen := values.get("", values.get(asked or ""))) is not None:
        return chosen, reading.note
    if asked and reading.kind == "dates":
        raise Error(f"Column {name!r} has dates that cannot be {asked}, as DATES says they are.")
    if values and not asked:
        return _resolve_ambiguity(name, reading, settled, dialect.delimiter), reading.note
    if is_asked_for and pa.types.is_string(texts.type) and texts.null_count < len(texts):
        raise Error(f"CONVERT cannot read all of {name!r} as numbers, dates or truth values. MISSING blanks strays.")
    return texts, f"is text, because its decimal mark is not {asked!r}" if values else reading.note


def _resolve_ambiguity(name: str, reading: _Interpretation, settled: set[str], delimiter: str) -> Any:
    """The one of a column's readings that the rest of the file agrees with."""
    values = reading.values
    if len(values) == 2 and reading.kind == "numbers" and delimiter != ";":
        # Unless commas are proved to be decimal, 1.234 is a fraction and a quoted 1,234 is whole.
        is_fraction, is_whole = is_plain(reading.texts), delimiter == ","
        if (is_fraction and is_whole) or ("," not in settled and (is_fraction or is_whole)):
            return values["."]
    if len(fitting := list(values if len(values) == 1 else values.keys() & settled)) == 1:
        return values[fitting[0]]
    first, second = (column.to_pylist() for column in values.values())
    place = next(place for place in range(len(first)) if first[place] != second[place])
    key = "DECIMAL" if reading.kind == "numbers" else "DATES"
    options = {_in_words(column[place].as_py()): f"{key} = '{way}'" for way, column in values.items()}
    raise Ambiguous(
        f"Column {name!r} is ambiguous: {reading.texts[place].as_py()!r} may be {first[place]} or {second[place]}, "
        "and nothing in the file settles it.",
        f"After the file's name, add ({') or ('.join(options.values())}).",
        options,
    )


def _ask_for_century(name: str, spans: dict[str, int]) -> Ambiguous:
    options = {span: f"YEARS_FROM = [({quote(name)}, {start})]" for span, start in spans.items()}
    return Ambiguous(
        f"Column {name!r} is ambiguous: its two-digit years may mean {' or '.join(spans)}.",
        f"After the file's name, add ({') or ('.join(options.values())}).",
        options,
    )


def _in_words(value: Any) -> str:
    return f"{value.day} {value:%B %Y}" if isinstance(value, datetime.date) else str(value)
