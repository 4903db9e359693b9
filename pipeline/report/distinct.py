"""The words that set each node apart from its parent."""

import numpy as np
from numpy.typing import NDArray

_CANDIDATES = 50

DistinctWords = list[tuple[str, float]]
"""Each word with how many times likelier it is than in the parent, most first."""


def distinct_words(
    parents: NDArray[np.int64], probabilities: NDArray[np.float32], words: list[str], count: int
) -> list[DistinctWords]:
    """For each node, from among its likeliest words: the largest ratios of all belong to words that nobody uses.

    Both probabilities gain a tenth of a uniform word's, so that a parent's near-zero cannot decide the order.
    """
    smoothing = 0.1 / len(words)
    found: list[DistinctWords] = [[]]
    for own, parent in zip(probabilities[1:], parents[1:], strict=True):
        likeliest = np.argpartition(-own, min(_CANDIDATES, len(own)) - 1)[:_CANDIDATES]
        ratios = (own[likeliest] + smoothing) / (probabilities[parent, likeliest] + smoothing)
        best = np.lexsort((likeliest, -ratios))[:count]
        found.append([(words[likeliest[at]], float(ratios[at])) for at in best if ratios[at] > 1])
    return found
