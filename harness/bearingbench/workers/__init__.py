"""Worker processes, the local pool and Dask. Nothing here is specific to bearings."""
