"""What a model learns from in a corpus, as a hash that no kept field, excerpt or division into shards changes."""

from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from topictree.errors import InputError
from topictree.models.core.arrays import scrambled
from topictree.pipeline.cluster.cluster import Cluster, sum_over
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.corpus import BAG_COLUMNS, Corpus, Shard, of_split
from topictree.pipeline.run_folder.model import MODEL_NAMES, StoredModel
from topictree.pipeline.run_folder.run import fingerprint
from topictree.pipeline.storage.location import Location


def content_of(corpus: Corpus, model: str, cluster: Cluster, progress: Progress) -> str:
    task, has_labels = partial(_hash_shard, corpus.for_tasks()), model == "treelad"
    sums = sum_over(task, corpus.manifest.shards, cluster, progress, "Checking documents")
    labels = corpus.labels()["label"].to_pylist() if has_labels else []
    return fingerprint(sums[:, int(has_labels)].tolist(), corpus.vocabulary()["word"].to_pylist(), labels)


def record_content(run: Location, cluster: Cluster, progress: Progress) -> None:
    """Migrate the manifests of format 1, which lack the hash, while the models' corpus is still there."""
    for model in filter(None, (StoredModel.find(run, name) for name in MODEL_NAMES)):
        manifest = model.manifest
        with suppress(InputError):  # without its corpus, it is trained again
            if (
                manifest.content is None
                and (corpus := Corpus.open(run)).manifest.fingerprint == manifest.corpus_fingerprint
            ):
                model.amend(content=content_of(corpus, manifest.model, cluster, progress))


def _hash_shard(corpus: Corpus, shard: Shard) -> NDArray[np.uint64]:
    """For training and for validation documents, the sum of their hashes without and with their labels."""
    rows, sums = corpus.read_shard(shard, ["split", *BAG_COLUMNS]), []
    for documents in (of_split(rows, split) for split in ("train", "validation")):
        entries = documents.word_ids.astype(np.uint64) << 32 | documents.counts.astype(np.uint64)
        words = scrambled(_row_sums(entries, documents.word_starts))
        labelled = scrambled(words + _row_sums(documents.label_ids.astype(np.uint64) + 1, documents.label_starts))
        sums.append([words.sum(), labelled.sum()])
    return np.array(sums, np.uint64)


def _row_sums(values: NDArray[np.uint64], starts: NDArray[np.int64]) -> NDArray[np.uint64]:
    return np.diff(np.concatenate([np.zeros(1, np.uint64), scrambled(values).cumsum()])[starts])
