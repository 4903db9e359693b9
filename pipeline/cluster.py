"""The Dask cluster that a command works on, and the two ways in which stages spread tasks over it."""

import atexit
import gc
import logging
import operator
import os
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any, Self, TypeVar

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.storage import without_credentials

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_FAN_IN = 8
_BATCH = 16
_TASKS_AHEAD_OF_A_THREAD = 4
_WORKER_WAIT_SECONDS = 120
_QUIET: dict[str, Any] = {
    # These feed a dashboard that a local cluster does not have, at the cost of a tenth of a core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
    # Whatever takes the core from one rank makes all the others wait.
    "distributed.worker.memory.monitor-interval": "500ms",
}
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONHASHSEED": "6640",  # as Dask sets it
    # With Dask's own values, every array is fresh from the kernel and pays for its page faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class _Call:
    """Hides a task's arguments from Dask, which would search them for keys, and log them, credentials and all."""

    def __init__(self, task: Callable[[Any], Any], item: Any) -> None:
        self._task, self._item = task, item

    def __call__(self) -> Any:
        return self._task(self._item)


class Cluster:
    """A local cluster or someone else's. It starts on first use, so bad input and skipped stages cost no start-up."""

    def __init__(
        self, workers: int | None = None, scheduler: str | None = None, client: "Client | None" = None
    ) -> None:
        """A given `client` stays the caller's to close."""
        if workers is not None and scheduler is not None:
            raise InputError("Give --workers to start a local cluster or --scheduler to join one, not both.")
        self._workers, self._scheduler, self._borrowed = workers, scheduler, client
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def client(self) -> "Client":
        if self._borrowed is not None:
            return _with_a_worker(self._borrowed)
        return self._start_local() if self._scheduler is None else self._join(self._scheduler)

    def worker_addresses(self) -> list[str]:
        return sorted(self.client.nthreads())

    def call(self, task: Callable[[Item], Result], item: Item) -> Result:
        """Run one task on a worker."""
        return self.gather(task, [item])[0]

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        """Run `task` on each item, and yield each small result as it comes."""
        for index, result in self._results(task, items):
            yield items[index], result

    def gather(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        on_done: Callable[[Item], None] = lambda item: None,
    ) -> list[Result]:
        """Like `map`, but the results are in the items' order."""
        results = {}
        for index, result in self._results(task, items):
            results[index] = result
            on_done(items[index])
        return [results[index] for index in range(len(items))]

    def reduce(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        combine: Callable[[list[Result]], Result],
        on_done: Callable[[Item], None] = lambda item: None,
    ) -> Result:
        """Run `task` on each item and `combine` the results in a tree on the workers, always in the same order."""
        level = self._submit(task, items)
        item_of = {future.key: item for future, item in zip(level, items, strict=True)}
        finished = self._as_finished(level)
        while len(level) > 1:
            level = self.client.map(
                combine, [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)], pure=False
            )
        for future in finished:
            on_done(item_of[future.key])
        result: Result = _result(level[0])
        return result

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Keeps a few tasks ahead of the workers, so the scheduler never holds a million files' names."""
        if not items:
            return
        from distributed import as_completed

        pending, index_of = as_completed(loop=self.client.loop), dict[Any, int]()
        submitted, ahead = 0, _BATCH
        try:
            while submitted < len(items) or index_of:
                while submitted < len(items) and len(index_of) <= ahead:
                    futures = self._submit(task, items[submitted : submitted + _BATCH])
                    index_of |= {future.key: index for index, future in enumerate(futures, submitted)}
                    pending.update(futures)
                    submitted += len(futures)
                    if submitted < len(items):
                        ahead = _TASKS_AHEAD_OF_A_THREAD * sum(self.client.nthreads().values())
                future = next(pending)
                yield index_of.pop(future.key), _result(future)
        except Exception:
            self.client.cancel(list(pending.futures))
            raise

    def _submit(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list["Future[Any]"]:
        name = f"{getattr(getattr(task, 'func', task), '__name__', 'task').lstrip('_')}-{uuid.uuid4().hex}"
        futures = []
        for first in range(0, len(items), _BATCH):
            calls = [_Call(task, item) for item in items[first : first + _BATCH]]
            futures += self.client.map(operator.call, calls, key=[f"{name}-{first + i}" for i in range(len(calls))])
        return futures

    def _as_finished(self, futures: list["Future[Any]"]) -> Iterator["Future[Any]"]:
        """Holds no future that it has yielded, so that workers can free the result."""
        from distributed import as_completed

        pending = as_completed(futures, loop=self.client.loop)
        del futures
        for future in pending:
            if future.status != "finished":
                self.client.cancel(list(pending.futures))
                _result(future)
            yield future

    def _start_local(self) -> "Client":
        self._opened.enter_context(_main_script_hidden())
        method = _start_worker_template()
        import dask.config
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

        self._opened.enter_context(dask.config.set(_QUIET | {"distributed.worker.multiprocessing-method": method}))
        atexit.register(gc.freeze)  # Python would spend a third of a second collecting Dask's modules as it exits
        local = LocalCluster(
            n_workers=self._workers or CPU_COUNT,
            threads_per_worker=1,
            processes=True,
            env=os.environ | _WORKER_ENVIRONMENT,  # the template's may be from an earlier cluster
            host="127.0.0.1",
            # Even without a dashboard there are HTTP servers, which would listen on every interface.
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # The client explains a task's failure; Dask would also log its traceback.
            silence_logs=logging.CRITICAL,
        )
        self._opened.enter_context(local)
        client: Client = self._opened.enter_context(Client(local, set_as_default=False))
        return client

    def _join(self, scheduler: str) -> "Client":
        from distributed import Client

        address = without_credentials(scheduler)
        try:
            client: Client = self._opened.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}. Check --scheduler.") from error
        return _with_a_worker(client)


def _with_a_worker(client: "Client") -> "Client":
    try:
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
    except TimeoutError as error:
        raise TopicTreeError(f"No worker joined the Dask cluster in {_WORKER_WAIT_SECONDS} s. Start one.") from error
    return client


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A new process would run the caller's script again, which fails unless it has a `__main__` guard.

    Workers need nothing from it, and multiprocessing leaves a module of this name alone.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def _result(future: "Future[Any]") -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        task = str(error.task).partition("-")[0]
        raise TopicTreeError(
            f"Workers kept dying in the task {task}, most likely for lack of memory. "
            "Give each more, or use fewer, and run the command again."
        ) from error


def _start_worker_template() -> str:
    """Returns how to start workers. The template does its imports while the client does its own."""
    if sys.platform != "linux":
        return "spawn"  # elsewhere, system libraries do not survive a fork
    from multiprocessing import forkserver

    before = {name: os.environ.get(name) for name in _WORKER_ENVIRONMENT}
    os.environ.update(_WORKER_ENVIRONMENT)
    try:
        forkserver.set_forkserver_preload(["topictree.pipeline.worker_template"])
        forkserver.ensure_running()
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
    return "forkserver"
