"""Time one fit, or a fitted model's queries, with pomegranate 1.x in its native single precision."""

import contextlib
import math
import pickle
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from pomegranate.kmeans import KMeans

sys.path.append(str(Path(__file__).parent.parent))
from model_tasks import ITERATIONS, make, query_inputs, timed

warnings.simplefilter("ignore")
task, shape, request = pickle.load(sys.stdin.buffer)
X, labels, centres = (torch.from_numpy(array) for array in make(shape))
X, centres, (size, width) = X.float(), centres.float(), centres.shape


def fit(iterations):
    steps = {"max_iter": iterations, "tol": 0}
    if task == "naive_bayes":
        return BayesClassifier([Normal(covariance_type="diag") for _ in centres], check_data=False).fit(X, labels)
    if task == "kmeans":
        return KMeans(centroids=centres.clone(), **steps).fit(X)
    kind, unit = ("diag", torch.ones(width)) if task == "hmm" else ("full", torch.eye(width))
    parts = [Normal(centre.clone(), unit.clone(), covariance_type=kind, check_data=False) for centre in centres]
    if task == "hmm":
        # Its HMM always has an end state; a constant chance of ending leaves the rest of the fit as it is.
        even = torch.full((size,), 1 / size)
        model = DenseHMM(parts, even.repeat(size, 1), even.clone(), even.clone(), check_data=False, **steps)
    else:
        model = GeneralMixtureModel(parts, check_data=False, **steps)
    model.tol = -math.inf
    return model.fit(X)


def give_up(*_):
    raise TimeoutError


def time_fit(to_beat):
    """Seconds and score. Some fits take minutes, so this gives up once it is plainly not the fastest peer."""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(int(1.5 * to_beat) + 3)
    with contextlib.suppress(TimeoutError):
        seconds, model = timed(lambda: fit(ITERATIONS.get(task)))
        signal.alarm(0)
        if task == "kmeans":
            return seconds, float(-(torch.cdist(X, model.centroids).min(1).values ** 2).mean())
        if task == "hmm":
            return seconds, float(model.log_probability(X).mean() / X.shape[1])
        return seconds, float(model.log_probability(X[:10_000]).mean())
    return math.inf, math.nan


def time_queries(queries):
    """(query, input's number, seconds). Its HMM takes a Python loop over the steps, so it gets only short inputs."""
    model, results = fit(2), []

    def ask(name, rows):
        if name == "sample":
            return model.sample(len(rows))
        tensor = torch.from_numpy(np.asarray(rows))
        return (
            getattr(model, "viterbi" if name == "predict" else name)(tensor[None])
            if task == "hmm"
            else getattr(model, name)(tensor)
        )

    for number, rows in enumerate(query_inputs(X.numpy())):
        for name in queries:
            if task != "hmm" or (len(rows) <= 1000 and name != "sample"):
                results.append((name, number, timed(lambda: ask(name, rows), 0.1)[0]))  # noqa: B023
    return results


pickle.dump(time_queries(**request) if "queries" in request else time_fit(**request), sys.stdout.buffer)
