"""Deterministic inference over the whole tree, compiled.

Each step shares every token among the nodes in proportion to weight × φ, then sets the weights to the poster's
P(z = k) with those expected counts in place of N.
"""

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.compiling import compiled


@compiled(reorder_sums=True)
def infer_weights(
    word_starts: NDArray[np.int64],
    word_ids: NDArray[np.int32],
    counts: NDArray[np.int32],
    topics_by_word: NDArray[np.float32],
    parents: NDArray[np.int64],
    child_mass: NDArray[np.float64],
    prior: tuple[float, float, float],
    steps: int,
    rows: NDArray[np.float32],
    work: NDArray[np.float64],
    weights: NDArray[np.float32],
) -> None:
    """Improve `weights`, documents × nodes, in place.

    `topics_by_word` is φ as words × nodes, padded with zeros. `child_mass` is α times each node's number of children,
    and `prior` is α, mπ and (1 − m)π. `rows`, two padded rows of zeros, and `work`, three of nodes, are working space.
    """
    alpha, stay, move = prior
    own, below, onward = work[0], work[1], work[2]
    weight, pull = rows[0], rows[1]
    size, padded = len(parents), len(weight)
    for document in range(len(weights)):
        start, end = word_starts[document], word_starts[document + 1]
        for node in range(size):
            weight[node] = weights[document, node]
        for _ in range(steps):
            for node in range(padded):
                pull[node] = 0
            for entry in range(start, end, 2):  # two at a time, so that one's sum and division hide the other's
                other = min(entry + 1, end - 1)
                first, second = np.uint32(word_ids[entry]), np.uint32(word_ids[other])
                of_first = of_second = np.float32(0)
                for node in range(padded):
                    of_first += topics_by_word[first, node] * weight[node]
                    of_second += topics_by_word[second, node] * weight[node]
                of_first = np.float32(counts[entry]) / of_first
                of_second = np.float32(counts[other] * (other > entry)) / of_second
                for node in range(padded):
                    pull[node] += topics_by_word[first, node] * of_first + topics_by_word[second, node] * of_second

            for node in range(size):
                own[node], below[node] = pull[node] * weight[node], 0.0
            for node in range(size - 1, 0, -1):
                below[parents[node]] += own[node] + below[node]
            for node in range(size):
                within = own[node] + below[node]
                reach = onward[parents[node]] * (within + alpha) if node else 1.0
                if child_mass[node]:
                    reach /= within + stay + move
                    onward[node] = reach * (below[node] + move) / (below[node] + child_mass[node])
                    reach *= own[node] + stay
                weight[node] = reach + 1e-15  # its product with any φ stays a normal float32, which is the fast kind
        for node in range(size):
            weights[document, node] = weight[node]
