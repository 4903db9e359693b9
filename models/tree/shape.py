"""Which of a model's topics make up each node of a tree, and how documents get from the one to the other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.arrays import levels_of, subtree_sums
from topictree.models.tree.fitted import Topics


@dataclass(frozen=True, eq=False)
class Shape:
    """A row for each node: the root first, and every parent before its children. Each topic is in one node."""

    ids: list[int]
    parents: NDArray[np.int64]
    """The row of each one's parent, and -1 for the root."""
    topics: list[list[int]]
    """Empty for a node that only groups its children."""

    @classmethod
    def of_model(cls, topics: Topics) -> Self:
        """The tree that training found, with a node for each topic."""
        rows = range(len(topics.parents))
        return cls(list(rows), topics.parents, [[row] for row in rows])

    @classmethod
    def of_nodes(cls, nodes: Sequence[Mapping[str, Any]], topic_count: int) -> Self:
        """From nodes in any order, as a person may have edited them. A ValueError says what is wrong."""
        ids = [node.get("id") for node in nodes]
        if wrong := [number for number in ids if type(number) is not int or not 0 <= number < 2**31]:
            raise ValueError(f"has the id {wrong[0]!r}, but an id is a whole number from 0")
        parent_of = {node["id"]: node.get("parent") for node in nodes}
        if len(parent_of) < len(nodes):
            raise ValueError(f"has two nodes with the id {Counter(ids).most_common(1)[0][0]}")
        if [number for number, parent in parent_of.items() if parent is None] != [0]:
            raise ValueError("must have one node without a parent, the root, whose id is 0")
        rows = {number: row for row, number in enumerate(parent_of)}
        for number, parent in parent_of.items():
            if number and (type(parent) is not int or parent not in rows):
                raise ValueError(f"gives node {number} the parent {parent!r}, which is no node")
        parents = np.array([rows.get(parent, -1) for parent in parent_of.values()])
        if (parents >= np.arange(len(nodes))).any():
            return cls.of_nodes([nodes[row] for row in np.argsort(levels_of(parents), kind="stable")], topic_count)
        topics = [node.get("topics", [node["id"]] if node["id"] < topic_count else []) for node in nodes]
        _require_each_topic_once(dict(zip(parent_of, topics, strict=True)), topic_count)
        if bare := [number for number, row in rows.items() if not topics[row] and row not in parents]:
            raise ValueError(f"gives node {bare[0]} neither topics nor children")
        return cls(list(parent_of), parents, topics)

    def place(self, topic_weights: NDArray[np.float32]) -> tuple[NDArray[np.float32], list[list[int]]]:
        """From documents × topics: documents × nodes, and the ids from the root to the node that suits each best.

        The path enters the heaviest branch at each level. Below the root, which holds every document's general words,
        it ends at a node that outweighs all of its descendants together.
        """
        by_node = np.asarray(self._membership @ topic_weights.T)
        own = by_node.astype(np.float64, order="C")
        branch = subtree_sums(self.parents, own)
        ends, routes = np.zeros(len(topic_weights), np.int64), [[0]]
        for number, parent in zip(self.ids[1:], self.parents[1:], strict=True):
            routes.append([*routes[parent], number])
        for row in np.unique(self.parents[1:]):
            here = np.flatnonzero(ends == row)
            if row > 0:
                here = here[branch[row, here] > 2 * own[row, here]]
            children = np.flatnonzero(self.parents == row)
            ends[here] = children[branch[np.ix_(children, here)].argmax(axis=0)]
        return np.ascontiguousarray(by_node.T), [routes[end] for end in ends]

    def word_probabilities(self, topics: Topics, topic_shares: Sequence[float]) -> NDArray[np.float32]:
        """Nodes × words: the mean of a node's topics, or of a group's whole branch, by their shares of the tokens."""
        if all(own == [row] for row, own in enumerate(self.topics)):
            return topics.word_probabilities  # a copy may not fit in memory
        mixtures = self._membership.toarray() * np.maximum(topic_shares, 1e-30)
        is_group = ~mixtures.any(axis=1)
        mixtures[is_group] = subtree_sums(self.parents, mixtures)[is_group]
        return np.asarray(
            csr_array(mixtures / mixtures.sum(axis=1, keepdims=True), dtype=np.float32) @ topics.word_probabilities
        )

    @cached_property
    def _membership(self) -> csr_array:
        """Nodes × topics."""
        columns = [topic for own in self.topics for topic in own]
        return csr_array((np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, self.topics)])))


def _require_each_topic_once(topics_of: dict[int, Any], count: int) -> None:
    owners: dict[int, int] = {}
    for node, topics in topics_of.items():
        if type(topics) is not list or any(type(topic) is not int or not 0 <= topic < count for topic in topics):
            raise ValueError(f"gives node {node} the topics {topics!r}, but the model's run from 0 to {count - 1}")
        for topic in topics:
            if topic in owners:
                raise ValueError(f"has topic {topic} in node {owners[topic]}, and again in node {node}")
            owners[topic] = node
    if lost := sorted(set(range(count)) - owners.keys()):
        raise ValueError(f"has topic {lost[0]} in no node; add it to the `topics` of one")
