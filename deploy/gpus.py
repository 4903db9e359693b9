"""Run a topictree command on this host, with one worker for each GPU. The cluster listens on loopback only."""

import argparse
import logging
import os
import sys

import dask.config
from distributed import Nanny, Scheduler, Security, SpecCluster
from distributed.system import MEMORY_LIMIT
from launching import count, parse_with_command, require_command, run_topictree, worker_environment


def visible_devices() -> list[str]:
    """Each GPU that torch can use, as CUDA_VISIBLE_DEVICES names it."""
    import torch

    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return allowed.split(",")[:found] if allowed else [str(index) for index in range(found)]


def start_cluster(devices: list[str], cpu_workers: int) -> SpecCluster:
    security = Security()
    shared = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "dashboard": False,
        "protocol": "tls" if security.require_encryption else "tcp",
    }
    seen_by_each = [*devices, *[""] * cpu_workers]
    each = shared | {"nthreads": 1, "memory_limit": MEMORY_LIMIT // len(seen_by_each)}
    os.environ.update(worker_environment())
    dask.config.refresh()  # a nanny hands its own settings to its worker
    workers = {
        index: {"cls": Nanny, "options": each | {"env": {"CUDA_VISIBLE_DEVICES": device}}}
        for index, device in enumerate(seen_by_each)
    }
    scheduler = {"cls": Scheduler, "options": shared | {"port": 0}}
    return SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--cpu-workers", type=count, default=0, metavar="N", help="more workers, without a GPU")
    arguments = parse_with_command(parser)
    require_command(parser, arguments.command)
    if not (devices := visible_devices()):
        parser.exit(
            2,
            "torch sees no GPU on this host. Check nvidia-smi, CUDA_VISIBLE_DEVICES and that torch is a CUDA build, "
            "or run topictree itself, which trains on the CPU.\n",
        )
    with start_cluster(devices, arguments.cpu_workers) as cluster:
        return run_topictree(arguments.command, cluster.scheduler_address)


if __name__ == "__main__":
    sys.exit(main())
