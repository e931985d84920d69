"""Completion and highlighting know the words that queries are read by."""

import re
from pathlib import Path

from bayesloom.engine import bql, connection  # noqa: F401 - importing it registers the forms.
from bayesloom.engine.bql.vocabulary import keywords


def test_every_word_that_a_form_or_an_expression_reads_is_a_keyword():
    folder = Path(bql.__file__).parent
    files = [*folder.glob("forms/*.py"), *folder.glob("expressions/*.py"), folder / "given.py", folder / "subject.py"]
    phrases = [phrase for file in files for phrase in re.findall(r'"([A-Z][A-Z *,]+)"', file.read_text())]
    sql_types = {"ENUM", "BIGINT", "BOOLEAN", "DATE", "DOUBLE", "INTEGER", "VARCHAR"}
    token_types = {"NUMBER", "PARAMETER", "QUOTED", "SYMBOL", "WORD"}
    assert set(re.findall("[A-Z]+", " ".join(phrases))) - sql_types - token_types - set(keywords()) == set()
