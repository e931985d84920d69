"""The masked network that refines a CrossCat ensemble. `docs/method.md` describes the model."""
