"""What a model provides on encoded data, and the arithmetic that all models share."""
