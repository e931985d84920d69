"""Functions from a DataFrame to an ordinary Altair chart."""
