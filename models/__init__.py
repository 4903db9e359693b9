"""The mathematics, on arrays and tensors. Nothing here imports Dask, fsspec or the pipeline."""
