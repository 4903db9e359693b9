"""The tree that users see. Its nodes have ids of their own, and each is made of some of a model's topics."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import levels_of, subtree_sums
from topictree.models.core.text import printable
from topictree.models.tree.fitted import Topics
from topictree.models.tree.shape import Shape

FORMAT = 2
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
    topics: list[int] = field(default_factory=list)
    """The rows of the model's arrays of which it is made."""
    stability: float | None = None
    """From 0 to 1: how well it can be expected to come back under another seed. None where that was not measured."""
    title: str | None = None
    """Generated, for its whole branch."""
    terms: list[str] = field(default_factory=list)
    """The words and phrases of its whole branch, best first."""
    documents: int | None = None
    """How many documents' paths pass through it."""

    def __hash__(self) -> int:
        return self.id

    @property
    def heading(self) -> str:
        """What it is called: the user's name, its label, its title or, in a tree without titles, its first words."""
        return self.name or self.label or self.title or " ".join(self.words[:3])

    def caption(self, words: int = 8) -> str:
        """Its name and its label, where it has them, and its likeliest words."""
        title = f"{self.name} ({self.label})" if self.name and self.label else self.name or self.label
        return ": ".join(filter(None, [title, " ".join(self.words[:words])]))


@dataclass(frozen=True)
class TopicTree:
    """The root comes first in `nodes`, and every parent before its children. `tree[id]` finds a node."""

    model_id: str
    nodes: list[Node]
    topic_shares: list[float] = field(default_factory=list)
    """The part of all tokens that each of the model's topics explains."""

    @classmethod
    def from_topics(
        cls,
        model_id: str,
        topics: Topics,
        topic_shares: Sequence[float],
        words: Sequence[str],
        labels: Sequence[str],
        shape: Shape | None = None,
    ) -> Self:
        """A node of several topics takes the first label among them."""
        shape, shares = shape or Shape.of_model(topics), list(map(float, topic_shares))
        titles = [topics.names.get(row) if label < 0 else labels[label] for row, label in enumerate(topics.label_ids)]
        nodes, levels = [], levels_of(shape.parents).tolist()
        for row, probabilities in enumerate(shape.word_probabilities(topics, shares)):
            own, likeliest = shape.topics[row], np.argsort(-probabilities, kind="stable")[:WORDS_KEPT]
            nodes.append(
                Node(
                    id=shape.ids[row],
                    parent=shape.ids[shape.parents[row]] if row else None,
                    level=levels[row],
                    label=next((titles[topic] for topic in own if titles[topic] is not None), None),
                    share=sum((shares[topic] for topic in own), 0.0),
                    words=[words[word_id] for word_id in likeliest],
                    weights=[float(f"{weight:.7g}") for weight in probabilities[likeliest]],
                    topics=own,
                    stability=topics.stability_of(own),
                )
            )
        return cls(model_id, nodes, shares)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """In format 1, each node is the topic of the same number."""
        names = {field.name for field in fields(Node)}
        entries: list[dict[str, Any]] = [{"topics": [node["id"]]} | node for node in stored["nodes"]]
        nodes = [Node(**{name: entry[name] for name in entry.keys() & names}) for entry in entries]
        return cls(stored["model_id"], nodes, stored.get("topic_shares", [node.share for node in nodes]))

    def to_json(self) -> dict[str, Any]:
        nodes = [{key: value for key, value in vars(node).items() if key != "name" or value} for node in self.nodes]
        return {"format": FORMAT, "model_id": self.model_id, "nodes": nodes, "topic_shares": self.topic_shares}

    @cached_property
    def revision(self) -> str:
        """A hash of all that it holds. Results that were made from a tree are current only for its revision."""
        content = [[vars(node) for node in self.nodes], self.topic_shares]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    @cached_property
    def rows(self) -> dict[int, int]:
        """Each node's place in `nodes`, by its id."""
        return {node.id: row for row, node in enumerate(self.nodes)}

    @cached_property
    def shape(self) -> Shape:
        parents = np.array([-1 if node.parent is None else self.rows[node.parent] for node in self.nodes])
        return Shape(list(self.rows), parents, [node.topics for node in self.nodes])

    def __getitem__(self, node_id: int) -> Node:
        return self.nodes[self.rows[node_id]]

    def word_probabilities(self, topics: Topics) -> NDArray[np.float32]:
        """Nodes × words, from the topics of this tree's model."""
        return self.shape.word_probabilities(topics, self.topic_shares)

    @property
    def root(self) -> Node:
        return self.nodes[0]

    def children(self, node: Node) -> list[Node]:
        """Largest branch first."""
        return self._children[node.id]

    def branch_share(self, node: Node) -> float:
        """The share of a node and all its descendants."""
        return self._branch_shares[self.rows[node.id]]

    def edges(self) -> list[tuple[Node, Node]]:
        """Each parent with each of its children."""
        return [(self[node.parent], node) for node in self.nodes if node.parent is not None]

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
        return list(subtree_sums(self.shape.parents, np.array([node.share for node in self.nodes])).tolist())

    @cached_property
    def _children(self) -> dict[int, list[Node]]:
        children: dict[int, list[Node]] = {node.id: [] for node in self.nodes}
        for parent, child in sorted(self.edges(), key=lambda edge: -self.branch_share(edge[1])):
            children[parent.id].append(child)
        return children
