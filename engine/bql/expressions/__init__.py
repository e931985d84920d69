"""The model expressions. Each is one function, which reads its own syntax and says how to evaluate it in bulk."""

from bayesloom.engine.bql.expressions import densities, findings, rows, variables

__all__ = ["densities", "findings", "rows", "variables"]
