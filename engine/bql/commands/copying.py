"""COPY ... TO. DuckDB writes every format but workbooks, for which it would have to download an extension."""

import os
import re
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayesloom.engine.bql.items import Brackets, FunctionItem, Item, Items, offset_of, split, tokens_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error, located
from bayesloom.engine.notes import Caution
from bayesloom.engine.store.quoting import literal, quote

# The endings of the text files that people open in a spreadsheet.
_SPREADSHEET_TEXT = (".csv", ".tsv", ".txt")


def copy_to(statement: Statement, items: Items) -> pd.DataFrame | None:
    """Run a whole COPY statement. Which kind of file it writes may depend on a parameter's value."""
    cursor = Cursor(items[1:])
    source = cursor.until({"TO"})
    target = cursor.take() if cursor.accept("TO") and not cursor.at_end else None
    if not source or not isinstance(target, Token) or target.type == "SYMBOL":
        return statement.run_query(items)
    path = statement.value(target)
    ending = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if ending == ".xlsx":
        _copy_to_workbook(statement, source, target, cursor)
    elif ending in _SPREADSHEET_TEXT:
        _copy_to_text(statement, source, target, cursor.rest())
    else:
        return statement.run_query(items)
    return None


def _copy_to_workbook(statement: Statement, source: Items, target: Token, cursor: Cursor) -> None:
    cursor.accept("WITH")
    sheet_name = "Sheet1" if cursor.at_end else _read_sheet_name(statement, cursor.group())
    cursor.finish()
    # The writer is imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.writing import workbook_bytes

    with statement.compile_sql(_as_query(source)) as sql:
        table = statement.arrow_table(sql)
    with located(target.start_pos):
        _replace(Path(statement.value(target)).expanduser().resolve(), workbook_bytes(table, sheet_name))


def _copy_to_text(statement: Statement, source: Items, target: Token, options: Items) -> None:
    """Have DuckDB stream a CSV file, in which text that a spreadsheet would run gets an apostrophe."""
    is_guarded, options = _read_guard_option(options)
    if not is_guarded:
        statement.run_query(["COPY", *source, "TO", target, *options])
        return
    from bayesloom.engine.store.files.formulas import FORMULA_PATTERN, FormulaGuard

    database, guard, query = statement.workspace.database, FormulaGuard(), statement.compile(_as_query(source))
    with statement.prepare(["DESCRIBE", "FROM", "(", *query, ")"]) as sql:
        names, sql_types, *_ = zip(*database.rows(sql.text, sql.parameters), strict=True)
    # Called for every row that needs it, so that the guard's count is right.
    protect, columns = FunctionItem(guard.protect, pa.string(), is_random=True), list[Item]()
    for place, (name, sql_type) in enumerate(zip(guard.protect_objects(names), sql_types, strict=True), 1):
        if re.fullmatch(r"(?s)VARCHAR|JSON|ENUM\(.*\)", sql_type):
            text = f"#{place}::VARCHAR"
            is_formula = f"system.main.regexp_matches({text}, {literal(FORMULA_PATTERN)})"
            columns += [f"CASE WHEN {is_formula} THEN", protect, f"({text}) ELSE {text} END AS {quote(name)},"]
        else:
            columns.append(f"#{place} AS {quote(name)},")
    with statement.prepare(["COPY", "(SELECT", *columns, "FROM (", *query, ")) TO", target, *options]) as sql:
        database.write(sql.text, sql.parameters)
    if guard.remark:
        statement.workspace.notify(Caution(f"{guard.remark} So does COPY with (GUARD_FORMULAS false)."))


def _read_guard_option(options: Items) -> tuple[bool, Items]:
    """Whether the file is to be guarded, and the options that are left for DuckDB."""
    if not options or not isinstance(group := options[-1], Brackets):
        return True, options
    is_guarded, others = True, list[Item]()
    for option in split(group.items, ","):
        match [unquote(token).upper() for token in tokens_of(option) if token != "="]:
            case ["GUARD_FORMULAS", "TRUE" | "FALSE" as setting]:
                is_guarded &= setting == "TRUE"
                continue
            case ["GUARD_FORMULAS", *_]:
                raise Error("GUARD_FORMULAS must be true or false.", offset_of(*option))
            case ["FORMAT", "PARQUET" | "JSON"]:
                is_guarded = False
        others += [",", *option]
    return is_guarded, [group.with_items(others[1:])] if others else []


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
