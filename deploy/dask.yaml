# Dask's configuration for workers that run topictree. The image and the launchers here apply it; on a cluster of your
# own, copy it to /etc/dask/ or ~/.config/dask/ on each worker.
distributed:
  nanny:
    pre-spawn-environ:
      # With Dask's own values, every array is fresh from the kernel and pays for its page faults.
      MALLOC_MMAP_THRESHOLD_: 33554432
      MALLOC_TRIM_THRESHOLD_: 134217728
