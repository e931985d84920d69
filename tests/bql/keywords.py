"""BQL's keywords, found in the source of the functions that read them."""

import ast
import re
from functools import cache
from pathlib import Path

import bayesloom.engine.connection  # noqa: F401 - importing it registers the commands, forms and expressions.
from bayesloom.engine.bql.vocabulary import keywords

ROOT = Path(__file__).parent.parent.parent
_TAKE_PHRASES = {"accept", "expect", "sees", "skip"}


def words_read_in(*patterns):
    """The words of each phrase that some files of engine/bql pass to a cursor."""
    files = [file for pattern in patterns for file in (ROOT / "engine/bql").glob(pattern)]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _TAKE_PHRASES]
    phrases = [phrase.value for call in calls for phrase in call.args if isinstance(phrase, ast.Constant)]
    return set(re.findall("[A-Z]+", " ".join(phrases)))


@cache
def all_keywords():
    return {*keywords(), *words_read_in("commands/*.py")}
