"""Exact counts of any number of distinct words: each is summed in one partition, and the best meet in a tree."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.bundles import read_partition, write_partitions
from topictree.pipeline.corpus.groups import Group
from topictree.pipeline.corpus.selection import Selection
from topictree.pipeline.corpus.splits import TRAIN
from topictree.pipeline.corpus.vocabulary import Limits, add_counts, counts_of
from topictree.pipeline.progress import Step
from topictree.pipeline.storage import Location

_WORDS_IN_A_PARTITION = 1_000_000


@dataclass(frozen=True)
class Counts:
    """Of the words or of the labels in training documents, as each group has left them in scratch."""

    files: list[Location]
    partitions: int

    def choose(self, limits: Limits, cluster: Cluster) -> pa.Table:
        task = partial(_choose_in_partition, self.files, limits)
        return cluster.reduce(task, range(self.partitions), partial(_choose_among, limits))

    def look_up(self, words: pa.Array, cluster: Cluster) -> pa.Table:
        task = partial(_look_up_in_partition, self.files, words)
        return counts_of(words, cluster.reduce(task, range(self.partitions), pa.concat_tables))


def count_training(
    groups: Sequence[Group], selection: Selection, exchange: Location, cluster: Cluster, step: Step
) -> tuple[int, Counts, Counts]:
    """The number of training documents, and the counts of their words and of their labels."""
    blocks = [block for group in groups for block in group.blocks]
    partitions = {
        "words": 1 + sum(block.distinct_words for block in blocks) // _WORDS_IN_A_PARTITION,
        "labels": 1 + sum(block.distinct_labels for block in blocks) // _WORDS_IN_A_PARTITION,
    }
    task = partial(_scatter_counts, selection, exchange, partitions)
    documents = sum(cluster.gather(task, groups, lambda group: step.advance(group.documents)))
    words, labels = (
        Counts([exchange / f"{kind}-{group.number}" for group in groups], count) for kind, count in partitions.items()
    )
    return documents, words, labels


def _scatter_counts(selection: Selection, exchange: Location, partitions: dict[str, int], group: Group) -> int:
    totals: dict[str, list[pa.Table]] = {"words": [], "labels": []}
    documents = 0
    for selected in selection.read(group, carried=False):
        training = np.flatnonzero(selected.is_kept & (selected.splits == TRAIN))
        documents += len(training)
        totals["words"].append(selected.block.words.totals(training))
        totals["labels"].append(selected.block.labels.totals(training))
    for kind, count in partitions.items():
        tables = totals.pop(kind)
        counts = tables[0] if len(tables) == 1 else add_counts(pa.concat_tables(tables))
        hashes = _hashes(counts["word"]) if count > 1 else np.zeros(len(counts), np.uint32)
        write_partitions(exchange / f"{kind}-{group.number}", counts, hashes % count, count)
    return documents


def _hashes(words: pa.ChunkedArray) -> NDArray[np.uint32]:
    spellings = words.cast(pa.large_binary())
    batches = (spellings[first : first + 50_000].to_pylist() for first in range(0, len(words), 50_000))
    return np.fromiter((zlib.crc32(word) for batch in batches for word in batch), np.uint32, len(words))


def _choose_in_partition(files: list[Location], limits: Limits, partition: int) -> pa.Table:
    return limits.choose(add_counts(read_partition(files, partition)))


def _choose_among(limits: Limits, choices: list[pa.Table]) -> pa.Table:
    return limits.choose(pa.concat_tables(choices))


def _look_up_in_partition(files: list[Location], words: pa.Array, partition: int) -> pa.Table:
    counts = read_partition(files, partition)
    return add_counts(counts.filter(pc.is_in(counts["word"], words)))
