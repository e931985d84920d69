"""TabularARGN (mostlyai-engine): fit a table, and time sampling, scoring and imputing."""

import io
import pickle
import sys
import tempfile
import time

import pandas as pd

# The library prints, and standard output is for the answer.
answer_stream, sys.stdout = sys.stdout.buffer, sys.stderr
from mostlyai.engine import TabularARGN  # noqa: E402


def timed(work):
    started, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - started, time.process_time() - cpu


request = pickle.load(sys.stdin.buffer)
train, test, holed = (pd.read_parquet(io.BytesIO(request[name])) for name in ("train", "test", "holed"))
with tempfile.TemporaryDirectory() as folder:
    model = TabularARGN(value_protection=False, max_training_time=5, workspace_dir=folder, random_state=0, verbose=0)
    _, _, fit_cpu = timed(lambda: model.fit(train))
    drawn, sampling, _ = timed(lambda: model.sample(n_samples=request["n_draws"]))
    _, scoring, _ = timed(lambda: model.log_prob(test))
    _, imputing, _ = timed(lambda: model.impute(holed))
seconds = {"sample": sampling, "score": scoring, "impute": imputing}
pickle.dump({"drawn": drawn.to_parquet(), "fit_cpu": fit_cpu, "seconds": seconds}, answer_stream)
