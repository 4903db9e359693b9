"""One gang at a time on a cluster's GPUs. Two that shared one could each wait for the other's collective."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

_ASKING_SECONDS = 0.5


@contextmanager
def turn_on_gpus(client: "Client", note: Callable[[str], None]) -> Iterator[None]:
    """The scheduler takes the turn from a client that has died, by default after 30 seconds."""
    from distributed import Lock

    lock = Lock("topictree-gpus", scheduler_rpc=client.scheduler, loop=client.loop)
    if not lock.acquire(timeout=_ASKING_SECONDS):
        note("Another job is using the GPUs. Waiting for it to finish.")
        while not lock.acquire(timeout=_ASKING_SECONDS):  # in short waits, so that Ctrl-C leaves no request behind
            pass
    try:
        yield
    finally:
        with suppress(Exception):  # a lost scheduler must not hide the first error
            lock.release()
