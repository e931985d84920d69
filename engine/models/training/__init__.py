"""The one training loop, and the places that its data can lie."""
