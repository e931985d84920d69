import pytest
from IPython.core.completer import provisionalcompleter


@pytest.fixture
def complete(nb):
    """What the cell would become, for each completion offered at its end."""
    pytest.importorskip("IPython", "8.6", reason="Earlier versions cannot show a matcher the whole cell.")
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


def offered(complete, text):
    return [completed.removeprefix(text) for completed in complete(text)]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("%bql SELECT * FROM ", ["flock", "birds", "other", "learner", "penguins"]),
        ("%%bql\nSELECT 1;\nANALYZE ", ["learner"]),
        ("%%bql x <<\nESTIMATE * FROM flock MODELED BY ", ["learner"]),
        ("%bql ESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF ", ["flock"]),
        ("%bql ESTIMATE DEPENDENCE ", ["PROBABILITY"]),
        ("%bql INITIALIZE 4 MODELS FOR ", ["learner"]),
        ("%bql CREATE GENERATOR g FOR ", ["flock"]),
        ("%bql CREATE POPULATION q FOR ", ["birds", "other", "penguins"]),
        ("%bql SELECT * FROM birds ORDER BY ", ["species", "island"]),
        ("%bql CREATE GENERATOR g FOR flock USING ", ["crosscat"]),
        ("%bql CREATE GENERATOR g FOR flock USING crosscat(", ["refine"]),
        ("%bql CREATE POPULATION q FOR birds (IGNORE sex; year ", ["numerical", "magnitude"]),
        ("%bql ALTER POPULATION flock SET STATTYPE OF year TO ", ["numerical"]),
        ("%bql ALTER GENERATOR learner OVERRIDE MODEL FOR sex GIVEN year USING ", ["linear_regression"]),
        ("%bql CREATE TABLE u FROM 'u.csv' (HEADER = 2, ", ["DELIMITER"]),
    ],
)
def test_what_fits_comes_first(complete, typed, first):
    found = offered(complete, typed)
    assert found[: len(first)] == first
    assert len(found) < 60


def test_a_word_that_is_begun_is_completed_even_where_it_does_not_seem_to_fit(complete):
    assert offered(complete, "%bql SELECT * FROM bi") == ["rds", "ll_length_mm", "ll_depth_mm", "ll_paid"]


def test_options_are_completed(complete):
    assert offered(complete, "%bql .histogram_numerical --nor") == ["med"]
    assert offered(complete, "%%bql\n.guess_schema --") == ["reasons"]
    assert offered(complete, "%bql ANALYZE learner (QUI") == ["ET"]
    assert offered(complete, "%bql SELECT 1 -- a comment on bir") == []


def test_a_reserved_word_is_quoted(complete, nb):
    nb.run('%bql CREATE TABLE trial AS SELECT 1 AS "group"')
    assert complete("%bql SELECT * FROM trial WHERE gro")[0] == '%bql SELECT * FROM trial WHERE "group"'


def test_python_is_left_alone(complete):
    assert not complete("ESTIM")
    assert "penguins" in complete("pengu")
