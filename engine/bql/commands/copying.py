"""COPY ... TO. DuckDB writes every format but workbooks, for which it would have to download an extension."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bayesloom.engine.bql.items import Brackets, Items, offset_of, split, tokens_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located


def copy_to(statement: Statement, items: Items) -> pd.DataFrame | None:
    """Run a whole COPY statement. Whether it writes a workbook may depend on a parameter's value."""
    cursor = Cursor(items[1:])
    source = cursor.until({"TO"})
    target = cursor.take() if cursor.accept("TO") and not cursor.at_end else None
    if not source or not isinstance(target, Token) or target.type == "SYMBOL":
        return statement.run_query(items)
    path = statement.value(target)
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".xlsx":
        return statement.run_query(items)
    cursor.accept("WITH")
    sheet_name = "Sheet1" if cursor.at_end else _read_sheet_name(statement, cursor.group())
    cursor.finish()
    # The writer is imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.writing import workbook_bytes

    with statement.compile_sql(_as_query(source)) as sql:
        table = statement.arrow_table(sql)
    with located(target.start_pos):
        _replace(Path(path).expanduser().resolve(), workbook_bytes(table, sheet_name))
    return None


def _as_query(source: Items) -> Items:
    """The query for what is copied, which is `(query)`, `t` or `t (a, b)`."""
    *table, last = source
    if not isinstance(last, Brackets):
        return ["SELECT", "*", "FROM", *source]
    return ["SELECT", *last.items, "FROM", *table] if table else last.items


def _read_sheet_name(statement: Statement, options: Brackets) -> str:
    """Read `(SHEET 'name')`. DuckDB's options for what is done anyway are taken too."""
    name = "Sheet1"
    for option in split(options.items, ","):
        match tokens_of(option):
            case [key, value] | [key, "=", value] if key.upper() == "SHEET":
                name = str(statement.value(value))
            case words if " ".join(map(unquote, words)).upper() not in ("FORMAT XLSX", "HEADER", "HEADER TRUE"):
                raise Error("A workbook's one option is SHEET 'name'.", offset_of(*option, options.close))
    return name


def _replace(path: Path, content: bytes) -> None:
    """Write a file. If this fails, the one that was there is still whole. If that was private, so is the new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(path.stat().st_mode if path.exists() else 0o666)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise Error(f"Cannot write {str(path)!r}: {error.strerror}.") from None
