"""From a file to its text. Libraries unpack it and decode it."""

import codecs
import re
import zipfile
from pathlib import Path
from typing import IO

import charset_normalizer
import pyarrow as pa

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.files.options import FileOptions

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
JSON_ENDINGS = (".json", ".jsonl", ".ndjson")

_BLOCK = 2**24
# Bytes of memory for each byte of a file, while it is held as bytes, text, cells and typed columns.
_SWELL = 7


def require_room(n_bytes: float, file: Path) -> None:
    require_memory(n_bytes, f"Reading {file.name!r}", "Import a part of it, or save it as Parquet.")


def line_at(content: bytes, offset: int) -> int:
    return len(re.findall(rb"\r\n?|\n", content[:offset])) + 1


def read_as_utf8(file: Path, options: FileOptions) -> tuple[bytes, list[str]]:
    """The text, as the bytes that Arrow wants; and what the user should be told."""
    content, notes = _unpack(file), list[str]()
    if options.encoding or not content.isascii():
        content, notes = _recode(content, file, options)
    if content.count(0, 0, 4096) > min(len(content), 4096) / 20:
        raise _not_text(file, b"", options.encoding or "UTF-8")
    # Fixed-width exports pad cells with NULs.
    content = content.replace(b"\0", b"") if 0 in content else content
    if not content or content.isspace():
        raise Error(f"{file.name!r} is empty.")
    return content, notes


def _recode(content: bytes, file: Path, options: FileOptions) -> tuple[bytes, list[str]]:
    # Any candidate that decodes will do, however odd the text looks. Nearly all bytes are cp1252, so it comes last.
    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    is_guess = match is not None and match.encoding == "cp1252" and not options.encoding
    # Read as cp1252, a file that has accents in UTF-8 too would have every one of them spoilt.
    if match is None or (is_guess and not content.decode(errors="ignore").isascii()):
        raise _not_text(file, content, options.encoding or "UTF-8")
    recoded = content.removeprefix(codecs.BOM_UTF8) if match.encoding == "utf_8" else str(match).encode()
    return recoded, [_cp1252_note(recoded)] if is_guess else []


def _cp1252_note(recoded: bytes) -> str:
    """The bytes cannot tell one Windows code page from another, but a reader can, from a word."""
    first = next(re.finditer(rb"[\x80-\xff]", recoded)).start()
    nearby = recoded[max(first - 20, 0) : first + 40]
    word = re.findall(rb"[A-Za-z]*[\x80-\xff][A-Za-z\x80-\xff]*", nearby)[0]
    return (
        f"It is not valid UTF-8, so it was read as cp1252, which gives {word.decode(errors='ignore')!r}. If that is "
        "misspelt, name the encoding, as in (ENCODING = 'cp1250') for Central European text."
    )


def _not_text(file: Path, content: bytes, encoding: str) -> Error:
    where = ""
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding, "replace").encode()
        where = f": line {line_at(before, len(before))} holds the byte 0x{content[error.start]:02X}"
    return Error(
        f"{file.name!r} is not text in {encoding}{where}. Mend it, or name its encoding, as in (ENCODING = 'cp1252'). "
        "If it is no text file, give it the ending of its kind, such as .xlsx or .gz."
    )


def _unpack(file: Path) -> bytes:
    size, suffix, blocks = file.stat().st_size, file.suffix.lower(), list[bytes]()
    require_room(size * _SWELL, file)
    if suffix != ".zip" and suffix not in COMPRESSIONS:
        return file.read_bytes()
    with _open_zipped(file) if suffix == ".zip" else pa.input_stream(str(file), COMPRESSIONS[suffix]) as stream:
        # A compressed file's true size shows only as it is read.
        while block := stream.read(max(_BLOCK, size)):
            blocks.append(block)
            require_room(sum(map(len, blocks)) * (_SWELL - 1), file)
    return b"".join(blocks)


def _open_zipped(file: Path) -> IO[bytes]:
    """The one table in an archive, which may also hold a read-me, and what macOS adds."""
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
        for endings in ((".csv", ".tsv"), JSON_ENDINGS):
            names = [name for name in names if name.lower().endswith(endings)] or names
        if len(names) != 1:
            listed = ", ".join(map(repr, names[:8])) or "nothing"
            raise Error(f"{file.name!r} must hold one table, but holds {listed}. Unpack it, and import one file.")
        try:
            return archive.open(names[0])
        except RuntimeError:
            raise Error(f"{file.name!r} has a password or an unusual packing. Unpack it first.") from None
