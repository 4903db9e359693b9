"""A rank's NCCL communicator, set up so that a failure ends a gang and not its workers."""

import os
from datetime import timedelta
from importlib import import_module
from typing import Any

import psutil

_CLEAN_UP_ONLY = "2"
"""By default, torch ends the process a minute after an error, although the gang may long have started again."""


def connect(store: Any, rank: int, size: int, device: str, ip: str, limit: timedelta) -> Any:
    """It meets the other ranks now. At the first collective, where it would otherwise, nothing could stop it."""
    torch: Any = import_module("torch")  # its stubs lack the backend's options
    for name, value in environment(ip, torch.cuda.device_count()).items():
        os.environ.setdefault(name, value)
    torch.cuda.set_device(device)
    options = torch.distributed.ProcessGroupNCCL.Options()
    options._timeout = limit
    backend = torch.distributed.ProcessGroupNCCL(store, rank, size, options)
    backend.eager_connect_single_device(torch.device(device))
    return backend


def environment(ip: str, gpus: int) -> dict[str, str]:
    """For a worker at that address that sees that many GPUs. The user's own values win."""
    values = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": _CLEAN_UP_ONLY}
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == ip for address in addresses):  # NCCL would choose another, and never loopback
            values["NCCL_SOCKET_IFNAME"] = f"={interface}"
    if gpus == 1 and "SLURM_JOB_ID" in os.environ:  # Slurm hides the GPUs of the node's other jobs
        values["NCCL_P2P_DISABLE"] = "1"
    return values


def cause_of(error: RuntimeError) -> str:
    """The first line says where it failed. NCCL says why under "Last error", and torch's own stack follows that."""
    first, last = (part.strip().partition("\n")[0] for part in str(error).partition("Last error:")[::2])
    return f"{first}; last error: {last}" if last else first
