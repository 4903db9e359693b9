"""Add up one result from each shard, on the cluster."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus, Shard
from topictree.pipeline.progress import Progress

Part = TypeVar("Part")


def _add_arrays(parts: list[Any]) -> Any:
    return np.asarray(np.sum(parts, axis=0))


def sum_over_shards(
    task: Callable[[Shard], Part],
    corpus: Corpus,
    cluster: Cluster,
    progress: Progress,
    title: str,
    add: Callable[[list[Part]], Part] = _add_arrays,
) -> Part:
    with progress.step(title, "documents", corpus.rows) as step:
        return cluster.reduce(task, corpus.manifest.shards, add, lambda shard: step.advance(shard.rows))
