"""TabularARGN (mostlyai-engine): simulated rows, and the CPU seconds of fitting, simulating, scoring and imputing."""

import io
import pickle
import sys
import tempfile
import time

import pandas as pd

# The library prints, and standard output is for the answer.
answer_stream, sys.stdout = sys.stdout.buffer, sys.stderr
from mostlyai.engine import TabularARGN  # noqa: E402


def cpu_seconds(function):
    started = time.process_time()
    return function(), time.process_time() - started


request, seconds = pickle.load(sys.stdin.buffer), {}
train, test, holed = (pd.read_parquet(io.BytesIO(request[name])) for name in ("train", "test", "holed"))
with tempfile.TemporaryDirectory() as folder:
    model = TabularARGN(value_protection=False, max_training_time=5, workspace_dir=folder, random_state=0, verbose=0)
    _, seconds["Fitting"] = cpu_seconds(lambda: model.fit(train))
    simulated, seconds["Simulating"] = cpu_seconds(lambda: model.sample(n_samples=request["n_draws"]))
    _, seconds["Scoring"] = cpu_seconds(lambda: model.log_prob(test))
    _, seconds["Imputing"] = cpu_seconds(lambda: model.impute(holed))
pickle.dump({"simulated": simulated.to_parquet(), "seconds": seconds}, answer_stream)
