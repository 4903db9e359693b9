"""The tree of topics that both models yield."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.fitted import Topics
from topictree.models.text import printable

FORMAT = 1
WORDS_KEPT = 30


@dataclass(frozen=True)
class Node:
    id: int
    parent: int | None
    level: int
    label: str | None
    share: float
    """The part of all tokens that this node itself explains."""
    words: list[str]
    """Its likeliest words, in order of φ."""
    weights: list[float]
    name: str | None = None
    """What the user calls it. It is kept in a file of theirs, apart from the tree."""

    def __hash__(self) -> int:
        return self.id

    def caption(self, words: int = 8) -> str:
        """Its name and its label, where it has them, and its likeliest words."""
        title = f"{self.name} ({self.label})" if self.name and self.label else self.name or self.label
        return ": ".join(filter(None, [title, " ".join(self.words[:words])]))


@dataclass(frozen=True)
class TopicTree:
    """A node's id is its index in `nodes`. The root comes first, and every parent before its children."""

    model_id: str
    nodes: list[Node]

    @classmethod
    def from_topics(
        cls, model_id: str, topics: Topics, shares: NDArray[np.float64], words: Sequence[str], labels: Sequence[str]
    ) -> Self:
        nodes: list[Node] = []
        for index, probabilities in enumerate(topics.word_probabilities):
            parent, label_id = int(topics.parents[index]), int(topics.label_ids[index])
            likeliest = np.argsort(-probabilities, kind="stable")[:WORDS_KEPT]
            nodes.append(
                Node(
                    id=index,
                    parent=None if parent < 0 else parent,
                    level=0 if parent < 0 else nodes[parent].level + 1,
                    label=topics.names.get(index) if label_id < 0 else labels[label_id],
                    share=float(shares[index]),
                    words=[words[word_id] for word_id in likeliest],
                    weights=[float(f"{weight:.7g}") for weight in probabilities[likeliest]],
                )
            )
        return cls(model_id, nodes)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        names = [field.name for field in fields(Node) if field.name != "name"]
        return cls(stored["model_id"], [Node(*(node[name] for name in names)) for node in stored["nodes"]])

    def to_json(self) -> dict[str, Any]:
        nodes = [{key: value for key, value in asdict(node).items() if key != "name" or value} for node in self.nodes]
        return {"format": FORMAT, "model_id": self.model_id, "nodes": nodes}

    @property
    def root(self) -> Node:
        return self.nodes[0]

    def children(self, node: Node) -> list[Node]:
        """Largest branch first."""
        return self._children[node.id]

    def branch_share(self, node: Node) -> float:
        """The share of a node and all its descendants."""
        return self._branch_shares[node.id]

    def edges(self) -> list[tuple[Node, Node]]:
        """Each parent with each of its children."""
        return [(self.nodes[node.parent], node) for node in self.nodes if node.parent is not None]

    def outline(self, words: int = 8, depth: int | None = None) -> Iterator[str]:
        """A line for each node down to level `depth`, safe to print: id, branch share, label and likeliest words."""
        waiting = [(self.root, "", "")]
        while waiting:
            node, lead, indent = waiting.pop()
            line = f"{lead}[{node.id}] {self.branch_share(node):.1%} {node.caption(words)}"
            children = self.children(node)
            if children and node.level == depth:
                line, children = f"{line} (+{len(children)} below)", []
            yield printable(line)
            for child in reversed(children):
                elbow, rail = ("└── ", "    ") if child is children[-1] else ("├── ", "│   ")
                waiting.append((child, indent + elbow, indent + rail))

    def __str__(self) -> str:
        return "\n".join(self.outline())

    @cached_property
    def _branch_shares(self) -> list[float]:
        shares = [node.share for node in self.nodes]
        for parent, child in reversed(self.edges()):
            shares[parent.id] += shares[child.id]
        return shares

    @cached_property
    def _children(self) -> list[list[Node]]:
        children: list[list[Node]] = [[] for _ in self.nodes]
        for parent, child in sorted(self.edges(), key=lambda edge: -self.branch_share(edge[1])):
            children[parent.id].append(child)
        return children


def best_paths(weights: NDArray[np.float32], parents: NDArray[np.int64]) -> list[list[int]]:
    """For each row of node weights, the ids from the root to the node that suits that document best.

    The path enters the heaviest branch at each level. Below the root, which holds every document's general words,
    it ends at a node that outweighs all of its descendants together.
    """
    own = weights.T.astype(np.float64, order="C")
    branch = own.copy()
    for node in range(len(parents) - 1, 0, -1):
        branch[parents[node]] += branch[node]
    ends = np.zeros(len(weights), np.int64)
    routes = [[0]]
    for node in range(1, len(parents)):
        routes.append([*routes[parents[node]], node])
    for node in np.unique(parents[1:]):
        rows = np.flatnonzero(ends == node)
        if node > 0:
            rows = rows[branch[node, rows] > 2 * own[node, rows]]
        children = np.flatnonzero(parents == node)
        ends[rows] = children[branch[np.ix_(children, rows)].argmax(axis=0)]
    return [routes[end] for end in ends]
