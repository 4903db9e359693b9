# MinIO has withdrawn its images from Docker Hub. This is conda-forge's build, which the tests also run.
FROM mambaorg/micromamba:2
RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
USER root
# A folder here is a bucket, and a new volume starts as a copy.
RUN mkdir -p /data/topictree && chown -R mambauser /data
USER mambauser
ENV PATH=/opt/conda/bin:$PATH
CMD ["minio", "server", "/data", "--address", ":9000"]
