"""Count pairs of words shard by shard on the cluster, and add the counts there."""

from collections.abc import Collection
from functools import partial

import numpy as np
from numpy.typing import NDArray

from topictree.models.cooccurrence import count_pairs
from topictree.models.metrics import Pair, Reference
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import BAG_COLUMNS, Corpus, Shard, as_documents
from topictree.pipeline.progress import Progress
from topictree.pipeline.summing import sum_over_shards


def count_reference(corpus: Corpus, pairs: Collection[Pair], cluster: Cluster, progress: Progress) -> Reference:
    """Exact counts over every non-empty document, whatever the number of workers."""
    word_ids = {word: index for index, word in enumerate(corpus.vocabulary()["word"].to_pylist())}
    ordered = sorted(pairs)
    id_pairs = np.array([(word_ids[a], word_ids[b]) for a, b in ordered], np.int32)
    counts = sum_over_shards(partial(_count_shard, corpus, id_pairs), corpus, cluster, progress, "Counting word pairs")
    return Reference(int(counts[-1]), dict(zip(ordered, counts[:-1].tolist(), strict=True)))


def _count_shard(corpus: Corpus, pairs: NDArray[np.int32], shard: Shard) -> NDArray[np.int64]:
    """Each pair's count, then the number of non-empty documents."""
    documents = as_documents(corpus.read_shard(shard, BAG_COLUMNS))
    counts = count_pairs(documents, pairs, corpus.manifest.vocabulary_size)
    return np.append(counts, np.count_nonzero(np.diff(documents.word_starts)))
