"""The diabetes ensemble on one and on two single-threaded Dask workers, and the bytes that it moves."""

import pickle
import time

import numpy as np
from distributed import Client, LocalCluster
from fitting import fit
from harness import print_table
from real_tables import diabetes_split

from bayesloom.engine.crosscat.learner import CrossCatLearner
from bayesloom.engine.inference.schema import Schema

N_MODELS = 12


def wall_seconds(frame, n_workers):
    cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        fit(frame[:500], 2 * n_workers, client=client, refine=False)
        started = time.perf_counter()
        fit(frame, N_MODELS, client=client, refine=False)
        return time.perf_counter() - started


def megabytes(frame):
    """Pickled, as Dask sends them: the table, once to each worker, and one fitted model."""
    model, _ = fit(frame, refine=False)
    learner = CrossCatLearner(Schema(frame, model.stattypes_, []).dataset, {}, 0)
    return [len(pickle.dumps(each)) / 1e6 for each in (learner, model._fit.models[0])]


if __name__ == "__main__":
    frame = diabetes_split().train
    seconds = np.array([wall_seconds(frame, n_workers) for n_workers in (1, 2)])
    rows = [(number + 1, f"{each:.1f}", f"{seconds[0] / each:.2f}") for number, each in enumerate(seconds)]
    print_table(["Workers", f"Wall seconds, {N_MODELS} models", "Rate"], rows)
    print_table(["MB to each worker, once", "MB back for each model"], [[f"{size:.1f}" for size in megabytes(frame)]])
