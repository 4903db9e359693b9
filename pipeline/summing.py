"""Add up one array from each shard, on the cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus, Shard
from topictree.pipeline.progress import Progress


def sum_over_shards(
    task: Callable[[Shard], NDArray[Any]], corpus: Corpus, cluster: Cluster, progress: Progress, title: str
) -> NDArray[Any]:
    with progress.step(title, "documents", corpus.rows) as step:
        return cluster.reduce(task, corpus.manifest.shards, _add, lambda shard: step.advance(shard.rows))


def _add(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return np.asarray(np.sum(parts, axis=0))
