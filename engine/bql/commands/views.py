"""Views and indexes are DuckDB's own, but each of our tables is itself a view, with its indexes on the stored table."""

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.commands.tables import read_table_name
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error


@command("CREATE [OR REPLACE] [TEMP/TEMPORARY] VIEW", "ALTER/DROP VIEW")
def change_view(cursor: Cursor) -> Action:
    cursor.accept("IF [NOT] EXISTS")
    name = read_table_name(cursor, "view")
    cursor.rest()

    def run(statement: Statement) -> object:
        if name is not None and statement.workspace.tables.find(unquote(name)):
            raise Error(f"{unquote(name)!r} is a table, not a view.", name.start_pos)
        return statement.run_query(cursor.items)

    return run


@command("CREATE [UNIQUE] INDEX")
def create_index(cursor: Cursor) -> Action:
    cursor.until({"ON"})
    cursor.expect("ON")
    head, table, rest = cursor.taken, read_table_name(cursor), cursor.rest()

    def run(statement: Statement) -> object:
        tables = statement.workspace.tables
        if table is None or not tables.find(unquote(table)):
            return statement.run_query(cursor.items)
        return statement.run_query([*head, tables.stored(unquote(table)), *rest])

    return run


@command("DROP INDEX")
def drop_index(cursor: Cursor) -> Action:
    cursor.accept("IF EXISTS")
    head, index, rest = cursor.taken, read_table_name(cursor, "index"), cursor.rest()

    def run(statement: Statement) -> object:
        if index is None or not statement.workspace.tables.has_index(unquote(index)):
            return statement.run_query(cursor.items)
        return statement.run_query([*head, "bayesloom_rows.", index, *rest])

    return run
