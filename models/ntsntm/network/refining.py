"""Place documents in a guided model: a few steps of EM on each one's own words, compiled."""

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import by_word
from topictree.models.core.compiling import bags, compiled, frozen
from topictree.models.core.documents import Documents

_STEPS = 4
_PRIOR_TOKENS = 10
"""How many tokens the encoder's level weights are worth beside a document's own."""
_LEAST_PROBABILITY, _LEAST_WEIGHT = 1e-20, 1e-17
"""Their product is not denormal, which processors are many times slower at."""

Doubles = NDArray[np.float64]


def topics_by_word(phi: NDArray[np.float32]) -> NDArray[np.float32]:
    return by_word(np.maximum(phi, _LEAST_PROBABILITY))


def refined_weights(
    documents: Documents, paths: Doubles, levels: Doubles, lineage: NDArray[np.int64], phi: NDArray[np.float32]
) -> NDArray[np.float32]:
    """θ. The encoder's π and η act as priors, and φ is from `topics_by_word`. No other document plays a part."""
    weights = np.zeros((len(documents), phi.shape[1]), np.float32)
    tree, priors = frozen(lineage, np.uint32), (frozen(paths, np.float64), frozen(levels, np.float64))
    _refine(*bags(documents, len(phi)), *priors, tree, frozen(phi, np.float32), weights)
    return weights[:, : lineage.max() + 1].copy()


@compiled(reorder_sums=True)
def _refine(
    word_starts: NDArray[np.int64],
    word_ids: NDArray[np.int32],
    counts: NDArray[np.int32],
    first_paths: Doubles,
    first_levels: Doubles,
    lineage: NDArray[np.uint32],
    phi: NDArray[np.float32],
    weights: NDArray[np.float32],
) -> None:
    gains, exact, explained = np.empty(phi.shape[1], np.float32), np.empty(phi.shape[1]), np.empty(lineage.shape[1])
    for document in range(len(weights)):
        paths, levels, theta = first_paths[document].copy(), first_levels[document].copy(), weights[document]
        start, end = word_starts[document], word_starts[document + 1]
        tokens = counts[start:end].sum()
        for step in range(_STEPS + 1):
            exact[:], total = 0, paths.sum() if step == _STEPS else 1.0
            for level, nodes in enumerate(lineage):  # equation 13
                for leaf in range(len(nodes)):
                    exact[nodes[leaf]] += levels[level] * paths[leaf]
            for node in range(len(theta)):
                theta[node] = exact[node] / total if step == _STEPS else max(exact[node], _LEAST_WEIGHT)
            if step == _STEPS:
                break

            gains[:] = 0
            for entry in range(start, end):
                row, probability = phi[word_ids[entry]], np.float32(0)
                for node in range(len(row)):
                    probability += theta[node] * row[node]
                ratio = np.float32(counts[entry]) / probability
                for node in range(len(row)):
                    gains[node] += ratio * row[node]

            explained[:] = 0
            for level, nodes in enumerate(lineage):
                on_level = 0.0
                for leaf in range(len(nodes)):
                    share = gains[nodes[leaf]] * levels[level] * paths[leaf]
                    explained[leaf], on_level = explained[leaf] + share, on_level + share
                levels[level] = (on_level + _PRIOR_TOKENS * first_levels[document, level]) / (tokens + _PRIOR_TOKENS)
            for leaf in range(len(paths)):
                paths[leaf] = (explained[leaf] / max(tokens, 1) + first_paths[document, leaf]) / 2
