"""The words of the language, for completion and highlighting."""

from bayesloom.engine.bql import forms, parser  # noqa: F401 - importing the forms registers them.
from bayesloom.engine.bql.reader import EXPRESSIONS
from bayesloom.engine.bql.sql import FORMS

# Those that neither a command's grammar nor the opening of a form or an expression has.
_INNER = """ACCURACY AND BELOW BETWEEN BY COLUMNS CONFIDENCE CONTEXT DESC DISTINCT EXISTING EXPLICIT GIVEN GROUP
HAVING HYPOTHETICAL IN INTERVAL IS JOIN LIMIT MODELED MODELLED NULL OFFSET ON ORDER PAIRWISE RARE ROWS SAMPLES SELECT
THE TO UNION USING VALUE VALUES VARIABLES WHERE WITH WITHIN"""


def keywords() -> list[str]:
    """In capitals, sorted."""
    return sorted({*parser.keywords(), *" ".join([_INNER, *FORMS, *EXPRESSIONS]).split()})
