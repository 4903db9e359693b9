"""Dask: starting or joining a cluster, sending it tasks, and watching its workers."""
