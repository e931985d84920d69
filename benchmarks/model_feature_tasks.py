"""The data of model_features.py, which each library's environment makes for itself."""

import time

import numpy as np
from model_tasks import timed

ITERATIONS = 3
# For each task, a small and a large shape.
PROFILES = [(8, 100), (150, 40)]  # Columns of the profile, and sequences.
NETWORKS = [(500, 6), (20_000, 15)]  # Rows and columns.
TABLES = [(500, 3), (200_000, 10)]
CHAINS = [(10, 50), (500, 200)]  # Sequences and steps, of three columns.
N_STATES = 5


def least_cpu_time(call):
    call()  # Loads any compiled kernels.
    return timed(call, 0.3, time.process_time)


def profile(length, n_sequences):
    """Each state's letter probabilities, or None if it is silent; the edges; and mutants of the consensus."""
    rng = np.random.default_rng(0)
    consensus, states, edges = rng.choice(list("ACGT"), length).tolist(), {}, []
    for place in range(length + 1):
        here = [f"{kind}{place}" for kind in "MDI"] if place else ["start", "I0"]
        if place:
            states[here[0]] = {letter: 0.85 if letter == consensus[place - 1] else 0.05 for letter in "ACGT"}
            states[here[1]] = None
        states[here[-1]] = dict.fromkeys("ACGT", 0.25)
        onward = {f"M{place + 1}": 0.8, f"D{place + 1}": 0.1} if place < length else {"end": 0.9}
        edges += [(source, *move) for source in here for move in (*onward.items(), (here[-1], 0.1))]

    def mutated(letter):
        return [[letter], [], [letter, "A"], ["G"]][rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]

    return states, edges, [[new for letter in consensus for new in mutated(letter)] for _ in range(n_sequences)]


def layered(n_rows, width):
    """Three layers of coins, each a noisy copy of the one before, and the columns of each layer."""
    rng = np.random.default_rng(0)
    flips = rng.random((n_rows, 3, width // 3)) < np.array([0.5, 0.2, 0.2])[:, None]
    layers = np.arange(width).reshape(3, -1).tolist()
    return (flips.cumsum(1) % 2).reshape(n_rows, width), [tuple(layer) for layer in layers]


def clusters(*shape):
    """Rows about `N_STATES` centres, the centres, and a prior for each row."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 1, (N_STATES, shape[-1]))
    X = centres[rng.integers(N_STATES, size=shape[:-1])] + rng.standard_normal(shape)
    return X, centres, rng.dirichlet(np.ones(N_STATES), shape[:-1])


def counts(*shape):
    rng = np.random.default_rng(0)
    return rng.poisson(3, shape) * (rng.random(shape) < 0.7)
