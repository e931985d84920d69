"""The data and starting parameters of the model benchmarks, which each library's environment makes for itself."""

import os
import time

import numpy as np
import pandas as pd

# Rows, columns, and components; for an HMM, sequences, steps, columns and states. The first of each is the target's.
SHAPES = {
    "naive_bayes": [(300_000, 1000, 2), (2_000_000, 10, 5), (1000, 20, 3)],
    "wide_mixture": [(200_000, 150, 4), (20_000, 300, 3), (50_000, 50, 10)],
    "mixture": [(200_000, 10, 8), (1_000_000, 2, 3), (2000, 5, 4)],
    "hmm": [(100, 1000, 10, 10), (1, 200_000, 1, 3), (2000, 20, 4, 30)],
    "kmeans": [(500_000, 20, 16), (50_000, 200, 50), (5000, 3, 8)],
}
ITERATIONS = {"wide_mixture": 10, "mixture": 10, "hmm": 5, "kmeans": 20}
# On one core, as under `taskset -c 0`, CPU time holds even if the machine is doing other things.
CLOCK = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
QUERY_SIZES = (100, 200_000)
QUERY_SHAPES = {
    "naive_bayes": [(200_000, 30, 5)],
    "mixture": [(200_000, 3, 4), (200_000, 25, 6)],
    "kmeans": [(200_000, 12, 20)],
    "hmm": [(200, 1000, 1, 4), (200, 1000, 6, 12)],
}


def make(shape):
    """Rows from overlapping normal clusters, their labels, and rows to start the centres from."""
    *counts, width, size = shape
    rng = np.random.default_rng(0)
    labels = rng.integers(size, size=counts)
    if len(counts) == 2:
        # A state lasts ten steps on average.
        last_change = np.maximum.accumulate(np.arange(counts[1]) * (rng.random(counts) < 0.1), axis=1)
        labels = np.take_along_axis(labels, last_change, axis=1)
    X = rng.standard_normal((*counts, width))
    # Centres about three standard deviations apart, so that rows stay shared and no iteration is idle.
    for label, centre in enumerate(rng.normal(0, 2 / np.sqrt(width), (size, width))):
        X[labels == label] += centre
    rows = X.reshape(-1, width)
    return X, labels, rows[rng.choice(len(rows), size, replace=False)]


def query_inputs(X):
    """The first rows of X as an array and as a DataFrame, at each size. For an HMM they are one sequence."""
    for size in QUERY_SIZES:
        rows = X.reshape(-1, X.shape[-1])[:size]
        yield rows
        yield pd.DataFrame(rows)


def timed(call, budget=1.0, clock=CLOCK):
    """The least time of as many calls as the budget allows, and the result. A quick call is made at least thrice."""
    seconds = []
    while (sum(seconds) < budget and len(seconds) < 200) or (sum(seconds) < 1 and len(seconds) < 3):
        started = clock()
        result = call()
        seconds.append(clock() - started)
    return min(seconds), result
