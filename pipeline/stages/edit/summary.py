"""What an edit has changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from topictree.models.core.text import printable
from topictree.models.tree.edits import Edit
from topictree.models.tree.tree import TopicTree


@dataclass(frozen=True)
class NodeChange:
    id: int
    level: int | None
    """None if it has left the tree."""
    heading: str
    documents_before: int | None
    documents_after: int | None

    def __str__(self) -> str:
        before = "new" if self.documents_before is None else f"{self.documents_before:,}"
        counts = "" if self.documents_after is None else f" ({before} → {self.documents_after:,})"
        return f"{'Gone: ' if self.level is None else '    ' * self.level}[{self.id}] {self.heading}{counts}"


@dataclass(frozen=True, repr=False)
class EditSummary:
    model: str
    model_id: str
    edits: list[str]
    nodes: list[NodeChange]
    """Those that have changed and their ancestors, as in an outline, and then those that are gone."""

    @classmethod
    def of(cls, model: str, verb: str, edits: Sequence[Edit], before: TopicTree, after: TopicTree) -> Self:
        was = {node.id: (node.parent, node.heading, node.documents, node.topics) for node in before.nodes}
        changed = [
            node for node in after.nodes if was.get(node.id) != (node.parent, node.heading, node.documents, node.topics)
        ]
        shown = {number for node in changed for number in after.shape.routes[node.id]}
        nodes, waiting = [], [after.root]
        while waiting and shown:
            node = waiting.pop()
            nodes.append(
                NodeChange(
                    node.id, node.level, node.heading, was[node.id][2] if node.id in was else None, node.documents
                )
            )
            waiting += reversed([child for child in after.children(node) if child.id in shown])
        gone = [
            NodeChange(node.id, None, node.heading, node.documents, 0)
            for node in before.nodes
            if node.id not in after.rows
        ]
        lines = [f"{verb}: {edit.action} {' '.join(map(str, edit.nodes))} ({edit.about})" for edit in edits]
        return cls(model, after.model_id, lines, nodes + gone)

    def as_text(self) -> str:
        return "\n".join(
            map(printable, [*(self.edits or ["The tree has all these edits already."]), *map(str, self.nodes)])
        )

    __repr__ = as_text
