"""Each keyword of the manual's statements is misspelt in turn, and the error has to name it."""

import re
from pathlib import Path

import pytest
from bql.keywords import all_keywords

import bayesloom
from bayesloom.engine.bql.duckdb_words import sql_keywords
from bayesloom.engine.bql.misspellings import edit_distance
from bayesloom.engine.bql.script import split_script

DOCS = Path(__file__).parent.parent.parent / "docs"


def slips(word):
    """A letter dropped, doubled or changed, and two swapped. One that spells another keyword is no misspelling."""
    middle = len(word) // 2
    start, letter, end = word[:middle], word[middle], word[middle + 1 :]
    made = [start + end, start + letter * 2 + end, start + "Q" + end, start[:-1] + letter + start[-1] + end]
    return [slip for slip in dict.fromkeys(made) if len(slip) > 1 and slip not in {*all_keywords(), *sql_keywords()}]


def statements(page):
    """Each statement of a page, with the connection as it is just before. The statement is then run."""
    blocks = re.findall(r"^```(python|sql)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    variables = {}
    for language, code in blocks[: 1 + max(place for place, block in enumerate(blocks) if block[0] == "sql")]:
        if language == "python":
            exec(code, variables)
        for step in split_script(code) if language == "sql" else ():
            start = step.dot.offset if step.dot else step.tokens[0].start_pos
            text = code[start : step.tokens[-1].end_pos if step.tokens else code.index("\n", start)]
            yield variables["db"], text
            variables["db"].execute(text)


def complaint(db, statement):
    """None if it runs. Whatever it does is undone."""
    db.execute("BEGIN")
    try:
        db.execute(statement)
    except bayesloom.Error as error:
        return error
    finally:
        db.execute("ROLLBACK")


@pytest.mark.parametrize("page", ["bql", "commands", "rules", "overrides"])
def test_a_misspelt_keyword_is_named_with_the_nearest(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    missed, n_tried = [], 0
    for db, statement in statements(DOCS / f"{page}.md"):
        # A first fit is made here, where no ROLLBACK undoes it.
        for generator in db.workspace.catalog.generators():
            if db.workspace.catalog.models(generator):
                db.workspace.ensembles.of(db.workspace.catalog.population_of(generator), generator, None)
        for token in [token for token in split_script(statement)[0].tokens if token in all_keywords()]:
            # The kinds of slip take turns.
            slip, n_tried = slips(token)[n_tried % len(slips(token))], n_tried + 1
            error = complaint(db, misspelt := statement[: token.start_pos] + slip + statement[token.end_pos :])
            if not (error and error.offset == token.start_pos and re.search(rf"{slip}.*\b{token}\b", error.message)):
                missed.append(f"{misspelt}: {error and error.message}")
    assert n_tried > 10
    assert missed == []


@pytest.mark.parametrize(
    ("left", "right", "distance"),
    [("FROM", "FROM", 0), ("FORM", "FROM", 1), ("NULLL", "NULL", 1), ("KITTEN", "SITTING", 3), ("", "AS", 2)],
)
def test_edit_distance(left, right, distance):
    assert edit_distance(left, right) == edit_distance(right, left) == distance
