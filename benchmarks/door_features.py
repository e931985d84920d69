"""Each feature, as each door asks for it. The doors are the Python classes, BQL and the workbench's panels.

The bare work is the engine's own call on encoded arrays, so this file alone imports the engine's internals.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesloom as bl
from bayesloom.engine.inference import densities, similarity
from bayesloom.engine.inference.conditions import select
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability
from bayesloom.engine.inference.explanation import explain
from bayesloom.engine.inference.information import DEFAULT_DRAWS, Information
from bayesloom.engine.inference.prediction import predict
from bayesloom.engine.inference.regression import regress

N_MODELS, N_IMPUTATIONS, OVERRIDDEN_ROWS = 4, 5, 400
# Each family's BQL, and the same model as a class.
FAMILIES = {
    "mixture": (
        "mixture(5, full)",
        lambda X, y: bl.GeneralMixtureModel.from_samples(bl.MultivariateNormal, 5, X, random_state=0),
    ),
    "kmeans": ("kmeans(5)", lambda X, y: bl.KMeans.from_samples(5, X, random_state=0)),
    "naive_bayes": ("naive_bayes(label0)", lambda X, y: bl.NaiveBayes.from_samples(bl.Normal, X, y)),
    "bayes_net": ("bayes_net", lambda X, y: bl.BayesianNetwork.from_samples(X)),
    "hmm": (
        "hmm(3, covariance = diagonal)",
        lambda X, y: bl.HiddenMarkovModel.from_samples(bl.Normal, 3, [X], random_state=0),
    ),
}


class Feature(NamedTuple):
    title: str
    bare: Callable[[], object] | None
    method: Callable[[], object] | None
    bql: str
    panel: str | None = None
    click: Callable[[object], object] = lambda panel: None


def messy_table(n_rows, n_columns, seed):
    """Numbers, amounts, counts and labels in three unrelated groups, and one more column that is the sum of two.

    A tenth of each amount and label is blank.
    """
    rng = np.random.default_rng(seed)
    groups = [rng.choice(size, n_rows, p=rng.dirichlet(np.full(size, 3.0))) for size in (4, 7, 11)]
    columns = {}
    for j in range(n_columns // 4):
        group = groups[j % len(groups)]
        effects = rng.normal(0, 1.5, (4, group.max() + 1))[:, group] + rng.normal(size=(4, n_rows))
        is_blank = rng.random((2, n_rows)) < 0.1
        columns[f"number{j}"] = effects[0]
        columns[f"amount{j}"] = np.where(is_blank[0], np.nan, np.exp(effects[1] / 2))
        columns[f"count{j}"] = rng.poisson(20 * np.exp(effects[2] / 4))
        labels = pd.Series(np.digitize(effects[3], np.linspace(-2, 2, 3 + 2 * j))).map("kind {}".format)
        columns[f"label{j}"] = labels.mask(is_blank[1])
    return pd.DataFrame(columns).assign(total=columns["count0"] + columns["count1"])


def fitting_script(population, table, limit=""):
    return f"""
        CREATE POPULATION {population} FOR {table} (GUESS (*)); CREATE GENERATOR {population}_g FOR {population};
        INITIALIZE {N_MODELS} MODELS FOR {population}_g; ANALYZE {population}_g {limit} WAIT"""


def one_off_features(frame, model):
    """Features that fit something, or whose answers are remembered. Each builds on those before it.

    `model` is not fitted yet, and the database has only the table `frame`. The class is the thinnest door to this
    work, so no bare call is timed.
    """

    def press_start(panel):
        panel.n_models.value = N_MODELS
        panel.start()
        panel.wait()

    def choose_direct(panel):
        panel.measure.value = "Direct"

    def ask_for_imputations(panel):
        panel.imputations.value = N_IMPUTATIONS
        return panel.filled

    def press_synthesize(panel):
        panel.synthesize()
        panel.wait()

    def press_compare(panel):
        panel.compare()
        panel.wait()

    def ask_through_override():
        model.override("number0", ["count0", "amount0"], "linear_regression")
        return model.predict(frame[:OVERRIDDEN_ROWS], "amount0")

    def feature(title, *doors):
        return Feature(title, None, *doors)

    return [
        feature(
            "Guess, fit and find rules", lambda: model.fit(frame), fitting_script("p", "frame"), "Analyze", press_start
        ),
        feature("Check the models", model.check, "CHECK MODELS OF p"),
        feature(
            "List rules and exceptions",
            lambda: (model.rules(), model.exceptions()),
            "LIST RULES OF p; LIST EXCEPTIONS OF p",
        ),
        feature("Strength, all pairs", model.strength, "ESTIMATE STRENGTH FROM PAIRWISE VARIABLES OF p", "Dependence"),
        feature("Segments", model.describe_segments, "LIST SEGMENTS OF p", "Segments"),
        feature(
            "Consensus clusters",
            lambda: model.clusters("number0"),
            "ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF number0 FROM p",
            "Clusters",
        ),
        feature(
            "Suspects, with their networks",
            model.suspects,
            "LIST SUSPECTS OF p",
            "Suspects",
        ),
        feature(
            "Drivers, and four effects",
            lambda: model.effects("total", model.drivers("total").index[:4].tolist()),
            "LIST DRIVERS OF total BY p; LIST EFFECTS OF (count0, count1, number0, number1) ON total BY p",
            "Drivers",
        ),
        feature(
            "Direct strength, all pairs",
            lambda: model.strength(direct=True),
            "ESTIMATE DIRECT STRENGTH FROM PAIRWISE VARIABLES OF p",
            "Dependence",
            choose_direct,
        ),
        feature(
            f"{N_IMPUTATIONS} imputations",
            lambda: model.imputations(frame, N_IMPUTATIONS),
            f"INFER * FROM {N_IMPUTATIONS} IMPUTATIONS OF p",
            "Fill blanks",
            ask_for_imputations,
        ),
        feature(
            "Regress, with blanks imputed",
            lambda: model.regress("number0", ["amount0", "count0"], interval=0.95),
            "REGRESS number0 GIVEN (amount0, count0) BY p",
        ),
        feature(
            "Synthesize, with the report",
            lambda: bl.synthesize(frame, random_state=0),
            "SYNTHESIZE FROM p; SYNTHESIZE REPORT FROM p",
            "Share",
            press_synthesize,
        ),
        feature("Compare generators", None, "COMPARE GENERATORS FOR p", "Compare", press_compare),
        feature(
            "Override, and predict its input",
            lambda: (ask_through_override(), model.drop_override("number0")),
            f"""ALTER GENERATOR p_g OVERRIDE MODEL FOR number0 GIVEN count0, amount0 USING linear_regression;
            INFER EXPLICIT PREDICT amount0 CONFIDENCE k FROM p WHERE rowid <= {OVERRIDDEN_ROWS};
            ALTER GENERATOR p_g DROP OVERRIDE FOR number0""",
        ),
    ]


def crosscat_features(frame, model, path):
    """Queries that are worked out afresh at each call. `path` is the frame as a CSV file."""
    ensemble, dataset = model._ensemble, model._dataset
    cells = {j: dataset.column(j) for j in range(frame.shape[1])}
    rows = np.column_stack(list(cells.values()))
    variables, rowids, rng = dataset.variables, dataset.rowids, np.random.default_rng(0)
    n_rows, n_columns = frame.shape
    number, amount, _, label = range(4)
    pairs = np.divmod(np.arange(n_columns**2), n_columns)
    positive = {number: np.array([[0, np.inf]])}

    def information():
        return Information(ensemble, variables, rng, DEFAULT_DRAWS, {}, {})

    def fill():
        return [predict(ensemble, variables, select(cells, np.isnan(rows[:, j])), j) for j in range(1, n_columns, 2)]

    def suppose(panel):
        panel.given = {"number0": (0.0, 9.0)}

    return [
        Feature(
            "Import a CSV file",
            lambda: pd.read_csv(path),
            None,
            f"CREATE TABLE t FROM '{path}'; DROP TABLE t",
        ),
        Feature(
            "Dependence, all pairs",
            lambda: dependence_probability(ensemble),
            model.dependence,
            "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p",
        ),
        Feature(
            "Mutual information, all pairs",
            lambda: information().pairwise(*pairs),
            model.pairwise_information,
            "ESTIMATE MUTUAL INFORMATION FROM PAIRWISE VARIABLES OF p",
        ),
        Feature(
            "Correlation, all pairs",
            lambda: correlate(dataset, *pairs),
            model.correlation,
            "ESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF p",
        ),
        Feature(
            "Entropy of a column",
            lambda: information().between([number], [number]),
            lambda: model.entropy("number0"),
            "ESTIMATE ENTROPY OF number0 BY p",
        ),
        Feature(
            "Probability of a range",
            lambda: ensemble.log_probability(np.full((1, n_columns), np.nan), positive),
            lambda: model.probability({"number0": slice(0, None)}),
            "ESTIMATE PROBABILITY OF (number0 >= 0) BY p",
        ),
        Feature(
            "Log-density, each row",
            lambda: ensemble.log_probability(rows),
            lambda: model.log_probability(frame),
            "ESTIMATE LOG PREDICTIVE PROBABILITY OF (*) FROM p",
        ),
        Feature(
            "Surprisal of a column",
            lambda: densities.surprisals(ensemble, n_columns, cells, [number]),
            lambda: model.surprisal(frame, "number0"),
            "ESTIMATE SURPRISAL OF number0 FROM p",
        ),
        Feature(
            "Simulate as many rows",
            lambda: ensemble.sample(n_rows, rng, event=positive),
            lambda: model.sample(n_rows, {"number0": slice(0, None)}),
            f"SIMULATE * FROM p GIVEN number0 >= 0 LIMIT {n_rows}",
            "What if",
            suppose,
        ),
        Feature("Fill every blank", fill, lambda: model.impute(frame), "INFER * FROM p", "Fill blanks"),
        Feature(
            "Predict a label",
            lambda: predict(ensemble, variables, cells, label),
            lambda: model.predict(frame, "label0"),
            "INFER EXPLICIT PREDICT label0 CONFIDENCE k FROM p",
        ),
        Feature(
            "Predict a number, with interval",
            lambda: predict(ensemble, variables, cells, amount, 0.25, 0.9),
            lambda: model.predict(frame, "amount0", 0.9),
            "INFER EXPLICIT PREDICT amount0 CONFIDENCE k INTERVAL 0.9 FROM p",
        ),
        Feature(
            "Explain a prediction",
            lambda: explain(ensemble, variables, rows[6], number, rng),
            lambda: model.explain(frame.iloc[6], "number0"),
            "EXPLAIN PREDICTION OF number0 FOR (rowid = 7) BY p",
        ),
        Feature(
            "Regress on simulated rows",
            lambda: regress(lambda: ensemble, dataset, number, range(n_columns), rng, 1000),
            lambda: model.regress("number0", n_samples=1000),
            "REGRESS number0 GIVEN (*) USING 1000 SAMPLES BY p",
        ),
        Feature(
            "Similarity to a row",
            lambda: similarity.similarity(ensemble, dataset, rowids, rowids[6:7], None),
            lambda: model.similarity(6),
            "ESTIMATE SIMILARITY TO (rowid = 7) FROM p",
            "Similar rows",
        ),
        Feature(
            "Predictive relevance",
            lambda: similarity.relevance(ensemble, rowids, rowids[:2], rows[:0], number, rng),
            lambda: model.relevance("number0", [0, 1]),
            "ESTIMATE PREDICTIVE RELEVANCE TO EXISTING ROWS (rowid < 3) IN THE CONTEXT OF number0 FROM p",
        ),
    ]


def family_features(family, frame, db):
    """On the columns without blanks. The bare work is the class's, on arrays of numbers."""
    using, make = FAMILIES[family]
    numbers, y = frame.filter(like="number"), frame["label0"].fillna("none")
    X, codes, table = numbers.to_numpy(), y.factorize()[0], f"{family}_rows"
    db.import_frame(table, numbers.assign(label0=y) if family == "naive_bayes" else numbers)
    db.execute(
        f"CREATE POPULATION {family} FOR {table} (GUESS (*)); CREATE GENERATOR {family} FOR {family} USING {using}"
    )
    db.execute(f"INITIALIZE 1 MODEL FOR {family}; ANALYZE {family}")
    on_array, on_frame = make(X, codes), make(numbers, y)
    n_draws = (1, len(X)) if family == "hmm" else (len(X),)
    return [
        Feature(
            f"{family}: fit",
            lambda: make(X, codes),
            lambda: make(numbers, y),
            f"DROP MODELS FROM {family}; INITIALIZE 1 MODEL FOR {family}; ANALYZE {family} WAIT",
        ),
        Feature(
            f"{family}: log-density",
            lambda: on_array.log_probability([X] if family == "hmm" else X),
            lambda: on_frame.log_probability(numbers),
            f"ESTIMATE LOG PREDICTIVE PROBABILITY OF ({', '.join(numbers)}) FROM {family} MODELED BY {family}",
        ),
        Feature(
            f"{family}: simulate",
            lambda: on_array.sample(*n_draws),
            lambda: on_frame.sample(*n_draws),
            f"SIMULATE * FROM {family} MODELED BY {family} LIMIT {len(X)}",
        ),
    ]
