"""The compiled loops over documents' weights. They cost what the entries do, however many nodes the tree has."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.compiling import bags, compiled, frozen
from topictree.models.core.documents import Documents
from topictree.models.core.matrices import Rows

Longs = NDArray[np.int64]
Ints = NDArray[np.int32]
Singles = NDArray[np.float32]


def descend(parents: Longs, weights: csr_array) -> Longs:
    ends = np.zeros(weights.shape[0], np.int64)
    _descend(*_entries(weights, len(parents)), frozen(parents, np.int64), ends)
    return ends


def heaviest(weights: csr_array, count: int) -> csr_array:
    """Each row's `count` largest entries. Of equal ones, the lower column stays."""
    starts = np.r_[0, np.diff(weights.indptr).clip(max=count).cumsum()]
    columns, values = np.zeros(starts[-1], np.int32), np.full(starts[-1], -np.inf, np.float32)
    _keep_heaviest(*_entries(weights, weights.shape[1]), starts, columns, values)
    return csr_array((values, columns, starts), shape=weights.shape)


def word_likelihoods(documents: Documents, weights: csr_array, topics: Rows) -> NDArray[np.float64]:
    """For each of the documents' `word_ids`, its probability under their weights on the topics."""
    word_starts, word_ids, _ = bags(documents, topics.width)
    if weights.shape != (len(documents), len(topics.starts) - 1):
        raise ValueError("The weights need a row for each document and a column for each topic.")
    by_topic, likelihoods = _entries(weights.T.tocsr(), len(documents)), np.zeros(len(word_ids))
    phi = frozen(topics.starts, np.int64), frozen(topics.columns, np.int32), frozen(topics.values, np.float32)
    _mix(word_starts, word_ids, *by_topic, *phi, np.zeros(topics.width, np.float32), likelihoods)
    return likelihoods


def _entries(matrix: csr_array, width: int) -> tuple[Longs, Ints, Singles]:
    if matrix.shape[1] != width:
        raise ValueError(f"There must be {width} columns, not {matrix.shape[1]}.")
    return frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32), frozen(matrix.data, np.float32)


@compiled()
def _descend(starts: Longs, nodes: Ints, weights: Singles, parents: Longs, ends: Longs) -> None:
    """A branch's sum only grows, so its parent's heaviest child is known once the last weight has gone up."""
    own, branch = np.zeros(len(parents)), np.zeros(len(parents))
    best, seen_by = np.zeros(len(parents), np.int64), np.full(len(parents), -1)
    for document in range(len(ends)):
        best[0] = 0
        for entry in range(starts[document], starts[document + 1]):
            node, below = np.int64(nodes[entry]), np.int64(0)
            while weights[entry] > 0:
                if node and seen_by[node] != document:
                    own[node], branch[node], best[node], seen_by[node] = 0, 0, 0, document
                rival = best[node]
                if not below:
                    own[node] = weights[entry]
                elif not rival or branch[below] > branch[rival] or (branch[below] == branch[rival] and below < rival):
                    best[node] = below
                if not node:
                    break
                branch[node] += weights[entry]
                node, below = parents[node], node
        end = best[0]
        while end and best[end] and branch[end] > 2 * own[end]:
            end = best[end]
        ends[document] = end


@compiled()
def _keep_heaviest(
    starts: Longs, columns: Ints, values: Singles, kept_starts: Longs, kept_columns: Ints, kept: Singles
) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            place = kept_starts[row + 1] - 1
            if values[entry] > kept[place]:
                while place > kept_starts[row] and values[entry] > kept[place - 1]:
                    kept[place], kept_columns[place] = kept[place - 1], kept_columns[place - 1]
                    place -= 1
                kept[place], kept_columns[place] = values[entry], columns[entry]


@compiled()
def _mix(
    word_starts: Longs,
    word_ids: Ints,
    user_starts: Longs,
    users: Ints,
    weights: Singles,
    starts: Longs,
    words: Ints,
    probabilities: Singles,
    spread: Singles,
    likelihoods: NDArray[np.float64],
) -> None:
    """Topic by topic: a sparse row is `spread` out once for all the documents that use it."""
    for topic in range(len(starts) - 1):
        used = slice(user_starts[topic], user_starts[topic + 1])
        own = slice(starts[topic], starts[topic + 1])
        if own.stop - own.start == len(spread):
            _add(word_starts, word_ids, users[used], weights[used], probabilities[own], likelihoods)
        elif used.start < used.stop:
            for entry in range(own.start, own.stop):
                spread[np.uint32(words[entry])] = probabilities[entry]
            _add(word_starts, word_ids, users[used], weights[used], spread, likelihoods)
            for entry in range(own.start, own.stop):
                spread[np.uint32(words[entry])] = 0


@compiled()
def _add(
    word_starts: Longs, word_ids: Ints, users: Ints, weights: Singles, topic: Singles, likelihoods: NDArray[np.float64]
) -> None:
    for at, document in enumerate(users):
        weight = np.float64(weights[at])
        for entry in range(np.uint64(word_starts[document]), np.uint64(word_starts[document + 1])):
            likelihoods[entry] += weight * topic[np.uint32(word_ids[entry])]
