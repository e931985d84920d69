"""Each model expression, on two models that are small enough to work out by hand.

Model 0 has one view. Its clusters weigh 0.5 and 0.5, and hold rows {1, 2} and {3, 4}:
    P(a = p) = 0.9, 0.2;  P(b = u) = 0.8, 0.3;  x ~ N(0, 1), N(4, 1).
Model 1 has `a` alone, with P(a = p) = 0.4. Its other view's clusters weigh 0.25 and 0.75, and hold {1} and {2, 3, 4}:
    P(b = u) = 0.6, 0.4;  x ~ N(0, 1), N(2, 2).
"""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import bayesloom
from bayesloom.engine.pool import PooledEnsemble, SingleModelEnsemble
from bayesloom.engine.protocol import Density

A, B, X = range(3)


class Mixtures(Density):
    """The model protocol in the plainest way: each view is weights, and a distribution per variable and cluster."""

    def __init__(self, *views):
        self.views, self.direct_dependence = views, np.zeros((3, 3))
        self.n_clusters = np.array([len(weights) for weights, _, _ in views])
        self.view_of = np.array([next(v for v, (_, parts, _) in enumerate(views) if j in parts) for j in (A, B, X)])

    @property
    def partition(self):
        return self

    def independent_groups(self, n_variables):
        return self.view_of

    def joint(self, view, row, event=None):
        weights, parts, _ = self.views[view]
        for j, laws in parts.items():
            if not np.isnan(row[j]):
                weights = weights * np.array([law.pdf(row[j]) if j == X else law.pmf(row[j]) for law in laws])
            if event and j in event:
                lows, highs = event[j].T
                weights = weights * np.array([(law.cdf(highs) - law.cdf(lows - (j != X))).sum() for law in laws])
        return np.asarray(weights)

    def log_probability(self, rows, event=None):
        return np.log([np.prod([self.joint(v, row, event).sum() for v in range(len(self.views))]) for row in rows])

    def posterior(self, row, target):
        weights = self.joint(self.view_of[target], np.where(np.arange(3) == target, np.nan, row))
        return weights / weights.sum(), self.views[self.view_of[target]][1][target]

    def predict_labels(self, rows, target):
        posteriors = [self.posterior(row, target) for row in rows]
        return np.array([weights @ [law.pmf([0, 1]) for law in laws] for weights, laws in posteriors])

    def predict_numbers(self, rows, target):
        return Numbers([self.posterior(row, target) for row in rows])

    def clusters(self, view, rowids):
        return np.array([dict(enumerate(self.views[view][2], 1)).get(rowid, -1) for rowid in rowids])

    def sample_clusters(self, view, rows, rng):
        return np.array([self.joint(view, row).argmax() for row in rows])


class Numbers:
    def __init__(self, mixtures):
        self.cdfs = [lambda x, w=weights, laws=laws: w @ [law.cdf(x) for law in laws] for weights, laws in mixtures]

    def cdf(self, values):
        return np.array([cdf(value) for cdf, value in zip(self.cdfs, values, strict=True)])

    def quantile(self, level):
        return np.array([optimize.brentq(lambda x, cdf=cdf: cdf(x) - level, -50, 50) for cdf in self.cdfs])


def coins(*first_label):
    return [stats.bernoulli(1 - share) for share in first_label]


MODELS = [
    Mixtures(([0.5, 0.5], {A: coins(0.9, 0.2), B: coins(0.8, 0.3), X: [stats.norm(0), stats.norm(4)]}, [0, 0, 1, 1])),
    Mixtures(
        ([1.0], {A: coins(0.4)}, [0, 0, 0, 0]),
        ([0.25, 0.75], {B: coins(0.6, 0.4), X: [stats.norm(0), stats.norm(2, 2)]}, [0, 1, 1, 1]),
    ),
]
N = stats.norm
P_A = (0.55 + 0.4) / 2
P_AB = (0.5 * 0.9 * 0.8 + 0.5 * 0.2 * 0.3 + 0.4 * 0.45) / 2
P_B = (0.55 + 0.45) / 2
P_X = (0.5 * N.pdf(1) + 0.5 * N.pdf(1, 4) + 0.25 * N.pdf(1) + 0.75 * N.pdf(1, 2, 2)) / 2
P_HIGH = (0.5 * N.sf(1) + 0.5 * N.sf(1, 4) + 0.25 * N.sf(1) + 0.75 * N.sf(1, 2, 2)) / 2
P_A_HIGH = (0.45 * N.sf(1) + 0.1 * N.sf(1, 4) + 0.4 * (0.25 * N.sf(1) + 0.75 * N.sf(1, 2, 2))) / 2
AB_IN_MODEL_0 = np.array([[0.39, 0.16], [0.16, 0.29]])
INFORMATION_0 = stats.entropy(AB_IN_MODEL_0.ravel(), np.outer([0.55, 0.45], [0.55, 0.45]).ravel())
XS = [0.1234567, 1.0, 3.7654321, 4.3210987]


@pytest.fixture(scope="module")
def ask():
    with bayesloom.connect() as db:
        db.import_frame("t", pd.DataFrame({"a": ["p", "p", "q", None], "b": ["u", "v", "v", "u"], "x": XS}))
        db.execute("""CREATE POPULATION p FOR t (a, b NOMINAL; x NUMERICAL);
            CREATE GENERATOR g FOR p; INITIALIZE 2 MODELS FOR g""")
        db.workspace.ensembles.of = lambda population, generator, numbers, plain=False: PooledEnsemble(
            [SingleModelEnsemble(MODELS[number]) for number in numbers or (0, 1)]
        )
        yield lambda query: db.execute(query).astype(float).to_numpy().squeeze()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("DEPENDENCE PROBABILITY OF a WITH b", 0.5),
        ("DEPENDENCE PROBABILITY OF x WITH b", 1),
        ("PROBABILITY DENSITY OF a = 'p'", P_A),
        ("PROBABILITY DENSITY OF x = 1", P_X),
        ("LOG PROBABILITY DENSITY OF x = 1", np.log(P_X)),
        ("PROBABILITY DENSITY OF (a = 'p', b = 'u')", P_AB),
        ("PROBABILITY DENSITY OF a = 'p' GIVEN (b = 'u')", P_AB / P_B),
        ("PROBABILITY DENSITY OF a = 'p' GIVEN (b = NULL)", P_A),
        ("PROBABILITY DENSITY OF a = 'p' GIVEN (x > 1)", P_A_HIGH / P_HIGH),
        ("PROBABILITY DENSITY OF a = 'p' GIVEN (b IN ('u', 'v'))", P_A),
        ("PROBABILITY DENSITY OF (a = 'p', b = NULL)", np.nan),
        ("PROBABILITY OF (x > 1)", P_HIGH),
        ("PROBABILITY OF (1 < x)", P_HIGH),
        ("PROBABILITY OF (NOT 1 >= x > -100)", P_HIGH),
        ("PROBABILITY DENSITY OF a = 'p' GIVEN (2 - 1 <= x < 100)", P_A_HIGH / P_HIGH),
        ("PROBABILITY OF (NOT x > 1)", 1 - P_HIGH),
        ("PROBABILITY OF (x NOT BETWEEN -100 AND 1)", P_HIGH),
        ("PROBABILITY OF (x > 1 AND a = 'p')", P_A_HIGH),
        ("PROBABILITY OF (x > 1 OR a = 'p')", P_HIGH + P_A - P_A_HIGH),
        ("PROBABILITY OF (x >= 1) GIVEN (a <> 'q')", P_A_HIGH / P_A),
        ("PROBABILITY OF (x > 1) GIVEN (x > 2)", 1),
        ("PROBABILITY OF (x > 2 AND x < 1)", 0),
        ("MUTUAL INFORMATION OF a WITH b", INFORMATION_0 / 2),
        ("ENTROPY OF a", (stats.entropy([0.55, 0.45]) + stats.entropy([0.4, 0.6])) / 2),
        ("MUTUAL INFORMATION OF a WITH a", (stats.entropy([0.55, 0.45]) + stats.entropy([0.4, 0.6])) / 2),
        # Conditions do not reweight the models here.
        ("ENTROPY OF a GIVEN (b = 'u')", (stats.entropy([0.39, 0.16]) + stats.entropy([0.4, 0.6])) / 2),
        ("PROBABILITY OF (MUTUAL INFORMATION OF a WITH b > 0.01)", 0.5),
        ("SIMILARITY OF (rowid = 1) TO (rowid = 2) IN THE CONTEXT OF a", 1),
        ("SIMILARITY OF (rowid = 1) TO (b = 'v') IN THE CONTEXT OF x", 0.5),
        ("SIMILARITY OF (rowid = 1) TO (rowid = 2)", (1 + (1 + 0) / 2) / 2),
        ("PREDICTIVE RELEVANCE OF (rowid = 2) TO EXISTING ROWS (rowid > 2) IN THE CONTEXT OF b", 0.5),
    ],
)
def test_constant(ask, expression, expected):
    np.testing.assert_allclose(ask(f"ESTIMATE {expression} BY p"), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("PREDICTIVE PROBABILITY OF a", [P_A, P_A, 1 - P_A, np.nan]),
        ("PREDICTIVE PROBABILITY OF (a, b)", [P_AB, P_A - P_AB, 1 - P_A - P_B + P_AB, P_B]),
        ("PREDICTIVE PROBABILITY OF b GIVEN (a)", [P_AB / P_A, 1 - P_AB / P_A, 1 - (P_B - P_AB) / (1 - P_A), P_B]),
        ("PROBABILITY DENSITY OF b = 'u' GIVEN (a = a)", [P_AB / P_A, P_AB / P_A, (P_B - P_AB) / (1 - P_A), P_B]),
        (
            "SURPRISAL OF a GIVEN (b)",
            -np.log([[0.39 / 0.55, 0.16 / 0.45, 0.29 / 0.45, np.nan], [0.4, 0.4, 0.6, np.nan]]).mean(0),
        ),
        ("SIMILARITY TO (rowid = 2) IN THE CONTEXT OF b", [0.5, 1, 0.5, 0.5]),
        ("PREDICTIVE RELEVANCE TO EXISTING ROWS (rowid IN (2, 3)) IN THE CONTEXT OF x", [0, 0.5, 0.5, 0.5]),
        ("PREDICTIVE RELEVANCE TO HYPOTHETICAL ROWS WITH VALUES ((x = 9)) IN THE CONTEXT OF x", [0, 0.5, 1, 1]),
        # In model 1 the imagined row has no value in the view of a, so only the existing row counts.
        (
            """PREDICTIVE RELEVANCE TO EXISTING ROWS (rowid = 1) AND HYPOTHETICAL ROWS WITH VALUES ((x = 9))
            IN THE CONTEXT OF a""",
            [0.5, 0.5, 0.5, 0.5],
        ),
    ],
)
def test_for_each_row(ask, expression, expected):
    np.testing.assert_allclose(ask(f"ESTIMATE {expression} FROM p"), expected, rtol=1e-9)


def test_a_range_may_read_the_row(ask):
    assert ask("ESTIMATE PROBABILITY OF (x > x) FROM p")[1] == pytest.approx(P_HIGH)


def test_models_can_be_chosen(ask):
    assert ask("ESTIMATE PROBABILITY DENSITY OF a = 'p' BY p USING MODEL 1") == pytest.approx(0.4)
    assert ask("ESTIMATE PROBABILITY OF (MUTUAL INFORMATION OF a WITH b > 0.01) BY p USING MODEL 0") == 1


def test_each_model_gives_its_own_information(ask):
    assert ask("SIMULATE MUTUAL INFORMATION OF a WITH b FROM MODELS OF p").tolist() == [pytest.approx(INFORMATION_0), 0]


def test_one_model_gives_its_own_clusters_and_views(ask):
    assert ask("ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF x FROM p USING MODEL 1").tolist() == [1, 0, 0, 0]
    assert ask("ESTIMATE CONSENSUS VIEW FROM VARIABLES OF p USING MODEL 1").tolist() == [1, 0, 0]


def test_pairs_of_rows_come_in_order(ask):
    pairs = ask("ESTIMATE SIMILARITY IN THE CONTEXT OF x FROM PAIRWISE p")
    assert pairs[:, :2].tolist() == [[first, second] for first in (1, 2, 3, 4) for second in (1, 2, 3, 4)]
    assert pairs[:, 2].reshape(4, 4).tolist() == [[1, 0.5, 0, 0], [0.5, 1, 0.5, 0.5], [0, 0.5, 1, 1], [0, 0.5, 1, 1]]


def test_a_label_is_predicted_from_the_other_cells_with_models_weighed_equally(ask):
    clusters = np.array([0.8 * N.pdf(XS[3]), 0.3 * N.pdf(XS[3], 4)])
    chance_of_q = (clusters @ [0.1, 0.8] / clusters.sum() + 0.6) / 2
    row = "FROM p WHERE rowid = 4"
    assert ask(f"SELECT a = 'q', k FROM (INFER EXPLICIT PREDICT a CONFIDENCE k {row})") == pytest.approx(
        [1, chance_of_q]
    )
    assert ask(f"SELECT a = 'q' FROM (INFER a WITH CONFIDENCE {chance_of_q - 0.01} {row})") == 1
    assert ask(f"SELECT a IS NULL FROM (INFER a WITH CONFIDENCE {chance_of_q + 0.01} {row})") == 1


def test_a_number_is_predicted_by_its_median(ask):
    def density(x):
        first = (0.72 * N.pdf(x) + 0.06 * N.pdf(x, 4)) / 0.78
        return (first + (0.15 * N.pdf(x) + 0.3 * N.pdf(x, 2, 2)) / 0.45) / 2

    cdfs = [
        lambda x: (0.72 * N.cdf(x) + 0.06 * N.cdf(x, 4)) / 0.78,
        lambda x: (0.15 * N.cdf(x) + 0.3 * N.cdf(x, 2, 2)) / 0.45,
    ]
    median, confidence, low, high = ask("INFER EXPLICIT PREDICT x CONFIDENCE k INTERVAL 0.6 FROM p WHERE rowid = 1")
    reach = np.std(XS) / 4
    assert integrate.quad(density, -30, median)[0] == pytest.approx(0.5)
    assert integrate.quad(density, median - reach, median + reach)[0] == pytest.approx(confidence)
    # The ends are the quantiles of the models' average, as the median is.
    for end, level in ((low, 0.2), (high, 0.8)):
        assert np.mean([cdf(end) for cdf in cdfs]) == pytest.approx(level)
