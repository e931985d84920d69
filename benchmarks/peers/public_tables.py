"""Hands over public tables that plotnine and statsmodels ship, as CSV text."""

import pickle
import sys

from plotnine import data
from statsmodels import datasets

tables = {
    name: getattr(data, name) if hasattr(data, name) else getattr(datasets, name).load_pandas().data
    for name in pickle.load(sys.stdin.buffer)
}
pickle.dump({name: table.to_csv(index=False) for name, table in tables.items()}, sys.stdout.buffer)
