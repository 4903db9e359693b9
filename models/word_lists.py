"""Topics as ranked words: all that coherence needs, and all that other tools can be asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.tree import TopicTree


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
