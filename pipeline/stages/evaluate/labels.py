"""Score a model's labels on held-out documents, shard by shard. Memory follows one shard and the model."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from topictree.models.metrics.labels import LabelTally
from topictree.pipeline.cluster.cluster import Cluster, sum_over
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.placing.placement import rows_at_once
from topictree.pipeline.run_folder.corpus import BAG_COLUMNS, Corpus, Shard, as_documents
from topictree.pipeline.run_folder.model import StoredModel

Tallies = dict[str, LabelTally]
"""Of the `model` alone and of its `classifier`, as far as there is anything to count."""


def score_labels(model: StoredModel, corpus: Corpus, cluster: Cluster, progress: Progress) -> dict[str, Any] | None:
    """On the test documents that have a label or, without any, on such validation documents."""
    if model.manifest.model != "treelad":
        return None
    for split in filter(corpus.manifest.split_sizes.get, ("test", "validation")):
        count = partial(_count_shard, model.for_tasks(), corpus.for_tasks(), split)
        if tallies := sum_over(count, corpus.manifest.shards, cluster, progress, "Scoring labels", _add):
            return {
                "split": split,
                "documents": tallies["model"].documents,
                **{name: tallies[name].scores() if name in tallies else None for name in ("model", "classifier")},
            }
    return None


def _count_shard(stored: StoredModel, corpus: Corpus, split: str, shard: Shard) -> Tallies:
    rows = corpus.read_shard(shard, ["split", *BAG_COLUMNS])
    documents = as_documents(rows)
    is_scored = pc.equal(rows["split"], split).to_numpy() & (np.diff(documents.label_starts) > 0)
    documents = documents.take(np.flatnonzero(is_scored))
    if not len(documents):
        return {}
    model, parts = stored.load(), []
    label_ids = model.topics().label_ids
    learnt = np.sort(label_ids[label_ids >= 0])
    for block in documents.in_blocks(rows_at_once(corpus.manifest.label_count)):
        best = model.place(block)
        opinions = (
            {"classifier": best, "model": best.without_classifier} if best.without_classifier else {"model": best}
        )
        parts.append(
            {
                name: LabelTally.count(block, opinion.label_scores, opinion.label_threshold, learnt)
                for name, opinion in opinions.items()
                if opinion.label_scores is not None
            }
        )
    return _add(parts)


def _add(parts: list[Tallies]) -> Tallies:
    total: Tallies = {}
    for part in parts:
        for name, tally in part.items():
            total[name] = total[name] + tally if name in total else tally
    return total
