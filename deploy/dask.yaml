# Dask's configuration for workers that run topictree. The image and the launchers here apply it; on a cluster of your
# own, copy it to /etc/dask/ or ~/.config/dask/ on each worker.
distributed:
  # Ranks wait for each other at every step, so whatever takes a core from one of them slows all.
  admin:
    tick: {interval: 1s}
    system-monitor: {interval: 2s}
  worker:
    profile: {enabled: false}
    memory: {monitor-interval: 500ms}
  nanny:
    pre-spawn-environ:
      # With Dask's own values, every array is fresh from the kernel and pays for its page faults.
      MALLOC_MMAP_THRESHOLD_: 33554432
      MALLOC_TRIM_THRESHOLD_: 134217728
