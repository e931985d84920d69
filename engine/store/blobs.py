"""Models and variables as bytes. Neither format can hold code."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Arrays
from bayesloom.engine.variables.variable import Support, Variable


def arrays_to_bytes(arrays: Arrays) -> bytes:
    """A zstd-compressed .npz."""
    archive, sink = io.BytesIO(), pa.BufferOutputStream()
    np.savez(archive, allow_pickle=False, **arrays)
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(archive.getbuffer())
    return bytes(sink.getvalue())


def arrays_from_bytes(blob: bytes) -> Arrays:
    archive = pa.CompressedInputStream(pa.BufferReader(blob), "zstd").read()
    return dict(np.load(io.BytesIO(archive), allow_pickle=False))


def variable_to_bytes(variable: Variable) -> bytes:
    """An Arrow stream of the labels, with the rest as JSON in its metadata."""
    details = {
        "dtype": str(variable.dtype),
        "has_labels": variable.labels is not None,
        "support": variable.support,
        "open_ended": variable.open_ended,
        "informative_blanks": variable.informative_blanks,
    }
    labels = pa.array([] if variable.labels is None else variable.labels.tolist())
    table, sink = (
        pa.table({"labels": labels}, metadata={"details": json.dumps(details)}),
        pa.BufferOutputStream(),
    )
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def variable_from_bytes(name: str, stattype: str, key: int, blob: bytes) -> Variable:
    table = pa.ipc.open_stream(blob).read_all()
    details = json.loads(table.schema.metadata[b"details"])
    return Variable(
        name,
        stattype,
        pd.api.types.pandas_dtype(details["dtype"]),
        pd.Index(table["labels"].to_pylist(), dtype=object) if details["has_labels"] else None,
        details["support"] and Support(*details["support"]),
        key=key,
        open_ended=details["open_ended"],
        informative_blanks=details["informative_blanks"],
    )
