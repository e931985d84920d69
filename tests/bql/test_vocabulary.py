"""Completion and highlighting know the words that statements are read by."""

import re
import textwrap

from bql.keywords import ROOT, all_keywords, words_read_in

from bayesloom.engine.bql.vocabulary import keywords


def test_every_word_that_a_form_or_an_expression_reads_is_outlined():
    files = "forms/*.py", "expressions/*.py", "given_clause.py", "population.py", "query_reader.py"
    lacking = words_read_in(*files) - set(keywords())
    assert not lacking, "Give these words to the decorator of the function that reads them, in `then` or `clauses`."


def test_the_highlighter_lists_every_keyword():
    """The list is generated: if it is out of date, this test rewrites it, and fails once."""
    path = ROOT / "nbext/labextensions/bayesloom/static/highlight.js"
    listed = textwrap.fill(" ".join(sorted(all_keywords())), 110, initial_indent=" " * 4, subsequent_indent=" " * 4)
    before = path.read_text()
    after, n_lists = re.subn(r"`[A-Z\s]+`", f"`{listed.lstrip()}`", before)
    assert n_lists == 1
    if after != before:
        path.write_text(after)
    assert after == before, f"The keywords in {path.name} are now up to date. Commit that file."
