"""Reading the files of Stata, SPSS and SAS, with their value labels."""

import pickle
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.errors import Error
from bayesloom.engine.store.files.column_types import abridge_notes
from bayesloom.engine.store.files.decoding import require_room
from bayesloom.engine.store.files.objects import as_text, whole_if_exact, widen_floats
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.frames import Imported, column_names, enum_types

# pyreadstat's function for each ending.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_CHILD = """
import pickle, sys
import pyreadstat
function, path, settings = pickle.load(sys.stdin.buffer)
pickle.dump(getattr(pyreadstat, function)(path, output_format="dict", **settings), sys.stdout.buffer)
"""
# Each cell becomes a Python object, in two processes.
_CELL_BYTES = 100
_SMALL_FILE = 2**22


def read_labelled(file: Path, options: FileOptions) -> Imported:
    """Values that the file declares as missing are blanks."""
    function, settings = READERS[file.suffix.lower()], {"encoding": options.encoding} if options.encoding else {}
    size = file.stat().st_size
    # A transport file does not say how many rows it has, but it comes in records of 80 bytes.
    if function == "read_xport" and size % 80:
        raise Error(f"Cannot read {file.name!r}: it has been cut short, or is no SAS transport file.")
    if size > _SMALL_FILE:
        _, outline = _read_in_subprocess(function, file, metadataonly=True, **settings)
        require_room(max((outline.number_rows or 0) * outline.number_columns, size / 8) * _CELL_BYTES, file)
    cells, details = _read_in_subprocess(function, file, **settings)
    value_labels = (details.variable_value_labels or _catalog_labels(file, details)) if options.labels else {}
    arrays, notes = {}, []
    for name, (variable, values) in zip(column_names(list(cells)), cells.items(), strict=True):
        arrays[name] = codes = _as_array(values, details.readstat_variable_types[variable] == "float")
        labels = {code: text for code, label in value_labels.get(variable, {}).items() if (text := as_text(label))}
        present = pc.unique(codes).drop_null().to_pylist() if labels else []
        used = {code: labels[code] for code in present if code in labels}
        # An age with 99 for "Refused", or a scale with only its ends named, is still a number.
        if used and (2 * len(used) > len(present) or pa.types.is_string(codes.type)):
            arrays[name] = _apply_value_labels(
                codes, present, labels, details.variable_measure.get(variable) == "ordinal"
            )
        elif used:
            listed = ", ".join(f"{as_text(code)} for {label!r}" for code, label in sorted(used.items())[:4])
            notes.append(f"{name} is numbers, because few of its values have labels: {listed}.")
    return Imported(pa.table(arrays), sql_types=enum_types(arrays), notes=abridge_notes(notes))


def _read_in_subprocess(function: str, file: Path, **settings: Any) -> Any:
    """Run a reader of pyreadstat's in a process of its own: a damaged file can crash it, and the notebook with it."""
    finished = subprocess.run(
        # -P keeps the working folder's modules from being imported.
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps((function, str(file), settings)),
        capture_output=True,
    )
    if finished.returncode:
        complaint = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2].partition(": ")[2]
        advice = " Name its ENCODING." if re.search("(?i)encod|decode", complaint) else ""
        raise Error(f"Cannot read {file.name!r}: {complaint.rstrip('.') or 'it is damaged'}.{advice}")
    return pickle.loads(finished.stdout)


def _catalog_labels(file: Path, details: Any) -> dict[str, Mapping[Any, str]]:
    """SAS keeps labels in a catalog beside the data, which has the data's name or the usual one."""
    catalogs = [path for path in (file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat")) if path.is_file()]
    if file.suffix.lower() != ".sas7bdat" or not catalogs:
        return {}
    formats = _read_in_subprocess("read_sas7bcat", catalogs[0])[1].value_labels
    return {variable: formats[name] for variable, name in details.variable_to_label.items() if name in formats}


def _as_array(values: Any, has_32_bits: bool) -> Any:
    array = pa.array(values, from_pandas=True)
    if pa.types.is_floating(array.type):
        array = whole_if_exact(array)
        return widen_floats(array.cast(pa.float32())) if has_32_bits and pa.types.is_floating(array.type) else array
    if pa.types.is_string(array.type) or pa.types.is_null(array.type):
        # These packages have no missing text but the empty one.
        return pc.if_else(pc.equal(texts := array.cast(pa.string()), ""), None, texts)
    return array


def _apply_value_labels(codes: Any, present: list[Any], labels: Mapping[Any, str], is_ordinal: bool) -> Any:
    """A code with no label stands for itself. Two codes with one label are kept apart, as `Other (8)`."""
    present = sorted(present)
    texts = [labels.get(code) or as_text(code) for code in present]
    uses = Counter(texts)
    texts = [f"{text} ({as_text(code)})" if uses[text] > 1 else text for code, text in zip(present, texts, strict=True)]
    places = pc.index_in(codes, pa.array(present, codes.type))
    return pa.DictionaryArray.from_arrays(places, texts) if is_ordinal else pa.array(texts).take(places)
