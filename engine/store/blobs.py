"""Models and variables as bytes. Neither format can hold code."""

import io
import json
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.errors import Error
from bayesloom.engine.variables.dtypes import dtype_from_json, dtype_to_json
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import Variable

_FLAGS = ("open_ended", "informative_blanks", "guessed", "unobserved", "harmless_blanks")
# NumPy parses an array's header as Python, which fails in Python 3.11 if two threads do it at once (gh-106905).
_parsing = threading.Lock()


def arrays_to_bytes(arrays: Arrays) -> bytes:
    """A zstd-compressed .npz."""
    archive, sink = io.BytesIO(), pa.BufferOutputStream()
    # Before NumPy 2.2, savez would store an allow_pickle keyword as one more array.
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(archive.getbuffer())
    return bytes(sink.getvalue())


def arrays_from_bytes(blob: bytes) -> Arrays:
    with _explain_damage("model"):
        archive = pa.CompressedInputStream(pa.BufferReader(blob), "zstd").read()
        with _parsing:
            return dict(np.load(io.BytesIO(archive), allow_pickle=False))


def variable_to_bytes(variable: Variable) -> bytes:
    """An Arrow stream of the labels, with the rest as JSON in its metadata."""
    details = {
        "dtype": dtype_to_json(variable.dtype),
        "has_labels": variable.labels is not None,
        "support": variable.support,
        "arguments": variable.arguments,
        "unused": variable.unused,
        "date_example": variable.date_example,
        **{flag: getattr(variable, flag) for flag in _FLAGS},
    }
    labels = [] if variable.labels is None else variable.labels.tolist()
    # Arrow would take whole numbers for signed ones, and moments for microseconds.
    is_typed = variable.labels is not None and variable.dtype.kind in "uMm"
    table = pa.table(
        {"labels": pa.array(pd.Series(labels, dtype=variable.dtype) if is_typed else labels)},
        metadata={"details": json.dumps(details)},
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def variable_from_bytes(
    name: str, stattype: str, key: int, blob: bytes, is_blank: Callable[[], bool] = lambda: False
) -> Variable:
    """Undo `variable_to_bytes`. `is_blank` says whether the column is all blank, which format 1 did not record."""
    with _explain_damage("variable"):
        table = pa.ipc.open_stream(blob).read_all()
        table.validate(full=True)
        details = json.loads(table.schema.metadata[b"details"])
        if "unobserved" not in details:
            details["unobserved"] = is_blank()
        return Variable(
            name,
            stattype,
            dtype_from_json(details["dtype"]),
            pd.Index(table["labels"].to_pylist(), dtype=object) if details["has_labels"] else None,
            details["support"] and Support.from_json(details["support"]),
            key=key,
            arguments=tuple(details["arguments"]),
            unused=tuple(details.get("unused", ())),
            date_example=details.get("date_example", ""),
            **{flag: details.get(flag, False) for flag in _FLAGS},
        )


@contextmanager
def _explain_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise Error(f"A stored {what} is damaged ({error}). Drop it, and make it again.") from None
