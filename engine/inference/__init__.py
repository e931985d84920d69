"""Each inference, written once and in bulk against the model protocol."""
