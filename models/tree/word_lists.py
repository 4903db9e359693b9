"""Topics as ranked words: the likeliest, which is all that coherence needs, and those that set a node apart."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.matrices import Matrix, Rows
from topictree.models.tree.tree import TopicTree

_CANDIDATES = 50

DistinctWords = list[tuple[str, float]]
"""Each word with how many times likelier it is than in the parent, most first."""


@dataclass(frozen=True)
class WordLists:
    ids: list[int | str]
    words: list[list[str]]
    """Likeliest first, and distinct within a topic."""
    parents: NDArray[np.int64]
    """The index of each topic's parent, or -1."""

    @classmethod
    def flat(cls, topics: Iterable[Iterable[str]]) -> Self:
        words = [list(dict.fromkeys(topic)) for topic in topics]
        return cls(list(range(len(words))), words, np.full(len(words), -1))

    @classmethod
    def of_tree(cls, tree: TopicTree) -> Self:
        return cls([node.id for node in tree.nodes], [node.words for node in tree.nodes], tree.shape.parents)


def distinct_words(
    parents: NDArray[np.int64], probabilities: Matrix, words: list[str], count: int
) -> list[DistinctWords]:
    """For each node, from among its likeliest words: the largest ratios of all belong to words that nobody uses.

    Both probabilities gain a tenth of a uniform word's, so that a parent's near-zero cannot decide the order.
    """
    smoothing, phi = 0.1 / len(words), Rows.of(probabilities)
    found: list[DistinctWords] = [[]]
    for row, parent in enumerate(parents[1:].tolist(), 1):
        (word_ids, own), (parents_ids, parents_own) = phi.entries(row), phi.entries(parent)
        chosen = np.argpartition(-own, min(_CANDIDATES, len(own)) - 1)[:_CANDIDATES]
        likeliest = word_ids[chosen]
        above = np.searchsorted(parents_ids, likeliest).clip(max=len(parents_ids) - 1)
        ratios = (own[chosen] + smoothing) / (parents_own[above] * (parents_ids[above] == likeliest) + smoothing)
        best = np.lexsort((likeliest, -ratios))[:count]
        found.append([(words[likeliest[at]], float(ratios[at])) for at in best if ratios[at] > 1])
    return found
