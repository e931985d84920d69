"""Fits one Lace model, and reports its CPU time and held-out score after some numbers of sweeps."""

import os
import pickle
import sys
import time

import lace
import pandas as pd

request, answer = pickle.load(sys.stdin.buffer), os.fdopen(os.dup(1), "wb")
# Lace's own output must not mix with the answer.
os.dup2(2, 1)
train, test = pd.DataFrame(request["train"]), pd.DataFrame(request["test"])
codebook = lace.CodebookBuilder.infer(cat_cutoff=1000)
engine = lace.Engine.from_df(train.rename_axis("id"), codebook=codebook, n_states=1, rng_seed=request["seed"])
results, done, seconds = {}, 0, 0.0
for sweeps in request["sweeps"]:
    started = time.process_time()
    engine.update(sweeps - done, transitions="sams", quiet=True)
    done, seconds = sweeps, seconds + time.process_time() - started
    results[sweeps] = (seconds, float(engine.logp(test).mean()))
with answer:
    pickle.dump(results, answer)
