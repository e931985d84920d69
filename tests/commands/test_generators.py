import json

import numpy as np
import pytest

from bayesloom.engine.bql.commands.dump import dump_models
from bayesloom.engine.families import FAMILIES
from bayesloom.engine.workspace.selection import select_generators

DEPENDENCE = "ESTIMATE DEPENDENCE PROBABILITY OF {} WITH {} BY p"


@pytest.mark.parametrize(
    "text",
    [
        "CREATE GENERATOR h FOR p USING cgpm",
        "CREATE GENERATOR IF NOT EXISTS h FOR p USING crosscat()",
        "CREATE METAMODEL h IF NOT EXISTS FOR p WITH BASELINE crosscat (SUBSAMPLE 10;)",
        "CREATE ANALYSIS SCHEMA h FOR p WITH BASELINE crosscat() USING loom",
        "CONVERT m TO h USING cgpm",
    ],
)
def test_spellings(modelled, text):
    modelled(text)
    assert modelled.value("SELECT backend FROM bayesdb_generator WHERE name = 'h'") == "crosscat"
    modelled("ALTER METAMODEL h RENAME TO k; DROP ANALYSIS SCHEMA k; DROP GENERATOR IF EXISTS k")
    assert modelled.column("SELECT name FROM bayesdb_generator") == ["m"]


def test_a_family_gets_its_arguments(modelled, monkeypatch):
    class Recorder:
        has_views = False

        def configure(self, arguments, keywords, variables):
            return {"got": [arguments, keywords, len(variables)]}

    monkeypatch.setitem(FAMILIES, "recorder", Recorder())
    modelled(
        """CREATE GENERATOR h FOR p USING Recorder(-3, x, Key = [1.5, 'a', ["b c", true]], k = :k) (SUBSAMPLE 9)""",
        {"k": 2},
    )
    settings = modelled.workspace.catalog.generator("h").settings
    assert settings.options == {"got": [[-3, "x"], {"key": [1.5, "a", ["b c", True]], "k": 2}, 4]}
    assert settings.subsample == 9
    assert [
        generator.name
        for generator in select_generators(modelled.workspace.catalog, modelled.workspace.catalog.population("p"))
    ] == ["m"]
    modelled.refuses("INITIALIZE 1 MODEL IF NOT EXISTS FOR m; ALTER GENERATOR h ENSURE * DEPENDENT", "Only CrossCat")


def test_a_subsample_is_spread_over_the_table_and_steady(db):
    db("CREATE TABLE u AS SELECT range::DOUBLE AS x FROM range(10000); CREATE POPULATION p FOR u (x NUMERICAL)")
    db("CREATE GENERATOR m FOR p (SUBSAMPLE 1000)")
    before = db.workspace.datasets.for_training(db.workspace.catalog.generator("m")).rowids
    db("INSERT INTO u VALUES (0)")
    assert (
        len(np.intersect1d(before, db.workspace.datasets.for_training(db.workspace.catalog.generator("m")).rowids))
        >= 999
    )
    # Each count is binomial, with a mean of 100 and a deviation of 9.5.
    for counts in (np.bincount((before - 1) // 1000), np.bincount(before % 10)):
        assert len(before) == 1000
        assert np.abs(counts - 100).max() < 35


def test_a_category_model_sets_the_support(modelled):
    modelled(
        "CREATE GENERATOR h FOR p (SET CATEGORY MODEL FOR n TO normal; SET CATEGORY MODEL FOR g USING categorical)"
    )
    modelled("INITIALIZE 2 MODELS FOR h")
    density = "ESTIMATE PROBABILITY DENSITY OF n = -1 BY p MODELED BY {}"
    assert modelled.value(density.format("h")) > 1e-6 > modelled.value(density.format("m"))


def test_convert_copies_the_models(fitted):
    fitted("CONVERT m TO h; ANALYZE m FOR 1 ITERATION")
    assert fitted.iterations() == [2, 2, 1, 1]


def test_models_keep_their_numbers(modelled):
    modelled("INITIALIZE 6 ANALYSES IF NOT EXISTS FOR m; DROP MODELS 0, 2-4 FROM m")
    assert modelled.column("SELECT modelno FROM bayesdb_generator_model") == [1, 5]
    modelled("DROP ANALYSES FROM m; DROP MODELS FROM m")
    modelled.refuses("ANALYZE m", "no models")


def test_ensure_lasts_through_analysis_until_overridden(modelled):
    modelled(
        "ALTER GENERATOR m ENSURE VARIABLES (x, y) INDEPENDENT, ENSURE (g, n) DEPENDENT; ANALYZE m FOR 10 ITERATIONS"
    )
    assert [modelled.value(DEPENDENCE.format(*pair)) for pair in ("xy", "gn")] == [0, 1]
    modelled("ALTER GENERATOR m MODELS (1) ENSURE VARIABLE x IN CONTEXT OF y")
    assert modelled.value(DEPENDENCE.format(*"xy")) == 0.5
    modelled("ALTER GENERATOR m ENSURE * DEPENDENT, ENSURE g IN SINGLETON VIEW")
    assert [modelled.value(DEPENDENCE.format(*pair)) for pair in ("xn", "xg")] == [1, 0]


def test_rows_and_concentrations_can_be_set(fitted):
    fitted(
        """ALTER GENERATOR m ENSURE ROWS (2, 4) IN CLUSTER OF ROW 1 WITHIN VIEW OF x,
        ENSURE ROW 5 IN SINGLETON CLUSTER WITHIN VIEW OF x, SET VIEW CONCENTRATION PARAMETER TO 2,
        SET ROW CLUSTER CONCENTRATION PARAMETER WITHIN VIEW OF x TO 0.25, RENAME TO h"""
    )
    dumped = json.loads(json.dumps(dump_models(fitted.workspace, "p")))
    assert dumped["labels"] == {"g": ["a", "b"]}
    for model in dumped["models"]:
        [view] = [view for view in model["views"] if "x" in view["variables"]]
        assert (model["generator"], model["view_concentration"], view["concentration"]) == ("h", 2, 0.25)
        assert view["clusters"][0] == view["clusters"][1] == view["clusters"][3]
        assert view["clusters"].count(view["clusters"][4]) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE GENERATOR M FOR p", "CREATE OR REPLACE GENERATOR"),
        ("CREATE GENERATOR h FOR p USING croscat", "Did you mean 'crosscat'"),
        ("CREATE GENERATOR h FOR p USING crosscat(k = 3)", "no arguments"),
        ("CREATE GENERATOR h FOR p (SUBSAMPLE 0)", "at least 1"),
        ("CREATE GENERATOR h FOR p (LATENT z NUMERICAL)", "VentureScript"),
        ("CREATE GENERATOR h FOR p USING cgpm (OVERRIDE MODEL FOR x GIVEN y USING linreg)", "no model named"),
        ("CREATE GENERATOR h FOR p (SET CATEGORY MODEL FOR x TO poisson)", "Choose from normal"),
        ("CREATE GENERATOR h FOR p (SET CATEGORY MODEL FOR spare TO normal)", "no variable"),
        ("CONVERT m TO m", "already"),
        ("INITIALIZE 3 MODELS FOR m", "IF NOT EXISTS"),
        ("INITIALIZE 0 MODELS FOR m", "from 1 to"),
        ("INITIALIZE 99999999 MODELS IF NOT EXISTS FOR m", "to 10,000"),
        ("DROP MODELS 1-2 FROM m", "no model 2"),
        ("ALTER GENERATOR m MODELS (0) RENAME TO h", "no MODELS"),
        ("ALTER GENERATOR m RENAME TO h, ENSURE ROW 99 IN SINGLETON CLUSTER WITHIN VIEW OF x", "no row 99"),
        ("ALTER GENERATOR m SET VIEW CONCENTRATION PARAMETER TO 0", "positive"),
        ("ANALYZE m (VARIABLES x; SKIP y)", "not both"),
        ("ANALYZE m (ROWS 61)", "no row 61"),
        ("ANALYZE m MODEL 2", "no model 2"),
        ("ANALYZE m FOR 1.5 ITERATIONS", "whole number"),
    ],
)
def test_mistakes(modelled, text, message):
    assert modelled.refuses(text, message).offset is not None
