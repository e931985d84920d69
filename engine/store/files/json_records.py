"""Reading JSON and JSON Lines, in the shapes that web services and pandas give a table."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Any

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import MAX_COLUMNS, MAX_NESTING, require_at_most
from bayesloom.engine.store.files.column_types import Dialect, type_columns
from bayesloom.engine.store.files.decoding import require_room
from bayesloom.engine.store.files.objects import as_column, as_text
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.frames import Imported

# JSON has no dates, so those are text.
_DIALECT = Dialect(stores=("numbers", "truth values"))
_SPACE = re.compile(r"\s*")

# Each column's name and cells.
Columns = list[tuple[str, list[Any]]]


def read_json(text: str, file: Path, options: FileOptions) -> Imported:
    require_room(len(text) * 12, file)
    values = list(_parse(text, file))
    is_one_record = file.suffix.lower() != ".json" and isinstance(values[0], dict) and "\n" not in text.strip()
    document, notes = (values, []) if len(values) > 1 or is_one_record else _unwrap_records(values[0])
    columns = [flat for name, cells in _columns(document, file) for flat in _flatten(name, cells, file)]
    labels = [as_text(name) for name, _ in columns]
    arrays = [as_column(label, cells, options) for label, (_, cells) in zip(labels, columns, strict=True)]
    imported = type_columns(labels, arrays, _DIALECT, options)
    return imported._replace(notes=[*notes, *imported.notes])


def _parse(text: str, file: Path) -> Iterator[Any]:
    """Each of the values that follow one another in the text."""
    # It takes a long exponent to be out of range, and Python's own parser of floats is faster.
    may_overflow = any(re.search(pattern, text) for pattern in (r"e[-+]?\d{3}", r"E[-+]?\d{3}"))
    decoder = json.JSONDecoder(
        object_pairs_hook=_parse_object,
        parse_float=_parse_float if may_overflow else None,
        # Python writes a missing value as NaN, in a column of any type.
        parse_constant=lambda word: None if word == "NaN" else float(word),
        strict=False,
    )
    offset = len(text) - len(text.lstrip())
    while offset < len(text):
        try:
            value, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            excerpt = text[error.pos : error.pos + 30].partition("\n")[0] or "its end"
            raise Error(
                f"{file.name!r} is not valid JSON at line {error.lineno}, by {excerpt!r}: {error.msg}."
            ) from None
        except RecursionError:
            raise Error(f"{file.name!r} is nested too deeply to be a table.") from None
        yield value
        offset = space.end() if (space := _SPACE.match(text, offset)) else offset


def _parse_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Error(f"An object has the key {key!r} twice, so one of its values would be lost. Rename one.")
    return members


def _parse_float(text: str) -> float | str:
    """A number that would become infinite or zero stays text."""
    number = float(text)
    return text if math.isinf(number) or (not number and re.match("[^eE]*[1-9]", text)) else number


def _are_all(kind: type, values: Any) -> bool:
    return set(map(type, values)) == {kind}


def _unwrap_records(document: Any) -> tuple[Any, list[str]]:
    """A service puts its records under one key, beside counts and links."""
    if not isinstance(document, dict) or {"columns", "data"} <= document.keys():
        return document, []
    found = list(_lists_of_records(document))
    if len(found) > 1:
        listed = " and ".join(repr(path) for path, _ in found[:2])
        raise Error(f"The file holds several tables, under {listed}. Load the one you want into a DataFrame.")
    return (found[0][1], [f"The records under {found[0][0]!r} were read."]) if found else (document, [])


def _lists_of_records(members: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Those nearest to the top. The fields of a schema, as pandas writes one, lie deeper than its data."""
    nearest = [(path + key, value) for key, value in members.items() if type(value) is list and _are_all(dict, value)]
    yield from nearest
    if not nearest and not path:
        for key, value in members.items():
            if isinstance(value, dict) and not key.isdigit():
                yield from _lists_of_records(value, f"{key}.")


def _columns(document: Any, file: Path) -> Columns:
    if document in ([], {}):
        raise Error(f"{file.name!r} is empty.")
    if isinstance(document, list) and _are_all(dict, document):
        return _columns_from_records(document, file)
    if isinstance(document, list) and _are_all(list, document):
        return _columns_from_rows([""] * len(document[0]), document)
    if isinstance(document, dict):
        if _are_all(list, [document.get("columns"), document.get("data")]):
            return _with_index(document.get("index", []), _columns_from_rows(document["columns"], document["data"]))
        if _are_all(list, document.values()) and len(set(map(len, document.values()))) == 1:
            return list(document.items())
        if _are_all(dict, document.values()):
            return _columns_from_objects(document, file)
        return _columns_from_records([document], file)
    raise Error(f"{file.name!r} holds no table. Save it as a list of objects, or as one object to a line.")


def _columns_from_records(records: list[Any], file: Path) -> Columns:
    """A record that is None, or lacks a key, has blanks."""
    records = [record or {} for record in records]
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    require_at_most(len(keys), MAX_COLUMNS, f"{file.name!r} has {{}} columns", "Leave some out.")
    require_room(len(keys) * len(records) * 20, file)
    return [(key, [record.get(key) for record in records]) for key in keys]


def _columns_from_rows(names: list[Any], rows: list[Any]) -> Columns:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise Error(f"Row {number} is not a list of {len(names)} cells, as the first is. Mend or remove it.")
    return [(as_text(name), [row[place] for row in rows]) for place, name in enumerate(names)]


def _columns_from_objects(objects: dict[str, dict[str, Any]], file: Path) -> Columns:
    """An object for each column, as pandas writes by default, or one for each row."""
    across = _columns_from_records(list(objects.values()), file)
    inner = [key for key, _ in across]

    def is_even(lines: Any) -> bool:
        kinds = ({float if kind is int else kind for kind in map(type, line)} - {NoneType} for line in lines)
        return all(len(kind) <= 1 for kind in kinds)

    # Rows are the ones that are numbered. Failing that, columns are the ones whose cells are of one type.
    for are_rows, are_columns in (
        (all(map(str.isdigit, objects)), all(map(str.isdigit, inner))),
        (is_even(cells for _, cells in across), is_even(members.values() for members in objects.values())),
    ):
        if are_rows and not are_columns:
            return _with_index(list(objects), across)
        if are_columns and not are_rows:
            return _with_index(
                inner, [(name, [members.get(key) for key in inner]) for name, members in objects.items()]
            )
    raise Error(f"The objects in {file.name!r} may be rows or columns. Save it as a list of objects, one for each row.")


def _with_index(labels: Any, columns: Columns) -> Columns:
    """Row labels become a column, unless they are only the rows' positions."""
    if not isinstance(labels, list) or [*map(str, labels)] == [*map(str, range(len(labels)))]:
        return columns
    name, taken = "index", {name.lower() for name, _ in columns}
    while name in taken:
        name += "_"
    return [(name, labels), *columns]


def _flatten(name: str, cells: list[Any], file: Path, depth: int = 0) -> Columns:
    """A column of objects becomes a column for each of their keys, as in address_city."""
    if depth > MAX_NESTING or set(map(type, cells)) - {NoneType} != {dict} or not any(cells):
        return [(name, cells)]
    return [
        flat
        for key, inner in _columns_from_records(cells, file)
        for flat in _flatten(f"{name}_{key}", inner, file, depth + 1)
    ]
