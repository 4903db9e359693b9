"""Deterministic inference over the whole tree, compiled.

Each step shares every token among the nodes in proportion to weight × φ, then sets the weights to the poster's
P(z = k) with those expected counts in place of N.
"""

import numpy as np
from numpy.typing import NDArray

from topictree.models.compiling import compiled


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
    pull: NDArray[np.float32],
    work: NDArray[np.float64],
    weights: NDArray[np.float32],
) -> None:
    """Improve `weights`, documents × nodes, in place.

    `topics_by_word` is φ as words × nodes, `child_mass` is α times each node's number of children, and `prior` is α,
    mπ and (1 − m)π. `pull`, of one row of nodes, and `work`, of three, are working space.
    """
    alpha, stay, move = prior
    own, below, onward = work[0], work[1], work[2]
    size = len(parents)
    for document in range(len(weights)):
        weight = weights[document]
        for _ in range(steps):
            for node in range(size):
                pull[node] = 0
            for entry in range(word_starts[document], word_starts[document + 1]):
                topics = topics_by_word[word_ids[entry]]
                probability = np.float32(0)
                for node in range(size):
                    probability += topics[node] * weight[node]
                tokens = np.float32(counts[entry]) / probability
                for node in range(size):
                    pull[node] += topics[node] * tokens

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
