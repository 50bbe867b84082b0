"""The stages of a run, and the only code that knows Dask."""
