"""The keywords and functions of DuckDB's SQL, as DuckDB itself lists them."""

from functools import cache

import duckdb


@cache
def sql_keywords() -> dict[str, bool]:
    """DuckDB's keywords in capitals, and whether each needs quotes to be a name."""
    with duckdb.connect() as scratch:
        query = "SELECT upper(keyword_name), bool_or(keyword_category IN ('reserved', 'type_function'))"
        return dict(scratch.sql(f"{query} FROM duckdb_keywords() GROUP BY 1").fetchall())


@cache
def function_kinds() -> dict[str, str]:
    """The kind of each of DuckDB's functions, such as "scalar" or "aggregate", by its name in capitals."""
    with duckdb.connect() as scratch:
        listed = scratch.sql("SELECT upper(function_name), min(function_type) FROM duckdb_functions() GROUP BY 1")
        syntax = "AND CASE CAST COALESCE ELSE IF IFNULL IN NOT NULLIF OR THEN TRY_CAST WHEN"
        return dict(listed.fetchall()) | dict.fromkeys(syntax.split(), "scalar") | {"UNNEST": "table"}
