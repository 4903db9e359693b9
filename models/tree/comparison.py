"""Match the topics of two trees. Words are compared by spelling, so the vocabularies need not agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from topictree.errors import InputError
from topictree.models.core.text import counted, printable
from topictree.models.tree.tree import MOST_LINES_ON_A_SCREEN, Node, TopicTree

USUAL_THRESHOLD = 0.4
_CLEAR_FROM, _CLEAR_LEAD = 0.5, 0.15
"""A match is clear from this similarity, if no other node of the same level comes within that of it."""
_WORTH_OF_A_LABEL, _WORTH_OF_AN_ID = 5, 20
"""Each is more than two pairs of any lesser kind."""
_LISTED_IF_BRIEF = 20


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

    def __str__(self) -> str:
        moved = ", under another parent" if self.moved else ""
        return f"{self.new} (was [{self.old.id}], {self.old.size}; {self.similarity:.2f}{moved})"


@dataclass(frozen=True)
class Unmatched(Topic):
    nearest: int
    """The id of the other tree's most similar node, from which it may have split or into which it may have merged."""
    similarity: float

    def line(self, other_tree: str) -> str:
        return f"{self}" + (
            f" (nearest: {other_tree} [{self.nearest}], {self.similarity:.2f})" if self.similarity else ""
        )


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

    def as_text(self, is_brief: bool = False) -> str:
        """If brief, a comparison that would fill many screens lists only the largest topics of each kind."""
        stayed = [match.new for match in self.stayed]
        kinds: dict[str, Sequence[Topic]] = {"stayed": stayed, "appeared": self.appeared, "vanished": self.vanished}
        lines = [", ".join(f"{len(topics)} {kind}" for kind, topics in kinds.items()) + "."]
        is_long = sum(map(len, kinds.values())) > MOST_LINES_ON_A_SCREEN
        levels = {kind: Counter(topic.level for topic in topics) for kind, topics in kinds.items()}
        for level in sorted(set().union(*levels.values()) - {0}) if is_long else ():
            lines.append(f"  level {level}: " + ", ".join(f"{own[level]} {kind}" for kind, own in levels.items()))
        lines += self.agreement.lines() if self.agreement else []
        for title, entries in (
            ("Appeared", [topic.line("old") for topic in self.appeared]),
            ("Vanished", [topic.line("new") for topic in self.vanished]),
            ("Stayed", list(map(str, self.stayed))),
        ):
            if is_brief and is_long and (rest := entries[_LISTED_IF_BRIEF:]):
                entries[_LISTED_IF_BRIEF:] = [f"… and {len(rest):,} more"]
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)] if entries else []
        return "\n".join(map(printable, lines))

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return self.as_text(is_brief=True)


def compare_trees(old: TopicTree, new: TopicTree, threshold: float = USUAL_THRESHOLD) -> Comparison:
    """Nodes are paired by their ids if the model is the same, then by their labels, and then by their words."""
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold cannot be {threshold}: it must be above 0 and at most 1.")
    similarity = _similarities(old, new)
    # Squared, so that one close match is not given up for two loose ones.
    worth = np.where(similarity >= threshold, similarity**2, 0)
    had_label, has_label = ([node.label is not None for node in tree.nodes] for tree in (old, new))
    share_a_label = _alike(old, new, "label")
    worth[np.outer(had_label, has_label) & ~share_a_label] = 0
    # A title is of a whole branch, so it can stay while the node's own words change.
    worth[_alike(old, new, "heading")] += threshold**2
    worth[share_a_label] += _WORTH_OF_A_LABEL
    if old.model_id == new.model_id:
        worth[_alike(old, new, "id")] += _WORTH_OF_AN_ID
    rows, columns = (own + 1 for own in linear_sum_assignment(worth[1:, 1:], maximize=True))
    partner = {0: 0} | {int(row): int(column) for row, column in zip(rows, columns, strict=True) if worth[row, column]}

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
        has_label = match.old.label is not None and match.old.label == match.new.label
        if not row or has_label or similarity[row, column] >= max(_CLEAR_FROM, rival + _CLEAR_LEAD):
            matches[match.old.id] = match.new.id
    return matches


def _alike(old: TopicTree, new: TopicTree, attribute: str) -> NDArray[np.bool_]:
    """Old nodes × new ones: whether both have it, and the same."""
    numbers: dict[Any, int] = {None: 0}
    olds, news = (
        np.array([numbers.setdefault(getattr(node, attribute), len(numbers)) for node in tree.nodes])
        for tree in (old, new)
    )
    return np.asarray((olds[:, None] == news) & (news > 0))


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
