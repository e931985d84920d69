"""Silent states, priors and constrained searches beside pomegranate, in CPU time on one thread.

    python benchmarks/model_features.py [profile | structure | table | chain ...]

The first two need pomegranate 0.14, which has no wheel for this Python. Name an interpreter that has it in
POMEGRANATE_0_PYTHON, such as that of `micromamba create -c conda-forge pomegranate=0.14.8 "numpy<1.24" pandas`.
"""

import os
import pickle
import subprocess
import sys
import warnings

import model_feature_tasks as tasks
import numpy as np
from harness import ROOT, print_table, run_peer

import bayesloom as bl
from bayesloom.engine.running.threads import limited_to

STEPS = {"max_iter": tasks.ITERATIONS, "tol": None}


def profile(shape):
    states, edges, sequences = tasks.profile(*shape)

    def build():
        parts = {name: letters and bl.Categorical(letters) for name, letters in states.items()}
        model = bl.HiddenMarkovModel()
        for name, part in parts.items():
            model.add_state(name, part)
        ends = {"start": model.start, "end": model.end}
        for source, target, probability in edges:
            model.add_edge(ends.get(source, source), ends.get(target, target), probability)
        return model

    model = build()
    yield "log_probability", lambda: model.log_probability(sequences), np.mean
    yield "viterbi", lambda: model.viterbi(sequences)[0], np.mean
    yield "build and train", lambda: build().fit(sequences, **STEPS), lambda m: m.log_probability(sequences).mean()


def structure(shape):
    X, (top, middle, bottom) = tasks.layered(*shape)
    graph, learn = [(top, middle), (middle, bottom)], bl.BayesianNetwork.from_samples
    parents = [(column - len(top),) * (column >= len(top)) for column in range(X.shape[1])]

    def score(model):
        return model.log_probability(X[:500]).mean()

    yield "constraint graph", lambda: learn(X, algorithm="exact", constraint_graph=graph), score
    yield "tree with a root", lambda: learn(X, algorithm="chow-liu", root=2), score
    yield "given structure", lambda: learn(X, parents=parents), score
    yield "Markov network", lambda: bl.FactorGraph.from_samples(X, algorithm="chow-liu"), score


def table(shape):
    (X, centres, priors), counts = tasks.clusters(*shape), tasks.counts(*shape)

    def mixture():
        return bl.GeneralMixtureModel([bl.Normal(centre, 1) for centre in centres])

    model = mixture()
    yield "mixture, priors, fit", lambda: mixture().fit(X, priors=priors, **STEPS), lambda m: m.score(X)
    yield "mixture, priors, predict_proba", lambda: model.predict_proba(X, priors), lambda p: p[:, 0].mean()
    yield "Categorical, fit", lambda: bl.Categorical().fit(counts), lambda m: m.log_probability(counts).mean()
    yield "ZeroInflated, fit", lambda: bl.ZeroInflated().fit(counts, **STEPS), lambda m: m.p.mean()


def chain(shape):
    X, centres, priors = tasks.clusters(*shape, 3)
    model = bl.HiddenMarkovModel([bl.Normal(centre, 1) for centre in centres])
    yield "priors, predict_proba", lambda: model.predict_proba(X, priors=priors), lambda p: p[..., 0].mean()
    yield "forward_backward", lambda: model.forward_backward(X), lambda found: found.transitions[:, 0, 0].mean()


SHAPES = {profile: tasks.PROFILES, structure: tasks.NETWORKS, table: tasks.TABLES, chain: tasks.CHAINS}


def pomegranate(task, shape):
    request = task.__name__, shape
    if task in (table, chain):
        requirements = ["pomegranate==1.1.2", "torch==2.13.0", "pandas"]
        return run_peer("pomegranate_features", requirements, request, OMP_NUM_THREADS="1")
    command = [os.environ["POMEGRANATE_0_PYTHON"], ROOT / "benchmarks/peers/pomegranate_features.py"]
    return pickle.loads(subprocess.run(command, input=pickle.dumps(request), stdout=subprocess.PIPE, check=True).stdout)


def rows(task, shape):
    theirs = pomegranate(task, shape)
    for name, call, score in task(shape):
        with limited_to(1):
            seconds, result = tasks.least_cpu_time(call)
        (peer_seconds, peer_score), size = theirs[name], " x ".join(f"{n:,}" for n in shape)
        scores = f"{score(result):.4f}", f"{peer_score:.4f}"
        yield f"{task.__name__} {size}, {name}", f"{1000 * seconds:.3g}", f"{peer_seconds / seconds:.1f}", *scores


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = [task for task in SHAPES if task.__name__ in sys.argv[1:] or not sys.argv[1:]]
    found = [row for task in chosen for shape in SHAPES[task] for row in rows(task, shape)]
    print_table(["Task", "Milliseconds", "Times faster", "Score", "pomegranate's score"], found)
