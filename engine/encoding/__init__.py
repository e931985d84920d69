"""How values become the symbols and points that every family models, and back."""
