import re
from importlib import resources

import pytest
from IPython.core.completer import provisionalcompleter

from bayesloom.engine.bql.vocabulary import keywords


@pytest.fixture
def complete(nb):
    """What the cell would become, for each completion offered at its end."""
    nb.variables["penguins"] = nb.variables["penguins"].rename(columns={"body_mass_g": "body mass"})
    nb.run("%bql CREATE TABLE birds FROM penguins; CREATE POPULATION flock FOR birds (GUESS (*))")
    nb.run("%bql CREATE GENERATOR learner FOR flock; CREATE TABLE other AS SELECT 1 AS bill_paid")

    def complete(text):
        with provisionalcompleter():
            return [text[: found.start] + found.text for found in nb.shell.Completer.completions(text, len(text))]

    return complete


def test_words_of_each_kind_are_completed(complete):
    for typed, completed in [
        ("%bql ESTIM", "%bql ESTIMATE"),
        ("x = %bql estimate depende", "x = %bql estimate dependence"),
        ("%%bql\nSELECT *\nFROM bir", "%%bql\nSELECT *\nFROM birds"),
        ("%%mml\nANALYZE lear", "%%mml\nANALYZE learner"),
        ("%bql ESTIMATE * FROM flo", "%bql ESTIMATE * FROM flock"),
        ("%bql SELECT birds.spec", "%bql SELECT birds.species"),
        ("%bql SELECT bod", '%bql SELECT "body mass"'),
        ('%bql SELECT "body m', '%bql SELECT "body mass"'),
        ("%bql SELECT :peng", "%bql SELECT :penguins"),
        ("%bql .scat", "%bql .scatter"),
        ("%%bql\n.nulli", "%%bql\n.nullify"),
        ("%bayesloom peng", "%bayesloom penguins"),
    ]:
        assert completed in complete(typed)


def test_columns_come_from_the_population_named(complete):
    assert {text.split()[-1] for text in complete("%bql ESTIMATE * FROM flock WHERE bill_")} == {
        "bill_length_mm",
        "bill_depth_mm",
    }


def test_python_is_left_alone(complete):
    assert not complete("ESTIM")
    assert "penguins" in complete("pengu")


def test_the_highlighter_knows_every_keyword():
    script = resources.files("bayesloom").joinpath("labextensions/bayesloom/static/highlight.js").read_text()
    highlighted = set(re.search(r"`([A-Z_\s]+)`", script)[1].split())
    assert {word.upper() for word in keywords()} <= highlighted
