"""A stand-in for the cluster, for work so small that starting workers would take longer than doing it."""

from collections.abc import Callable, Iterator, Sequence

import psutil

from topictree.pipeline.cluster import Cluster, Item, Result


class InProcess(Cluster):
    """Runs each task in the calling thread. It opens no port and needs no Dask."""

    def worker_addresses(self) -> list[str]:
        return ["this process"]

    def least_memory(self) -> int:
        return psutil.virtual_memory().total

    def reduce(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        combine: Callable[[list[Result]], Result],
        on_done: Callable[[Item], None] = lambda item: None,
    ) -> Result:
        total: list[Result] = []
        for item, result in self.map(task, items):
            total = [combine([*total, result])] if total else [result]
            on_done(item)
        return total[0]

    def _results(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        return enumerate(map(task, items))
