"""BQL's query forms. Each is one function, which reads its own syntax and returns a plain SELECT."""

from bayesloom.engine.bql import expressions
from bayesloom.engine.bql.forms import estimate, findings, infer, regress, reports, simulate, synthesize

__all__ = ["estimate", "expressions", "findings", "infer", "regress", "reports", "simulate", "synthesize"]
