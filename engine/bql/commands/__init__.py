"""Statements that change the database.

Each is one function, which reads its syntax and returns the action that runs it. Every command of a script is read
before the first action runs.
"""

# Importing a module registers its commands.
from bayesloom.engine.bql.commands import (  # noqa: F401
    alter_generator,
    analysis,
    dot_commands,
    generators,
    guessing,
    populations,
    rows,
    tables,
    transactions,
    views,
)
