"""REGRESS: a linear summary of a population."""

from bayesloom.engine.bql.forms.reports import as_report, read_request
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.syntax import Cursor, Items
from bayesloom.engine.errors import located
from bayesloom.engine.inference import regression


@form("REGRESS")
def regress(compiler: Compiler, cursor: Cursor) -> Items:
    reader = read_request(compiler, cursor)
    subject, offset, target = reader.subject, reader.offset, reader.variable()
    reader.expect("GIVEN")
    predictors = reader.variables() or range(len(subject.variables))
    n_rows = reader.samples(regression.DEFAULT_ROWS)
    reader.finish("USING", "BY")
    with located(offset):
        table = regression.regress(
            subject.ensemble, subject.variables, target, predictors, n_rows, subject.steady_rng()
        )
    return as_report(subject, table, cursor.rest())
