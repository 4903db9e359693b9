"""The Dask cluster that a command works on, and the two ways in which stages spread tasks over it."""

import operator
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakSet

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.local_cluster import local_client
from topictree.pipeline.preflight import check_for, refusal_in, sealer
from topictree.pipeline.settings import ClusterSettings
from topictree.pipeline.storage import Location, without_credentials
from topictree.pipeline.tls import require_fitting_tls
from topictree.pipeline.warden import Terms, Warden

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_FAN_IN = 8
_BATCH = 16
_TASKS_AHEAD_OF_A_THREAD = 4
_MOST_PATHS_CHECKED = 16
LOST_SCHEDULER = "The Dask scheduler has gone, or has cancelled the job. Check it, and run the same command again."


class _Call:
    """Hides a task's arguments from Dask, which would search them for keys, and log them, credentials and all."""

    def __init__(self, task: Callable[..., Any], *arguments: Any) -> None:
        self._task, self._arguments = task, arguments

    def __call__(self, *more: Any) -> Any:
        return self._task(*self._arguments, *more)


class Cluster:
    """A local cluster or someone else's. It starts on first use, so bad input and skipped stages cost no start-up."""

    warden: Warden

    def __init__(
        self, workers: int | None = None, scheduler: str | None = None, client: "Client | None" = None
    ) -> None:
        """A given `client` stays the caller's to close."""
        if workers is not None and scheduler is not None:
            raise InputError("Give --workers to start a local cluster or --scheduler to join one, not both.")
        self._workers, self._scheduler, self._borrowed = workers, scheduler, client
        self._opened = ExitStack()
        self._terms = Terms()
        self._admitted: Terms | None = None
        self._futures: WeakSet[Future[Any]] = WeakSet()
        self._is_deserted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def client(self) -> "Client":
        if self._scheduler is not None:
            client = self._borrowed or self._join(self._scheduler)
        else:
            client = self._borrowed or self._opened.enter_context(local_client(self._workers))
        self.warden = Warden(client, lambda: self._terms, self._give_up)
        self._opened.callback(self.warden.stop)
        return client

    @property
    def is_local(self) -> bool:
        """Whether it is this command's own, on this machine."""
        return self._borrowed is None and self._scheduler is None

    @contextmanager
    def serving(self, settings: ClusterSettings, note: Callable[[str], None]) -> Iterator[None]:
        """For the length of a stage."""
        before, self._terms = self._terms, Terms(settings, note)
        try:
            yield
        finally:
            self._terms = before

    def require_visible(self, location: Location, proof: Location | None = None) -> None:
        """Within `serving`: if `location` is a local path, workers must see it, or `proof` in its place."""
        # What this process cannot find either, such as a pattern, is for the stage to explain.
        if location.is_local and len(self._terms.paths) < _MOST_PATHS_CHECKED and location.exists():
            self._terms.paths[location.path] = (proof or location).path

    def worker_addresses(self) -> list[str]:
        self._admit()
        return sorted(self.client.nthreads()) or ["a worker yet to join"]

    def submit_to(self, worker: str, name: str, task: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        """For the gang's launcher. The task goes before any other that waits for that worker."""
        call, key = self._binder(task)(*arguments), f"{name}-{uuid.uuid4().hex}"
        future: Future[Any] = self.client.submit(operator.call, call, key=key, workers=[worker], priority=1000)
        return future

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
        finished, add = self._as_finished(level), self._binder(combine)()
        while len(level) > 1:
            groups = [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)]
            level = self.client.map(operator.call, [add] * len(groups), groups, key=_keys(combine, len(groups)))
            self._futures.update(level)
            del groups
        try:
            for future in finished:
                on_done(item_of[future.key])
            result: Result = self.result_of(level[0])
        except BaseException:
            self._cancel([*level, *(future for future in self._futures if future.key in item_of)])
            raise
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
                yield index_of.pop(future.key), self.result_of(future)
        except BaseException:  # a notebook's cluster outlives Ctrl-C
            self._cancel(list(pending.futures))
            raise

    def _submit(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list["Future[Any]"]:
        bind, futures = self._binder(task), []
        self._is_deserted = False
        for first in range(0, len(items), _BATCH):
            calls = [bind(item) for item in items[first : first + _BATCH]]
            futures += self.client.map(operator.call, calls, key=_keys(task, len(calls)))
        self._futures.update(futures)
        return futures

    def _cancel(self, futures: list["Future[Any]"]) -> None:
        with suppress(Exception):  # a lost scheduler must not hide the first error
            self.client.cancel(futures)

    def _as_finished(self, futures: list["Future[Any]"]) -> Iterator["Future[Any]"]:
        """Holds no future that it has yielded, so that workers can free the result."""
        from distributed import as_completed

        pending = as_completed(futures, loop=self.client.loop)
        del futures
        for future in pending:
            if future.status != "finished":
                self.result_of(future)
            yield future

    def _join(self, scheduler: str) -> "Client":
        from distributed import Client

        address = without_credentials(scheduler)
        try:
            require_fitting_tls(address)
            client: Client = self._opened.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}. Check --scheduler.") from error
        return client

    def _admit(self) -> None:
        """Before a stage's first task: wait for its workers, and refuse any that could not do its tasks."""
        terms, client = self._terms, self.client
        if self._admitted is terms:
            return
        wanted, started = terms.settings.min_workers, time.monotonic()
        if self.is_local and client.cluster and wanted > (size := len(client.cluster.workers)):
            raise InputError(f"cluster.min_workers is {wanted}, but there are {size}. Lower it, or raise --workers.")
        if (present := len(client.nthreads())) < wanted:
            terms.note(f"Waiting for workers: {present} of {wanted} have joined.")
        while (present := len(client.nthreads())) < wanted:
            if time.monotonic() - started > terms.settings.wait_seconds:
                raise TopicTreeError(too_few_workers(present, terms.settings))
            time.sleep(0.2)
        if not self.is_local:
            for worker, complaint in sorted(client.run(check_for(terms.paths), on_error="ignore").items()):
                if complaint:
                    raise InputError(f"Worker {worker} {complaint}")
        self._admitted = terms

    def _binder(self, task: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
        """A local cluster's workers have this process's packages and files."""
        self._admit()
        return partial(_Call, task) if self.is_local else sealer(check_for(self._terms.paths), task)

    def _give_up(self) -> None:
        """Tasks would wait for ever in a cluster that has lost all its workers."""
        if waiting := [future for future in self._futures if not future.cancelled()]:
            self._is_deserted = True
            self.client.cancel(waiting)

    def result_of(self, future: "Future[Any]", timeout: float | None = None) -> Any:
        """Explains the failures that are not the task's own."""
        from distributed import KilledWorker

        try:
            return future.result(timeout)
        except KilledWorker as error:
            task, worker = str(error.task).partition("-")[0], error.last_worker.address
            reason = self.warden.reasons.get(worker, "most likely ran out of memory: give each more, or use fewer")
            raise TopicTreeError(
                f"Workers kept dying in the task {task}. The last, {worker}, {reason}. Run the command again."
            ) from error
        except CancelledError as error:
            if not self._is_deserted:
                raise TopicTreeError(LOST_SCHEDULER) from error
            causes = [f"Worker {worker} {reason}." for worker, reason in self.warden.reasons.items()]
            raise TopicTreeError(" ".join([*causes[-1:], too_few_workers(0, self._terms.settings)])) from error
        except RuntimeError as error:
            if refusal := refusal_in(error):
                raise refusal from None
            raise


def _keys(task: Callable[..., Any], count: int) -> list[str]:
    name = f"{getattr(getattr(task, 'func', task), '__name__', 'task').lstrip('_')}-{uuid.uuid4().hex}"
    return [f"{name}-{number}" for number in range(count)]


def too_few_workers(present: int, settings: ClusterSettings) -> str:
    return (
        f"After {settings.wait_seconds:g} s (cluster.wait_seconds) the cluster has {present} usable workers, and "
        f"cluster.min_workers is {settings.min_workers}. Start more, and run the same command again."
    )
