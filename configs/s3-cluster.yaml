# A corpus of a million documents or so, on a Dask cluster whose workers share nothing but object storage.
#   topictree run s3://my-bucket/corpus/ --out s3://my-bucket/runs/first \
#       --config configs/s3-cluster.yaml --scheduler tls://scheduler:8786
# Only the client reads this file. docs/deploy.md says how to start the cluster.
corpus:
  on_error: skip  # list a broken record in corpus/rejected.parquet, instead of ending a long job
  max_rejected_share: 0.01  # fail if more than 1% are broken, since the input is then probably wrong

# These two sections are never stored, so give this file to each command.
cluster:
  min_workers: 2  # wait for this many, at the start and after a loss; with require_gpus, nTSNTM counts only GPUs
  wait_seconds: 900  # long enough for an autoscaler to replace a pre-empted machine
  checkpoint_seconds: 60  # the most training that a lost worker costs
  cache_mb: 512  # about a quarter of a worker's memory; documents beyond it go to the worker's local disk

storage:
  retry_seconds: 300  # how long an outage of the store may last
  # Leave credentials to the environment or the role of the client and each worker. A `key` and `secret` here work
  # too, but travel through the scheduler, in the clear unless the cluster has TLS.
  # options:
  #   s3: {endpoint_url: "https://minio.example.org"}  # for a store other than Amazon's; or set AWS_ENDPOINT_URL
