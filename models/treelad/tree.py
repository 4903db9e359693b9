"""The tree of labels under a background root."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LabelTree:
    """Nodes are numbered level by level from the root, 0, so that a parent comes before its children."""

    parents: NDArray[np.int64]
    """-1 for the root."""
    label_nodes: NDArray[np.int64]
    """Each label's node; -1 for a label that is not in the tree."""

    @classmethod
    def from_parents(cls, parent_labels: dict[int, int], label_count: int) -> Self:
        """From each label's parent label, -1 for the root. Siblings keep the order in which they are given."""
        children: dict[int, list[int]] = {}
        for label, parent in parent_labels.items():
            children.setdefault(parent, []).append(label)
        labels, parents = [-1], [-1]
        for node, label in enumerate(labels):  # grows as it is read: a breadth-first walk
            labels.extend(children.get(label, []))
            parents.extend([node] * len(children.get(label, [])))
        label_nodes = np.full(label_count, -1, np.int64)
        label_nodes[labels[1:]] = np.arange(1, len(labels))
        return cls(np.array(parents, np.int64), label_nodes)

    def __len__(self) -> int:
        return len(self.parents)

    def node_labels(self) -> NDArray[np.int64]:
        """-1 for the root."""
        labels = np.full(len(self), -1, np.int64)
        present = np.flatnonzero(self.label_nodes >= 0)
        labels[self.label_nodes[present]] = present
        return labels

    def levels(self) -> list[range]:
        """The nodes at each depth."""
        levels = [range(1)]
        while (start := levels[-1].stop) < len(self):
            levels.append(range(start, int(np.searchsorted(self.parents, start))))
        return levels

    def subtree_sums(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each node's value with its descendants', for an array whose first axis is the nodes."""
        sums = weights.copy()
        for node in range(len(self) - 1, 0, -1):
            sums[self.parents[node]] += sums[node]
        return sums

    def branches(self) -> NDArray[np.int64]:
        """For each node, the child of the root under which it lies."""
        branches = np.arange(len(self))
        for level in self.levels()[2:]:
            branches[level] = branches[self.parents[level]]
        return branches
