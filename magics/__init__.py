"""The IPython door: magics and how their results are shown."""
