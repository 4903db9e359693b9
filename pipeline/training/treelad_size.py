"""Refuse a TREE-LAD model that a worker cannot hold."""

from topictree.errors import InputError

_PROCESS_BYTES = 400 << 20
"""A worker with torch and numba loaded, and a shard in hand."""
_USABLE_SHARE = 0.95
"""Dask ends a worker that passes it."""
_SAMPLER_ARRAYS = 5
"""Counts, topics and their running sum; and merged counts or, on rank 0, two copies while a checkpoint is written."""
_MORE_FOR_THE_CLASSIFIER = 3
"""While a fold's topics are sampled: the final ones, and finished models on their way into a checkpoint."""
_COPIES_WHILE_STORING = 3
_BYTES_FOR_A_PAIR_OF_LABELS = 16


def stored_bytes(nodes: int, words: int, labels: int, classifier: bool) -> int:
    return 4 * (nodes * words + classifier * (words + nodes) * labels)


def training_bytes(nodes: int, words: int, labels: int, classifier: bool) -> int:
    """The most that one worker needs, whatever their number."""
    sampling = 4 * (_SAMPLER_ARRAYS + classifier * _MORE_FOR_THE_CLASSIFIER) * nodes * words
    storing = _COPIES_WHILE_STORING * stored_bytes(nodes, words, labels, classifier)
    return _PROCESS_BYTES + _BYTES_FOR_A_PAIR_OF_LABELS * labels**2 + max(sampling, storing)


def require_room(nodes: int, words: int, labels: int, classifier: bool, memory: int) -> None:
    needed = training_bytes(nodes, words, labels, classifier) / _USABLE_SHARE
    if needed > memory:
        size = _in_units(stored_bytes(nodes, words, labels, classifier))
        without_classifier = ", set treelad.classifier=false" if classifier else ""
        raise InputError(
            f"TREE-LAD with {labels:,} labels and {words:,} words makes a model of {size}, and training it takes "
            f"{_in_units(needed)} on each worker, which has {_in_units(memory)}. Prepare the corpus with a smaller "
            f"corpus.vocabulary_size or corpus.max_labels or a larger corpus.min_label_count{without_classifier}, "
            "or use fewer workers with more memory each."
        )


def _in_units(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
