"""The models beside scikit-learn, hmmlearn, pomegranate and pyAgrum, from equal starts and for equal iterations.

    python benchmarks/models.py [task[:shape number] ...]

The tasks are those of model_tasks.SHAPES, and `networks`; the default is all.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import public_data
import pyagrum
from harness import print_table, run_peer
from hmmlearn.hmm import GaussianHMM
from model_tasks import ITERATIONS, SHAPES, make, timed
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB

import bayesloom as bl

NETWORKS = [("alarm", 10_000), ("hepar2", 10_000), ("insurance", 100_000), ("asia", 1000)]


def naive_bayes(X, labels, centres, iterations):
    rows = X[:10_000]
    yield (
        "bayesloom",
        lambda: bl.NaiveBayes.from_samples(bl.Normal, X, labels),
        lambda m: m.log_probability(rows).mean(),
    )
    yield (
        "scikit-learn",
        lambda: GaussianNB().fit(X, labels),
        lambda m: np.logaddexp.reduce(m.predict_joint_log_proba(rows), axis=1).mean(),
    )


def mixture(X, labels, centres, iterations):
    (size, width), rows = centres.shape, X[:10_000]

    def ours():
        parts = [bl.MultivariateNormal(centre, np.eye(width)) for centre in centres]
        return bl.GeneralMixtureModel(parts).fit(X, max_iter=iterations, tol=None)

    start = {"means_init": centres, "weights_init": np.ones(size) / size, "precisions_init": [np.eye(width)] * size}
    theirs = GaussianMixture(size, max_iter=iterations, tol=0, init_params="random_from_data", **start)
    yield "bayesloom", ours, lambda model: model.score(rows)
    yield "scikit-learn", lambda: theirs.fit(X), lambda model: model.score(rows)


def hmm(X, labels, centres, iterations):
    (size, width), rows, lengths = centres.shape, np.concatenate(X), [X.shape[1]] * len(X)

    def ours():
        return bl.HiddenMarkovModel([bl.Normal(centre, 1) for centre in centres]).fit(X, max_iter=iterations, tol=None)

    def theirs():
        model = GaussianHMM(size, n_iter=iterations, tol=-np.inf, init_params="", implementation="scaling")
        model.startprob_, model.transmat_ = np.ones(size) / size, np.ones((size, size)) / size
        model.means_, model.covars_ = centres, np.ones((size, width))
        return model.fit(rows, lengths)

    yield "bayesloom", ours, lambda model: model.log_probability(X).sum() / len(rows)
    yield "hmmlearn", theirs, lambda model: model.score(rows, lengths) / len(rows)


def kmeans(X, labels, centres, iterations):
    def score(model):
        return model.score(X) / len(X)

    yield "bayesloom", lambda: bl.KMeans(init=centres).fit(X, max_iter=iterations, tol=None), score
    yield "scikit-learn", lambda: KMeans(len(centres), init=centres, max_iter=iterations, tol=0).fit(X), score


CONTESTANTS = {"naive_bayes": naive_bayes, "wide_mixture": mixture, "mixture": mixture, "hmm": hmm, "kmeans": kmeans}


def pomegranate(task, shape, **request):
    """It needs PyTorch, so it has an environment of its own."""
    return run_peer("pomegranate_models", ["pomegranate==1.1.2", "torch==2.13.0", "pandas"], (task, shape, request))


def row(title, results):
    """`results` maps each library to its seconds and score."""
    (seconds, score), peers = results.pop("bayesloom"), sorted(results, key=lambda peer: results[peer][0])
    shown = ", ".join(f"{p} {results[p][0]:.3g}" if np.isfinite(results[p][0]) else f"{p} slower" for p in peers)
    best_seconds, best_score = results[peers[0]]
    return title, f"{seconds:.3g}", shown, f"{best_seconds / seconds:.1f}", f"{score:.4f}", f"{best_score:.4f}"


def fits(task, shape):
    results = {}
    for name, fit, score in CONTESTANTS[task](*make(shape), ITERATIONS.get(task)):
        if name == "bayesloom":
            fit()  # Loads the compiled kernels.
        seconds, model = timed(fit)
        results[name] = seconds, score(model)
    results["pomegranate"] = pomegranate(task, shape, to_beat=seconds)
    return row(f"{task.removeprefix('wide_')} {' x '.join(f'{n:,}' for n in shape)}", results)


def networks(name, n_rows):
    path = public_data.network_file(name)
    ours, theirs = bl.BayesianNetwork.from_bif(path), pyagrum.loadBN(str(path))
    table = ours.sample(n_rows, random_state=0)

    def bic(parents):
        return -bl.BayesianNetwork.from_samples(table, parents=parents).bic(table) / (2 * n_rows)

    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(csv := str(Path(folder) / "rows.csv"), index=False)

        def climb():
            learner = pyagrum.BNLearner(csv, theirs)
            learner.useGreedyHillClimbing()
            learner.useScoreBIC()
            learner.useSmoothingPrior(1e-6)
            return learner.learnBN()

        peer_seconds, learned = timed(climb)
    edges = {node: [learned.variable(parent).name() for parent in learned.parents(node)] for node in table}
    bl.BayesianNetwork.from_samples(table)
    seconds, model = timed(lambda: bl.BayesianNetwork.from_samples(table))
    results = {"bayesloom": (seconds, bic(model.parents)), "pyAgrum": (peer_seconds, bic(edges))}
    yield row(f"structure, {name}, {n_rows:,} rows", results)

    rows = table[:10_000].mask(np.random.default_rng(1).random(table[:10_000].shape) < 0.5)
    evidence = [{node: label for node, label in each.items() if label == label} for each in rows.to_dict("records")]

    def propagate():
        engine, total = pyagrum.LazyPropagation(theirs), 0.0
        engine.setNumberOfThreads(1)  # On networks this small, its threads slow it down.
        for given in evidence:
            engine.setEvidence(given)
            total += sum(engine.posterior(node).max() for node in table if node not in given) + len(given)
        return total / rows.size

    ours.predict_proba(rows)
    seconds, posteriors = timed(lambda: ours.predict_proba(rows))
    score = np.mean([each.to_numpy().max(1) for each in posteriors.values()])
    yield row(f"posteriors, {name}, {len(rows):,} rows", {"bayesloom": (seconds, score), "pyAgrum": timed(propagate)})


def main(wanted):
    warnings.simplefilter("ignore")
    rows = []
    for task, _, number in (each.partition(":") for each in wanted or [*SHAPES, "networks"]):
        shapes = NETWORKS if task == "networks" else SHAPES[task]
        for shape in [shapes[int(number)]] if number else shapes:
            rows += networks(*shape) if task == "networks" else [fits(task, shape)]
    print_table(["Fit", "Seconds", "Peers' seconds", "Times faster", "Score", "Fastest peer's score"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
