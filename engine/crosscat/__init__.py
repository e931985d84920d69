"""CrossCat, fitted by subsample annealing. `docs/method.md` describes the model."""
