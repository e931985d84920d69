"""Running work: on threads or a Dask cluster, in the background, with progress and a way to stop."""
