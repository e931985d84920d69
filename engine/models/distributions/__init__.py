"""The distributions that other models are built from."""
