"""BEGIN, COMMIT and ROLLBACK, which cover models too."""

from bayesloom.engine.bql.command_reader import command
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Action, Statement
from bayesloom.engine.errors import Error
from bayesloom.engine.workspace import Workspace


@command("BEGIN [DEFERRED/IMMEDIATE/EXCLUSIVE] [TRANSACTION/WORK]", "START [TRANSACTION/WORK]")
def begin(cursor: Cursor) -> Action:
    return _begin


def _begin(statement: Statement) -> None:
    workspace = statement.workspace
    _require_open(workspace, False)
    # What an earlier analysis saves must not fall inside the transaction, and be lost with it.
    with workspace.jobs.idle():
        _require_open(workspace, False)
        workspace.database.begin()


@command("COMMIT/END [TRANSACTION/WORK]")
def commit(cursor: Cursor) -> Action:
    return _commit


def _commit(statement: Statement) -> None:
    workspace = statement.workspace
    _require_open(workspace, True)
    with workspace.jobs.stopped_for_rollback() if workspace.database.state == "aborted" else workspace.database.lock:
        _require_open(workspace, True)
        workspace.database.commit()


@command("ROLLBACK/ABORT [TRANSACTION/WORK]")
def rollback(cursor: Cursor) -> Action:
    return _rollback


def _rollback(statement: Statement) -> None:
    workspace = statement.workspace
    if workspace.database.state != "not committed":
        _require_open(workspace, True)
    with workspace.jobs.stopped_for_rollback() if workspace.database.in_transaction else workspace.database.lock:
        workspace.database.rollback()


def _require_open(workspace: Workspace, wanted: bool) -> None:
    if workspace.database.in_transaction != wanted:
        raise Error(
            "No transaction is open. Start one with BEGIN."
            if wanted
            else "A transaction is open already, and they do not nest. COMMIT or ROLLBACK it first."
        )
