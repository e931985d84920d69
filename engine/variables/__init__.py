"""Columns as statistical variables: their types, their supports, and their encoding as floats."""
