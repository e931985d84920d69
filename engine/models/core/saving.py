"""Models as JSON: each is its class's name and its constructor's arguments, so loading checks them and runs no code."""

import datetime
import decimal
import gzip
import importlib
import json
import os
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.models.data.decoding import TableOrigin
from bayesloom.engine.variables.dtypes import dtype_from_json, dtype_to_json

# Format 2 added silent states, columns of times, and tables of several columns. It reads format 1 as it is.
FORMAT = 2
# Every subclass of Model that has been defined.
CLASSES: dict[str, type] = {}
# The classes that files know by another name than the code does.
_SAVED_NAMES = {"SequenceMixture": "Along"}
# Labels that JSON has no type for, and how each is read back from `str`. Subclasses come before their bases.
_LABELS_SAVED_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "float": (float, float),
}


def saved_class_name(kind: type) -> str:
    """Give the name under which a class is saved. A user's is marked, so that it cannot take the place of ours."""
    if not kind.__module__.startswith("bayesloom."):
        return f"custom.{kind.__name__}"
    return _SAVED_NAMES.get(kind.__name__, kind.__name__)


def dumps(model: Any) -> str:
    # A model that stands in several places is written once, and stays one model.
    numbers: dict[int, int] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and np.isfinite(value).all():
            return value.tolist()
        if isinstance(value, np.ndarray | np.generic):
            return pack(value.tolist())
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= {str, int} else [pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": pack(list(value))}
        if isinstance(value, Mapping):
            return {"mapping": [[pack(key), pack(item)] for key, item in value.items()]}
        if isinstance(value, pd.Interval):
            return {"interval": pack([value.left, value.right, value.closed])}
        if id(value) in numbers:
            return {"same_as": numbers[id(value)]}
        if saved_class_name(type(value)) in CLASSES:
            arguments = {name: pack(item) for name, item in value._constructor_arguments().items()}
            numbers[id(value)] = len(numbers)
            extras = {"width": value.width, "columns": pack(value.columns), "frozen": value.frozen}
            if value.origin.times:
                extras["times"] = [[place, dtype_to_json(dtype)] for place, dtype in value.origin.times.items()]
            return {"class": saved_class_name(type(value)), "arguments": arguments, **extras}
        for tag, (kind, _) in _LABELS_SAVED_AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        raise Error(f"{value!r} cannot be saved as JSON. Use text, numbers, dates or tuples of them as labels.")

    return json.dumps({"format": FORMAT, "model": pack(model)})


def loads(text: str) -> Any:
    made: list[Any] = []

    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return [unpack(item) if isinstance(item, list | dict) else item for item in value]
        if not isinstance(value, dict):
            return value
        if "class" in value:
            model = _class_named(value["class"])(**{name: unpack(item) for name, item in value["arguments"].items()})
            model.width, model.columns, model.frozen = value["width"], unpack(value["columns"]), value["frozen"]
            if "times" in value:
                # A dtype that could not be described still holds moments.
                times = {place: dtype_from_json(dtype or {"name": "datetime64[us]"}) for place, dtype in value["times"]}
                model.origin = TableOrigin(times)
            made.append(model)
            return model
        ((tag, content),) = value.items()
        readers: dict[str, Callable[[Any], Any]] = {
            "tuple": tuple,
            "mapping": dict,
            "interval": lambda ends: pd.Interval(*ends),
            "same_as": made.__getitem__,
        }
        return (readers.get(tag) or _LABELS_SAVED_AS_TEXT[tag][1])(unpack(content))

    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise Error(
                f"The model was saved in format {document['format']}, by a newer bayesloom. Upgrade to load it."
            )
        return unpack(document["model"])
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise Error(f"The text is not a saved model: {error!r}.") from None


def _class_named(name: str) -> type:
    if name not in CLASSES:
        # Some of our own are defined only when they are first asked for.
        getattr(importlib.import_module("bayesloom.engine.models.api"), name, None)
    if name not in CLASSES:
        raise Error(f"The saved model uses the class {name.removeprefix('custom.')}. Define or import it first.")
    return CLASSES[name]


def _open_text(path: str | os.PathLike[str], mode: str, encoding: str) -> Any:
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    return opener(path, mode, encoding=encoding)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with _open_text(path, "rt", "utf-8-sig") as file:
            return str(file.read())
    except (OSError, UnicodeDecodeError, EOFError, zlib.error) as error:
        raise Error(f"Cannot read {os.fspath(path)!r}: {error}") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    try:
        with _open_text(path, "wt", "utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Error(f"Cannot write {os.fspath(path)!r}: {error}") from None
