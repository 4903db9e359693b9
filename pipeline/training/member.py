"""A worker's side of a gang: meeting the other ranks, all-reducing with them, and stopping when told."""

import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import psutil
from numpy.typing import NDArray

from topictree.errors import TopicTreeError
from topictree.models.rank import Alone, Group

if TYPE_CHECKING:
    import torch

Result = TypeVar("Result")

_SECONDS_BETWEEN_REPORTS = 0.2
_PROCESS = uuid.uuid4().hex
_listeners: dict[str, socket.socket] = {}
"""For each job, the socket at which this worker would host the rendezvous."""


class PeerLostError(TopicTreeError):
    """This rank is sound, but another has failed or fallen silent."""


@dataclass(frozen=True)
class Host:
    """What a worker can offer a gang."""

    process: str
    ip: str
    port: int
    gpus: list[str]


@dataclass(frozen=True)
class Seat:
    job: str
    rank: int
    size: int
    device: str
    rendezvous_ip: str
    rendezvous_port: int
    timeout: float


@dataclass(frozen=True)
class Member:
    """What a gang's task is given."""

    group: Group
    device: str
    report: Callable[[int, int], None]
    """Sends rank 0's progress to the client."""
    local_directory: str


def greet(job: str, uses_gpu: bool) -> Host:
    """Also imports torch, which can take long, before the rendezvous clock starts."""
    from distributed import get_worker

    import_module("torch")
    gpus = visible_gpus() if uses_gpu else []
    ip = get_worker().ip
    # Left to itself, TCPStore would listen on every interface.
    listener = socket.create_server((ip, 0), family=socket.AF_INET6 if ":" in ip else socket.AF_INET)
    _listeners[job] = listener
    return Host(f"{_PROCESS}-{os.getpid()}", ip, listener.getsockname()[1], gpus)


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(count)]


def close_rendezvous(job: str) -> None:
    if listener := _listeners.pop(job, None):
        listener.close()


def take_seat(seat: Seat, task: Callable[[Member], Result]) -> Result:
    import torch
    from distributed import get_worker, secede

    worker = get_worker()
    key = worker.get_current_task()
    secede()  # two jobs that each held one worker's only thread would wait for each other
    torch.set_num_threads(worker.state.nthreads)
    reported = 0.0

    def stop_if_cancelled() -> None:
        # Dask cannot interrupt a running task; it only marks it, also when the client has died.
        state = worker.state.tasks.get(key)
        if state is None or state.state not in ("executing", "long-running"):
            raise PeerLostError("The job was cancelled.")

    def report(done: int, total: int) -> None:
        nonlocal reported
        stop_if_cancelled()
        if seat.rank == 0 and (done in (0, total) or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS):
            reported = time.monotonic()
            worker.log_event(seat.job, (int(done), int(total)))

    if seat.device != "cpu":
        torch.cuda.set_device(seat.device)
    if seat.size == 1 and seat.device == "cpu":
        return task(Member(Alone(), seat.device, report, worker.local_directory))
    group = _TorchGroup(seat, worker.ip, worker.address, stop_if_cancelled)
    try:
        result = task(Member(group, seat.device, report, worker.local_directory))
        group.sum_in_place(torch.zeros(1))  # nobody hangs up while a peer still has a message to read
        return result
    finally:
        group.close()


def _confine_nccl_to(ip: str) -> None:
    """NCCL would choose an interface of its own, and never loopback if there is another."""
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == ip for address in addresses):
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")


class _TorchGroup:
    """Built from backend objects: `init_process_group` keeps global state that one failure leaves out of step."""

    def __init__(self, seat: Seat, ip: str, address: str, check: Callable[[], None]) -> None:
        dist: Any = import_module("torch.distributed")  # its stubs lack the backends' options

        self.rank, self.size = seat.rank, seat.size
        self._address, self._check = address, check
        timeout = timedelta(seconds=seat.timeout)
        with self._explaining():
            store = dist.TCPStore(
                seat.rendezvous_ip,
                seat.rendezvous_port,
                seat.size,
                is_master=seat.rank == 0,
                timeout=timeout,
                wait_for_workers=False,
                master_listen_fd=_listeners.pop(seat.job).detach() if seat.rank == 0 else None,
            )
            options = dist.ProcessGroupGloo._Options()
            # The interface that owns the worker's address is the one that its peers can reach.
            options._devices = [dist.ProcessGroupGloo.create_device(hostname=ip)]
            options._timeout = timeout
            gloo = dist.ProcessGroupGloo(dist.PrefixStore("gloo", store), seat.rank, seat.size, options)
            self._backends: dict[str, Any] = {"cpu": gloo}
            if seat.device != "cpu":
                _confine_nccl_to(ip)
                nccl_options = dist.ProcessGroupNCCL.Options()
                nccl_options._timeout = timeout
                nccl_store = dist.PrefixStore("nccl", store)
                self._backends["cuda"] = dist.ProcessGroupNCCL(nccl_store, seat.rank, seat.size, nccl_options)

    def sum_in_place(self, values: "NDArray[Any] | torch.Tensor") -> None:
        import torch

        self._check()
        tensor = values if isinstance(values, torch.Tensor) else torch.from_numpy(values)
        with self._explaining():
            self._backends[tensor.device.type].allreduce([tensor]).wait()

    def exchange(self, outgoing: "Sequence[torch.Tensor]", incoming: "Sequence[torch.Tensor]") -> None:
        self._check()
        gloo = self._backends["cpu"]
        peers = [(self.rank + step) % self.size for step in range(1, self.size)]  # so that not all start on rank 0
        with self._explaining():
            pending = [gloo.recv([incoming[peer]], peer, 0) for peer in peers]
            pending += [gloo.send([outgoing[peer]], peer, 0) for peer in peers]
            for work in pending:
                work.wait()

    def close(self) -> None:
        """Dropping the connections tells waiting peers at once."""
        if "cuda" in self._backends:
            self._backends["cuda"].abort()
        self._backends.clear()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise PeerLostError(
                f"Worker {self._address} lost touch with the other ranks ({reason}). Check that workers can reach "
                "each other's ports, raise cluster.timeout if one is merely slow, and run the same command again."
            ) from None
