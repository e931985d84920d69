"""Statements that change the database. Each is run by the function named after its rule in commands.lark."""

# Importing a module registers its commands.
from bayesloom.engine.bql.commands import (  # noqa: F401
    analysis,
    data,
    edits,
    generators,
    guessing,
    populations,
    rows,
    tables,
    transactions,
    views,
)
