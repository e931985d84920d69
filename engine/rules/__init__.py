"""The exact rules of a table: finding them, and making any ensemble keep them."""
