"""Fits Lace to a table, and times the queries of benchmarks/queries.py."""

import itertools
import os
import pickle
import sys
import time

import lace
import pandas as pd


def least_cpu_seconds(function, repeats=5):
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        seconds.append(time.process_time() - started)
    return min(seconds)


def main():
    request, answer = pickle.load(sys.stdin.buffer), os.fdopen(os.dup(1), "wb")
    # Lace's own output must not mix with the answer.
    os.dup2(2, 1)
    complete = pd.DataFrame(request["columns"])
    holed = complete.assign(**{request["blanked"]: complete[request["blanked"]].mask(complete.index < 1000)})
    engine = lace.Engine.from_df(holed.rename_axis("id"), n_states=request["n_models"], rng_seed=0)
    engine.update(request["sweeps"], transitions="sams", quiet=True)
    names = list(complete.columns)
    pairs = list(itertools.combinations(names, 2))
    seconds = {
        "density": least_cpu_seconds(lambda: engine.logp(complete)),
        "simulate": least_cpu_seconds(lambda: engine.simulate(names, n=10_000)),
        "impute": least_cpu_seconds(lambda: engine.impute(request["blanked"])),
        "impute only": least_cpu_seconds(lambda: engine.impute(request["blanked"], with_uncertainty=False)),
        "information": least_cpu_seconds(lambda: engine.mi(pairs, n_mc_samples=1000, mi_type="unnormed")),
    }
    with answer:
        pickle.dump(seconds, answer)


if __name__ == "__main__":
    main()
