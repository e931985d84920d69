"""REGRESS: a linear summary of a population."""

from bayesloom.engine.bql.forms.reports import as_report, read_request
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.syntax import Items
from bayesloom.engine.errors import located
from bayesloom.engine.inference import regression


@form("REGRESS", then="<value>", clauses=["INTERVAL"])
def regress(compiler: Compiler, cursor: Cursor) -> Items:
    reader = read_request(compiler, cursor)
    subject, offset, target = reader.subject, reader.offset, reader.variable()
    reader.expect("GIVEN")
    predictors = reader.variables() or range(len(subject.variables))
    n_samples, interval = reader.samples(0) or None, regression.DEFAULT_INTERVAL
    if reader.accept("INTERVAL"):
        interval = reader.number("An interval's probability")
    reader.finish("BY")
    with located(offset):
        table = regression.regress(
            lambda: subject.ensemble, subject.dataset, target, predictors, subject.steady_rng(), n_samples, interval
        )
    return as_report(subject, table, cursor.rest())
