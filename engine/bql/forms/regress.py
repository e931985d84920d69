"""REGRESS: a linear summary of a population."""

from bayesloom.engine.bql.compiler import Compiler, form
from bayesloom.engine.bql.forms.reports import as_report, read_request
from bayesloom.engine.bql.items import Items
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.errors import located
from bayesloom.engine.inference import regression


@form("REGRESS", then="<value>", clauses=["INTERVAL"])
def regress(compiler: Compiler, cursor: Cursor) -> Items:
    """`REGRESS y GIVEN variables [USING n SAMPLES] [INTERVAL p] BY population`."""
    reader = read_request(compiler, cursor)
    population, offset, target = reader.population, reader.offset, reader.variable()
    reader.expect("GIVEN")
    predictors = reader.variables() or range(len(population.variables))
    n_samples, interval = reader.samples(0) or None, regression.DEFAULT_INTERVAL
    if reader.accept("INTERVAL"):
        interval = reader.number("An interval's probability")
    reader.finish("BY")
    with located(offset):
        table = regression.regress(
            lambda: population.ensemble,
            population.dataset,
            target,
            predictors,
            population.repeatable_rng(),
            n_samples,
            interval,
        )
    return as_report(population, table, cursor.rest())
