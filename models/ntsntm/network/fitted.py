"""A trained network, and the tree of its active topics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from topictree.models.core.documents import Documents
from topictree.models.ntsntm.network.network import Network
from topictree.models.ntsntm.network.sparse import Batch
from topictree.models.tree.fitted import Placement, Topics


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    network: Network
    active_leaves: NDArray[np.int64]
    """Ascending. The tree is these and their ancestors."""

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        # Sorted, because ranks must list their gradients in one order and safetensors loads in any.
        weights = {name: torch.tensor(arrays[name]) for name in sorted(arrays) if not name.startswith("tree.")}
        return cls(Network.of(weights, arrays), arrays["tree.active_leaves"])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {name: weight.numpy() for name, weight in self.network.weights.items()}
        return arrays | self.network.structure() | {"tree.active_leaves": self.active_leaves}

    def topics(self) -> Topics:
        nodes = np.unique(self._lineage)
        parents = self.network.parents().numpy()[nodes]
        probabilities = self._exact.topic_logits()[nodes].softmax(1).float().numpy()
        return Topics(
            np.where(parents < 0, -1, np.searchsorted(nodes, parents)), np.full(len(nodes), -1), probabilities
        )

    def place(self, documents: Documents) -> Placement:
        """Equation 13 on the tree: π is shared out among the active leaves, and each has one parent."""
        batch = Batch.of(documents, self.network.vocabulary_size)
        paths, level_weights = self._exact.expected_weights(batch)
        paths = paths[:, self.active_leaves] + 1e-300
        paths /= paths.sum(1, keepdim=True)
        nodes, columns = np.unique(self._lineage, return_inverse=True)
        weights = paths.new_zeros(len(documents), len(nodes))
        for level, of_leaves in enumerate(torch.from_numpy(columns.reshape(self._lineage.shape))):
            weights.index_add_(1, of_leaves, paths * level_weights[:, level, None])
        return Placement(weights.float().numpy())

    @cached_property
    def _lineage(self) -> NDArray[np.int64]:
        """Levels × active leaves: the network's node on each level of each leaf's path."""
        parents = self.network.parents().numpy()
        levels = [self.network.levels[-1].start + self.active_leaves]
        for _ in self.network.widths[1:]:
            levels.insert(0, parents[levels[0]])
        return np.stack(levels)

    @cached_property
    def _exact(self) -> Network:
        """In single precision, the last digits would depend on the size of a batch and on the number of threads."""
        return self.network.to("cpu", torch.float64)
