"""The tasks of model_features.py, in whichever era of pomegranate is installed."""

import math
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pomegranate

sys.path.append(str(Path(__file__).parent.parent))
import model_feature_tasks as tasks


def profile(shape):
    states, edges, sequences = tasks.profile(*shape)

    def build():
        model = pomegranate.HiddenMarkovModel()
        made = {
            name: pomegranate.State(letters and pomegranate.DiscreteDistribution(letters), name)
            for name, letters in states.items()
        }
        model.add_states(list(made.values()))
        made.update(start=model.start, end=model.end)
        for source, target, probability in edges:
            model.add_transition(made[source], made[target], probability)
        model.bake()
        return model

    def train():
        # It makes one more update than it is asked for.
        return build().fit(sequences, min_iterations=tasks.ITERATIONS - 1, max_iterations=tasks.ITERATIONS - 1)

    def score(fitted):
        return np.mean([fitted.log_probability(each) for each in sequences])

    model = build()
    yield "log_probability", lambda: score(model), float
    yield "viterbi", lambda: [model.viterbi(each)[0] for each in sequences], np.mean
    yield "build and train", train, score


def structure(shape):
    import networkx

    X, (top, middle, bottom) = tasks.layered(*shape)
    graph, learn = networkx.DiGraph([(top, middle), (middle, bottom)]), pomegranate.BayesianNetwork.from_samples
    parents = tuple((column - len(top),) * (column >= len(top)) for column in range(X.shape[1]))

    def score(model):
        return np.mean(model.log_probability(X[:500]))

    yield "constraint graph", lambda: learn(X, algorithm="exact", constraint_graph=graph), score
    yield "tree with a root", lambda: learn(X, algorithm="chow-liu", root=2), score
    yield "given structure", lambda: pomegranate.BayesianNetwork.from_structure(X, parents), score
    yield "Markov network", lambda: pomegranate.MarkovNetwork.from_samples(X), score


def normals(centres):
    from pomegranate.distributions import Normal

    return [Normal(centre.clone(), 1 + 0 * centre, covariance_type="diag", check_data=False) for centre in centres]


def tensors(*arrays):
    import torch

    torch.set_num_threads(1)
    return [torch.from_numpy(array).float() for array in arrays]


def table(shape):
    import torch
    from pomegranate.distributions import Categorical, Poisson, ZeroInflated
    from pomegranate.gmm import GeneralMixtureModel

    (X, centres, priors), counts = tensors(*tasks.clusters(*shape)), torch.from_numpy(tasks.counts(*shape))

    def trained(model, *data, **known):
        model.max_iter, model.tol = tasks.ITERATIONS, -math.inf
        return model.fit(*data, **known)

    def mixture():
        return GeneralMixtureModel(normals(centres), check_data=False)

    model = mixture()
    yield "mixture, priors, fit", lambda: trained(mixture(), X, priors=priors), lambda m: m.log_probability(X).mean()
    yield "mixture, priors, predict_proba", lambda: model.predict_proba(X, priors=priors), lambda p: p[:, 0].mean()
    yield (
        "Categorical, fit",
        lambda: Categorical(check_data=False).fit(counts),
        lambda m: m.log_probability(counts).mean(),
    )
    yield "ZeroInflated, fit", lambda: trained(ZeroInflated(Poisson()), counts), lambda m: 1 - m.priors.mean()


def chain(shape):
    import torch
    from pomegranate.hmm import DenseHMM

    (X, centres, priors), even = tensors(*tasks.clusters(*shape, 3)), torch.full((tasks.N_STATES,), 1 / tasks.N_STATES)
    model = DenseHMM(normals(centres), even.repeat(len(even), 1), even.clone(), even.clone(), check_data=False)
    yield "priors, predict_proba", lambda: model.predict_proba(X, priors=priors), lambda p: p[..., 0].mean()
    yield "forward_backward", lambda: model.forward_backward(X), lambda found: found[0][:, 0, 0].mean()


warnings.simplefilter("ignore")
task, shape = pickle.load(sys.stdin.buffer)
results = {}
for name, call, score in globals()[task](shape):
    seconds, result = tasks.least_cpu_time(call)
    results[name] = seconds, float(score(result))
pickle.dump(results, sys.stdout.buffer)
