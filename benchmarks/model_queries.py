"""Scoring, predicting and sampling beside scikit-learn, hmmlearn, pomegranate and pyAgrum.

    python benchmarks/model_queries.py [task ...]

The tasks are those of model_tasks.QUERY_SHAPES, and `network`; the default is all.
"""

import sys
import warnings

import public_data
import pyagrum
from harness import print_table
from model_tasks import QUERY_SHAPES, QUERY_SIZES, make, query_inputs, timed
from models import CONTESTANTS, pomegranate

import bayesloom as bl

BUDGET = 0.1
# Each library's method for each query. A sample is as long as the input.
METHODS = {
    "bayesloom": {
        "predict": lambda model, X: model.predict(X),
        "predict_proba": lambda model, X: model.predict_proba(X),
        "log_probability": lambda model, X: model.log_probability(X),
        "sample": lambda model, X: model.sample(1, len(X)) if model.takes_sequences else model.sample(len(X)),
    },
    "scikit-learn": {
        "predict": lambda model, X: model.predict(X),
        "predict_proba": lambda model, X: model.predict_proba(X),
        "log_probability": lambda model, X: model.score_samples(X),
        "sample": lambda model, X: model.sample(len(X)),
    },
    "hmmlearn": {
        "predict": lambda model, X: model.predict(X),
        "predict_proba": lambda model, X: model.predict_proba(X),
        "log_probability": lambda model, X: model.score(X),
        # It takes a Python loop over the steps, so a long sample is timed from its first thousand.
        "sample": lambda model, X: model.sample(min(len(X), 1000)),
    },
}
QUERIES = {"naive_bayes": ["predict", "predict_proba"], "kmeans": ["predict"]}


def cell(seconds, peers):
    peer = min(peers, key=peers.get)
    return f"{1000 * seconds:.3g} ms, {peers[peer] / seconds:.1f}x {peer}"


def queries(task, shape):
    X, labels, centres = make(shape)
    names, seconds = QUERIES.get(task, list(METHODS["bayesloom"])), {}
    for library, fit, _ in CONTESTANTS[task](X, labels, centres, 2):
        model = fit()
        for number, rows in enumerate(query_inputs(X)):
            for name in names:
                least = timed(lambda: METHODS[library][name](model, rows), BUDGET)[0]  # noqa: B023
                scale = max(len(rows) / 1000, 1) if (library, name) == ("hmmlearn", "sample") else 1
                seconds.setdefault((name, number), {})[library] = least * scale
    for name, number, least in pomegranate(task, shape, queries=names):
        seconds[name, number]["pomegranate"] = least
    for name in names:
        each = [seconds[name, number] for number in range(2 * len(QUERY_SIZES))]
        title = f"{task} {shape[-2]} x {shape[-1]}, {name}"
        yield title, *(cell(times.pop("bayesloom"), times) for times in each)


def network(name="alarm"):
    path = public_data.network_file(name)
    ours, theirs = bl.BayesianNetwork.from_bif(path), pyagrum.loadBN(str(path))
    table, engine = ours.sample(1, random_state=0), pyagrum.LazyPropagation(theirs)
    engine.setNumberOfThreads(1)
    given = table.iloc[0, ::3].to_dict()

    def posteriors():
        engine.setEvidence(given)
        return [engine.posterior(node) for node in table if node not in given]

    def evidence():
        engine.setEvidence(given)
        return engine.evidenceProbability()

    def most_probable():
        engine.setEvidence(given)
        return engine.mpe()

    def draw(n_rows):
        generator = pyagrum.BNDatabaseGenerator(theirs)
        generator.drawSamples(n_rows)
        return generator.to_pandas()

    contests = {
        "predict_proba, one case": (lambda: ours.predict_proba(given), posteriors),
        "log_probability, one case": (lambda: ours.log_probability(given), evidence),
        "predict, one case": (lambda: ours.predict(given), most_probable),
        **{f"sample, {n:,} rows": (lambda n=n: ours.sample(n), lambda n=n: draw(n)) for n in (100, 20_000)},
    }
    for title, (own, peer) in contests.items():
        yield f"{name}, {title}", cell(timed(own, BUDGET)[0], {"pyAgrum": timed(peer, BUDGET)[0]})


def main(wanted):
    warnings.simplefilter("ignore")
    tasks = [task for task in wanted or QUERY_SHAPES if task != "network"]
    inputs = [f"{size:,} rows, {kind}" for size in QUERY_SIZES for kind in ("array", "DataFrame")]
    print_table(
        ["Query", *inputs], [row for task in tasks for shape in QUERY_SHAPES[task] for row in queries(task, shape)]
    )
    if not wanted or "network" in wanted:
        print_table(["Query", "Time"], list(network()))


if __name__ == "__main__":
    main(sys.argv[1:])
