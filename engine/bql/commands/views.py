"""Views and indexes are DuckDB's own, but each of our tables is itself a view, with its indexes on the stored table."""

from bayesloom.engine.bql.commands.reading import command
from bayesloom.engine.bql.commands.tables import read_table_name
from bayesloom.engine.bql.parser import Node
from bayesloom.engine.bql.statement import Piece, Statement
from bayesloom.engine.bql.syntax import Cursor, nest, tokens_of
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.errors import Error


@command
def change_view(statement: Statement, change: Node) -> object:
    cursor = Cursor(nest(statement.tokens(change)))
    cursor.until({"VIEW"})
    cursor.expect("VIEW IF EXISTS", "VIEW IF NOT EXISTS", "VIEW")
    if (token := read_table_name(cursor)) is not None and statement.workspace.tables.find(unquote(token)):
        raise Error(f"{unquote(token)!r} is a table, not a view.", token.start_pos)
    return statement.run_query(change)


@command
def change_index(statement: Statement, change: Node) -> object:
    workspace, cursor = statement.workspace, Cursor(nest(statement.tokens(change)))
    is_creation = cursor.sees("CREATE")
    cursor.until({"ON" if is_creation else "INDEX"})
    cursor.expect(*["ON"] if is_creation else ["INDEX IF EXISTS", "INDEX"])
    head = tokens_of(cursor.items[: cursor.position])
    if (token := read_table_name(cursor)) is None:
        return statement.run_query(change)
    target: list[Piece] = [[token]]
    if is_creation and workspace.tables.find(unquote(token)):
        target = [workspace.tables.stored(unquote(token))]
    elif not is_creation and workspace.tables.has_index(unquote(token)):
        target = ["bayesloom_rows.", [token]]
    return statement.run_query(head, *target, tokens_of(cursor.rest()))
