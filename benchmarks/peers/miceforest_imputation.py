"""miceforest: the CPU seconds of one imputation, after five iterations."""

import io
import pickle
import sys
import time

import miceforest
import pandas as pd

# The library prints, and standard output is for the answer.
answer_stream, sys.stdout = sys.stdout.buffer, sys.stderr
table, started = pd.read_parquet(io.BytesIO(pickle.load(sys.stdin.buffer))), time.process_time()
kernel = miceforest.ImputationKernel(table, 1, mean_match_strategy="fast", random_state=0)
# On one thread, its CPU seconds hold no waiting.
kernel.mice(5, num_threads=1)
kernel.complete_data(0)
pickle.dump(time.process_time() - started, answer_stream)
