# A scheduler, workers and MinIO with the bucket `topictree`, on one machine. See docs/deploy.md.
name: topictree

x-node: &node
  build: &build
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  networks: [cluster]

x-store-access: &store-access
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: &key ${STORE_KEY:?choose a user name for MinIO}
  AWS_SECRET_ACCESS_KEY: &secret ${STORE_SECRET:?choose a password for MinIO, of at least 8 characters}
  AWS_EC2_METADATA_DISABLED: "true"

x-worker: &worker
  <<: *node
  environment: *store-access
  depends_on: [scheduler]
  restart: unless-stopped

services:
  minio:
    build:
      context: .
      dockerfile: minio.Dockerfile
    environment:
      MINIO_ROOT_USER: *key
      MINIO_ROOT_PASSWORD: *secret
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]  # for uploading a corpus and fetching results
    networks: [cluster, outside]
    volumes: ["store:/data"]

  # It runs whatever it is sent, so it has no `ports`.
  scheduler:
    <<: *node
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *worker
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 2GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      <<: *build
      args: {DEVICE: cuda}
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 8GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
    shm_size: 1gb  # for NCCL
    deploy:
      replicas: ${GPUS:-1}
      resources:
        reservations:
          # Replicas all see every GPU, and training gives each replica a different one.
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  client:
    <<: *node
    profiles: [client]
    entrypoint: [topictree]
    command: demo --out s3://topictree/demo --scheduler tcp://scheduler:8786
    environment: *store-access
    depends_on: [minio, scheduler, worker]

networks:
  cluster:
    internal: true
  outside:

volumes:
  store:
