"""Return a process's freed memory to the system."""

import ctypes
import sys

import pyarrow as pa


def release_freed_memory() -> None:
    """Both allocators keep what a thread frees for that thread, and Dask counts it against the worker's limit."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none
        trim(0)
