"""Keeping a file's macros out of our own SQL.

DuckDB looks for a function, or an operator, among a database's macros before its own. So while any macro has the
name of a built-in, the search path puts DuckDB's first, and the user's calls of that name are spelt out in full.
"""

import re
import secrets

import duckdb

from bayesloom.engine.store.quoting import literal, quote

_MAY_BRING_MACROS = re.compile(r"\b(MACRO|FUNCTION|DATABASE|USE|SCHEMA|search_path)\b", re.IGNORECASE)
# It uses no operator, and names each function in full.
_FUNCTIONS = """
    SELECT DISTINCT system.main.lower(function_name), internal, database_name, schema_name
    FROM system.main.duckdb_functions()
"""
_PLACE = """
    SELECT system.main.current_database(), system.main.current_schema(), system.main.current_setting('search_path')
"""


class MacroShield:
    """Manages one connection's search path, so that no macro stands in for a built-in function."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, may_have_macros: bool) -> None:
        self._connection = connection
        # If so, `protect_built_ins` must run before any more SQL of ours.
        self.is_due = may_have_macros
        # For each macro that has a built-in's name, in small letters: what to write before it to call it.
        self.prefixes: dict[str, str] = {}
        # The search path that the user would have had; None while that is the one in force.
        self._user_search_path: str | None = None
        self._was_needed = False
        # A path's first schema sets the default database, so an empty one of the file's must go before DuckDB's.
        self._empty_schema = f"bayesloom_{secrets.token_hex(8)}"

    def note_statement(self, statement: str) -> None:
        """Note that a statement of the user's is about to run, and may bring new macros."""
        self.is_due |= bool(_MAY_BRING_MACROS.search(statement))

    def restore_search_path(self) -> None:
        """Go back to the user's own search path, for the rest of this statement. This must come before a COMMIT."""
        # Once there have been such macros, a ROLLBACK may bring one back.
        self.is_due |= self._was_needed
        if self._user_search_path is not None:
            path = literal(self._user_search_path)
            self._connection.execute(f"DROP SCHEMA IF EXISTS {self._empty_schema}; SET search_path = {path}")
            self._user_search_path = None

    def protect_built_ins(self, in_transaction: bool) -> None:
        """Put DuckDB's own functions first on the search path, if any macro has the name of one."""
        self.restore_search_path()
        [(database, schema, users_path)] = self._connection.execute(_PLACE).fetchall()
        functions = self._connection.execute(_FUNCTIONS).fetchall()
        built_in = {name for name, is_internal, *_ in functions if is_internal}
        home = f"{quote(database)}.{quote(schema)}"
        self.prefixes = {
            name: f"{home}."
            for name, is_internal, *place in functions
            if not is_internal and place == [database, schema] and (name in built_in or name.startswith("bayesloom_"))
        }
        if self.prefixes:
            path = literal(f"{quote(database)}.{self._empty_schema},system.main,{users_path or home}")
            setting = f"CREATE SCHEMA {self._empty_schema}; SET search_path = {path}"
            # The schema need exist only while the path is being set, but dropping it would reset the path.
            self._connection.execute(setting if in_transaction else f"BEGIN; {setting}; ROLLBACK")
            self._user_search_path, self._was_needed = users_path, True
        self.is_due = False
