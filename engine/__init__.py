"""The engine: BQL, storage and models. It knows nothing of IPython."""
