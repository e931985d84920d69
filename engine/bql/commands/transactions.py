"""BEGIN, COMMIT and ROLLBACK, which cover models too."""

from bayesloom.engine.bql.commands.reading import command
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import Error
from bayesloom.engine.workspace import Workspace


@command
def begin(statement: Statement) -> None:
    workspace = statement.workspace
    _require_open(workspace, False)
    # What an earlier analysis saves must not fall inside the transaction, and be lost with it.
    with workspace.jobs.idle():
        _require_open(workspace, False)
        workspace.database.begin()


@command
def commit(statement: Statement) -> None:
    workspace = statement.workspace
    _require_open(workspace, True)
    with workspace.jobs.stopped_for_rollback() if workspace.database.state == "aborted" else workspace.database.lock:
        _require_open(workspace, True)
        workspace.database.commit()


@command
def rollback(statement: Statement) -> None:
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
