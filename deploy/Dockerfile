# One image for the scheduler, the workers and the client. Build it from the top of the checkout:
#   docker build -f deploy/Dockerfile -t topictree:cpu .
#   docker build -f deploy/Dockerfile -t topictree:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.11-slim AS wheel
WORKDIR /source
COPY pyproject.toml setup.py README.md LICENSE ./
COPY models models
COPY pipeline pipeline
COPY topictree topictree
RUN pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.11-slim AS cpu
ENV TORCH_INDEX=https://download.pytorch.org/whl/cpu

# torch's wheels bring CUDA and NCCL with them, and the container runtime brings the driver.
FROM python:3.11-slim AS cuda
ENV TORCH_INDEX=https://download.pytorch.org/whl/cu130 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and tells the loader nothing.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM ${DEVICE}
COPY constraints.txt /opt/topictree/
# On its own, so that a change to the source does not download it again.
RUN pip install --no-cache-dir --constraint /opt/topictree/constraints.txt --extra-index-url "$TORCH_INDEX" torch
ARG EXTRAS=s3
COPY --from=wheel /wheels /opt/topictree/wheels
RUN pip install --no-cache-dir --constraint /opt/topictree/constraints.txt "$(ls /opt/topictree/wheels/*.whl)[$EXTRAS]"
COPY deploy/dask.yaml /etc/dask/topictree.yaml
COPY deploy/dask.yaml deploy/gpus.py deploy/launching.py /opt/topictree/deploy/
COPY configs /opt/topictree/configs

RUN useradd --uid 10001 --create-home topictree
# A number, which Kubernetes can check against runAsNonRoot.
USER 10001
WORKDIR /home/topictree
# numba cannot keep its compiled kernels beside a package that belongs to root.
ENV NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1
CMD ["topictree", "--help"]
