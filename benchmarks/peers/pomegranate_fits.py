"""Time one fit with pomegranate 1.x, in its native single precision. Prints seconds and mean log-likelihood."""

import json
import signal
import sys
from pathlib import Path

import torch
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from pomegranate.kmeans import KMeans

sys.path.append(str(Path(__file__).parent.parent))
from model_tasks import ITERATIONS, make, timed

task, shape, to_beat = json.loads(sys.argv[1])
X, labels, centres = (torch.from_numpy(array) for array in make(shape))
X, centres, (size, width) = X.float(), centres.float(), centres.shape
steps = {"max_iter": ITERATIONS.get(task), "tol": 0}


def fit():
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
    model.tol = -float("inf")
    return model.fit(X)


# Some fits take minutes, so give up once this is plainly not the fastest peer.
signal.alarm(int(1.5 * to_beat) + 3)
seconds, model = timed(fit)
signal.alarm(0)
if task == "kmeans":
    score = -(torch.cdist(X, model.centroids).min(1).values ** 2).mean()
else:
    score = model.log_probability(X if task == "hmm" else X[:10_000]).mean() / (X.shape[1] if task == "hmm" else 1)
print(json.dumps([seconds, float(score)]))
