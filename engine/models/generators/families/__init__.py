"""One module for each family, named as `USING` names it. Each provides what `Recipe` in fitting.py describes."""
