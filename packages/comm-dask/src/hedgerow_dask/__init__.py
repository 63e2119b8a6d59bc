"""Hedgerow on Dask. There is nothing to import: pass Dask collections to any estimator."""
