"""Repeating one fit of a stored run in this process, for `export` and `Run.fit_pipeline`."""
