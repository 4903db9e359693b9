"""Match the topics of two trees. Words are compared by spelling, so the vocabularies need not agree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from topictree.errors import InputError
from topictree.models.core.text import counted, printable
from topictree.models.tree.tree import Node, TopicTree

USUAL_THRESHOLD = 0.4
_CLEAR_FROM, _CLEAR_LEAD = 0.5, 0.15
"""A match is clear from this similarity, if no other node of the same level comes within that of it."""


@dataclass(frozen=True)
class Topic:
    """A node, as a comparison lists it."""

    id: int
    level: int
    name: str | None
    label: str | None
    branch_share: float
    words: list[str]
    caption: str
    title: str | None
    documents: int | None

    @classmethod
    def of(cls, tree: TopicTree, node: Node) -> Self:
        wording = node.words[:10], node.caption(), node.title
        return cls(node.id, node.level, node.name, node.label, tree.branch_share(node), *wording, node.documents)

    @property
    def size(self) -> str:
        return f"{self.branch_share:.1%}" if self.documents is None else counted(self.documents, "document")

    def __str__(self) -> str:
        return f"[{self.id}] {f'{self.size} ' * (self.documents is None)}{self.caption}"


@dataclass(frozen=True)
class Match:
    old: Topic
    new: Topic
    similarity: float
    moved: bool
    """Its new parent is not the match of its old one."""


@dataclass(frozen=True)
class Unmatched(Topic):
    nearest: int
    """The id of the other tree's most similar node, from which it may have split or into which it may have merged."""
    similarity: float


@dataclass(frozen=True)
class Agreement:
    """Of some of a tree's nodes with classes of the same documents. Each score is 1 where they are the same groups."""

    nodes: int
    classes: int
    ami: float
    ari: float
    f1: float
    """Each class's F1 with the best of those nodes, weighted by the classes' sizes."""
    any_node_f1: float
    """Likewise, with the best branch at any level."""


@dataclass(frozen=True)
class SharedDocuments:
    """How far two trees agree on the documents that both hold. The old tree's nodes stand for the classes."""

    documents: int = 0
    top: Agreement | None = None
    ends: Agreement | None = None
    why_not: str | None = None
    """A sentence, if there are no scores."""

    def lines(self) -> list[str]:
        if self.top is None or self.ends is None:
            return [f"{self.why_not} Only the topics' words are compared."]
        return [f"Agreement on the {counted(self.documents, 'document')} that both hold:"] + [
            f"  {name} AMI {one.ami:.3f}, ARI {one.ari:.3f}, F1 {one.f1:.3f}; nodes: {one.classes} old, {one.nodes} new"
            for name, one in (("top level:  ", self.top), ("paths' ends:", self.ends))
        ]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Every node of either tree is listed once. Each list starts with the largest branch."""

    old_model_id: str
    new_model_id: str
    stayed: list[Match]
    appeared: list[Unmatched]
    vanished: list[Unmatched]
    agreement: SharedDocuments | None = None
    """None only where bare trees were compared."""

    def as_text(self) -> str:
        lines = [f"{len(self.stayed)} stayed, {len(self.appeared)} appeared, {len(self.vanished)} vanished."]
        lines += self.agreement.lines() if self.agreement else []
        for title, topics, other in (("Appeared", self.appeared, "old"), ("Vanished", self.vanished, "new")):
            lines += ["", f"{title}:"] if topics else []
            for topic in topics:
                near = f" (nearest: {other} [{topic.nearest}], {topic.similarity:.2f})" if topic.similarity else ""
                lines.append(f"  {topic}{near}")
        lines += ["", "Stayed:"]
        for match in self.stayed:
            moved = ", under another parent" if match.moved else ""
            was = f"was [{match.old.id}], {match.old.size}"
            lines.append(f"  {match.new} ({was}; {match.similarity:.2f}{moved})")
        return "\n".join(map(printable, lines))

    __repr__ = as_text


def compare_trees(old: TopicTree, new: TopicTree, threshold: float = USUAL_THRESHOLD) -> Comparison:
    """The roots match, and so do equal labels. Nodes without labels are paired for the greatest total similarity."""
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold cannot be {threshold}: it must be above 0 and at most 1.")
    similarity = _similarities(old, new)
    by_label = {node.label: row for row, node in enumerate(new.nodes) if row and node.label is not None}
    partner = {0: 0} | {
        row: by_label[node.label] for row, node in enumerate(old.nodes) if row and node.label in by_label
    }
    rows, columns = (np.flatnonzero([node.label is None for node in tree.nodes[1:]]) + 1 for tree in (old, new))
    free = similarity[np.ix_(rows, columns)]
    # Squared, so that one close match is not given up for two loose ones.
    for row, column in zip(*linear_sum_assignment(np.where(free >= threshold, free**2, 0), maximize=True), strict=True):
        if free[row, column] >= threshold:
            partner[int(rows[row])] = int(columns[column])

    stayed = []
    for before, after in partner.items():
        moved = bool(before and partner.get(old.shape.parents[before]) != new.shape.parents[after])
        topics = Topic.of(old, old.nodes[before]), Topic.of(new, new.nodes[after])
        stayed.append(Match(*topics, float(similarity[before, after]), moved))
    return Comparison(
        old.model_id,
        new.model_id,
        sorted(stayed, key=lambda match: -match.new.branch_share),
        _unmatched(new, old, set(partner.values()), similarity.T),
        _unmatched(old, new, set(partner), similarity),
    )


def clear_matches(old: TopicTree, new: TopicTree) -> dict[int, int]:
    """From old ids to new ones, where a name or an edit can be carried over: equal labels, and nodes of one level."""
    levels = [np.array([node.level for node in tree.nodes]) for tree in (old, new)]
    similarity, matches = _similarities(old, new) * (levels[0][:, None] == levels[1]), {}
    for match in compare_trees(old, new).stayed:
        row, column = old.rows[match.old.id], new.rows[match.new.id]
        rival = max(
            np.delete(similarity[row], column).max(initial=0), np.delete(similarity[:, column], row).max(initial=0)
        )
        if not row or match.old.label is not None or similarity[row, column] >= max(_CLEAR_FROM, rival + _CLEAR_LEAD):
            matches[match.old.id] = match.new.id
    return matches


def _similarities(old: TopicTree, new: TopicTree) -> NDArray[np.float64]:
    """The Bhattacharyya coefficient Σ √(p·q) of each pair's top words, with each node's weights scaled to sum to 1."""
    columns: dict[str, int] = {}
    nodes = [*old.nodes, *new.nodes]
    word_ids = [columns.setdefault(word, len(columns)) for node in nodes for word in node.words]
    roots = np.concatenate([np.sqrt(np.divide(node.weights, sum(node.weights))) for node in nodes])
    vectors = csr_array((roots, word_ids, np.cumsum([0, *(len(node.words) for node in nodes)])))
    return np.asarray((vectors[: len(old.nodes)] @ vectors[len(old.nodes) :].T).toarray().round(6))


def _unmatched(
    tree: TopicTree, other: TopicTree, matched: set[int], similarity: NDArray[np.float64]
) -> list[Unmatched]:
    topics = [
        Unmatched(**vars(Topic.of(tree, node)), nearest=other.nodes[row.argmax()].id, similarity=float(row.max()))
        for node, row in zip(tree.nodes, similarity, strict=True)
        if tree.rows[node.id] not in matched
    ]
    return sorted(topics, key=lambda topic: -topic.branch_share)
