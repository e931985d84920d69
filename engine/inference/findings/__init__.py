"""What a table implies, in terms that a reader can act on. Each finding is drawn from its rows, held out."""
