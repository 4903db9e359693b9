"""The Dask cluster that a command works on, and the two ways in which stages spread tasks over it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.storage import without_credentials

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_FAN_IN = 8
_WORKER_WAIT_SECONDS = 120


class Cluster:
    """A local cluster or someone else's. It starts on first use, so bad input and skipped stages cost no start-up."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        if workers is not None and scheduler is not None:
            raise InputError("Give --workers to start a local cluster or --scheduler to join one, not both.")
        self._workers, self._scheduler = workers, scheduler
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def client(self) -> "Client":
        return self._start_local() if self._scheduler is None else self._join(self._scheduler)

    def worker_addresses(self) -> list[str]:
        return sorted(self.client.nthreads())

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        """Run `task` on each item, and yield each small result as it comes."""
        futures = self.client.map(task, items, pure=False)
        item_of = dict(zip(futures, items, strict=True))
        for future in self._as_finished(futures):
            yield item_of[future], future.result()

    def reduce(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        combine: Callable[[list[Result]], Result],
        on_done: Callable[[Item], None] = lambda item: None,
    ) -> Result:
        """Run `task` on each item and `combine` the results in a tree on the workers, always in the same order."""
        level = self.client.map(task, items, pure=False)
        item_of = {future.key: item for future, item in zip(level, items, strict=True)}
        finished = self._as_finished(level)
        while len(level) > 1:
            level = self.client.map(combine, [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)], pure=False)
        for future in finished:
            on_done(item_of[future.key])
        result: Result = level[0].result()
        return result

    def _as_finished(self, futures: list["Future[Any]"]) -> Iterator["Future[Any]"]:
        """Holds no future that it has yielded, so that workers can free the result."""
        from distributed import as_completed

        pending = as_completed(futures, loop=self.client.loop)
        del futures
        for future in pending:
            if future.status != "finished":
                self.client.cancel(list(pending.futures))
                future.result()
            yield future

    def _start_local(self) -> "Client":
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

        local = LocalCluster(
            n_workers=self._workers or CPU_COUNT,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            # Even without a dashboard there are HTTP servers, which would listen on every interface.
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # The client explains a task's failure; Dask would also log its traceback.
            silence_logs=logging.CRITICAL,
        )
        self._opened.enter_context(local)
        return self._opened.enter_context(Client(local, set_as_default=False))

    def _join(self, scheduler: str) -> "Client":
        from distributed import Client

        address = without_credentials(scheduler)
        try:
            client = self._opened.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}. Check --scheduler.") from error
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise TopicTreeError(f"No worker joined {address} in {_WORKER_WAIT_SECONDS} s. Start one.") from error
        return client
