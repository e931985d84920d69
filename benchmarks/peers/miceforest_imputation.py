"""miceforest: some imputations of each table, after five iterations."""

import io
import pickle
import sys
import time

import miceforest
import pandas as pd

# The library prints, and standard output is for the answer.
answer_stream, sys.stdout = sys.stdout.buffer, sys.stderr
request, completed, started = pickle.load(sys.stdin.buffer), [], time.process_time()
for seed, stored in enumerate(request["tables"]):
    table = pd.read_parquet(io.BytesIO(stored))
    kernel = miceforest.ImputationKernel(table, request["n"], mean_match_strategy="fast", random_state=seed)
    # On one thread, its CPU seconds hold no waiting.
    kernel.mice(5, num_threads=1)
    completed.append([kernel.complete_data(number).to_parquet() for number in range(request["n"])])
pickle.dump({"completed": completed, "cpu": time.process_time() - started}, answer_stream)
