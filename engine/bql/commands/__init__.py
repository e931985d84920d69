"""Statements that change the database. Each is run by the function named after its rule in commands.lark."""

from bayesloom.engine.bql.commands import analysis, data, edits, generators, populations, rows, tables, transactions
from bayesloom.engine.bql.commands.reading import COMMANDS

__all__ = ["COMMANDS", "analysis", "data", "edits", "generators", "populations", "rows", "tables", "transactions"]
