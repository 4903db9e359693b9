"""Count the documents that hold given pairs of words. Memory follows the pairs, never the vocabulary squared."""

import numpy as np
from numpy.typing import NDArray

from topictree.models.documents import Documents

_PAIRS_AT_ONCE = 2048


def count_pairs(documents: Documents, pairs: NDArray[np.int32], vocabulary_size: int) -> NDArray[np.int64]:
    """For each row of `pairs`, how many documents hold both words. A word paired with itself gives its own count."""
    words, compact_pairs = np.unique(pairs, return_inverse=True)
    holders = _holders(documents, words, vocabulary_size)
    counts = np.zeros(len(pairs), np.int64)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        first, second = compact_pairs.reshape(-1, 2)[start : start + _PAIRS_AT_ONCE].T
        counts[start : start + _PAIRS_AT_ONCE] = np.bitwise_count(holders[first] & holders[second]).sum(axis=1)
    return counts


def _holders(documents: Documents, words: NDArray[np.int32], vocabulary_size: int) -> NDArray[np.uint64]:
    """For each of `words`, a bit for each document."""
    row_of_word = np.full(vocabulary_size, -1, np.int32)
    row_of_word[words] = np.arange(len(words))
    rows = row_of_word[documents.word_ids]
    wanted = rows >= 0
    owners = np.repeat(np.arange(len(documents), dtype=np.int32), np.diff(documents.word_starts))[wanted]
    width = -(-len(documents) // 64)
    bits = np.zeros(len(words) * width, np.uint64)
    # A word occurs once in a bag, so adding a bit sets it, and `add.at` is numpy's fast one.
    np.add.at(
        bits, rows[wanted].astype(np.int64) * width + (owners >> 6), np.uint64(1) << (owners & 63).astype(np.uint64)
    )
    return bits.reshape(len(words), width)
