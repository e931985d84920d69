"""The models as BQL generators."""
