"""A real S3 server on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from tests.tools import find_minio, minio_environment


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def client_environment(endpoint, key, secret):
    """Without these, S3 clients look for a cloud's metadata service."""
    return {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
    }


@contextmanager
def running_minio(folder, key, secret):
    """Yields its endpoint."""
    address = f"127.0.0.1:{free_port()}"
    server = subprocess.Popen(
        [find_minio(), "server", folder / "data", "--address", address, "--certs-dir", folder / "certs", "--quiet"],
        env=os.environ | minio_environment(key, secret),
    )
    try:
        wait_until_ready(server, address)
        yield f"http://{address}"
    finally:
        server.kill()
        server.wait()


def wait_until_ready(server, address):
    deadline, direct = time.monotonic() + 60, urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"http://{address}/minio/health/cluster"):
            return
        time.sleep(0.1)
    raise RuntimeError("MinIO did not start.")
