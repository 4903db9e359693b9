"""The inference network and the topics: equations 8 to 13 of the paper."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize, one_hot, softplus

from topictree.models.ntsntm.network.sparse import Batch, sparse_linear
from topictree.models.ntsntm.network.sticks import SHAPE_RANGE, break_sticks, mean_fractions

LINK_TEMPERATURE = 0.05


@dataclass(frozen=True)
class Posterior:
    """q(π, η | x) for a batch: a Kumaraswamy for each stick, and a Gaussian behind the level weights."""

    a: Tensor
    b: Tensor
    mean: Tensor
    log_deviation: Tensor


@dataclass(frozen=True, eq=False)
class Network:
    """Weights by name (docs/ntsntm.md lists them). Nodes are numbered level by level from the root."""

    weights: dict[str, Tensor]
    widths: tuple[int, ...]
    """How many nodes each level has."""
    fixed_parents: NDArray[np.int64] | None
    """Each node's parent, or None while the dependency matrices are learned."""

    @classmethod
    def of(cls, weights: dict[str, Tensor], arrays: dict[str, NDArray[Any]]) -> Self:
        """The inverse of `structure`."""
        return cls(weights, tuple(arrays["tree.widths"].tolist()), arrays.get("tree.fixed_parents"))

    @property
    def vocabulary_size(self) -> int:
        return len(self.weights["word_vectors"])

    @property
    def device(self) -> torch.device:
        return self.weights["word_vectors"].device

    @cached_property
    def levels(self) -> list[slice]:
        """The node numbers of each level."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> Self:
        """A copy that shares no memory and tracks no gradient."""
        weights = {name: weight.detach().to(device, dtype, copy=True) for name, weight in self.weights.items()}
        return replace(self, weights={name: weight.contiguous() for name, weight in weights.items()})

    def encode(self, batch: Batch, visible: Tensor | None = None) -> Posterior:
        """Equations 8 and 11. `visible` says which of the batch's entries the encoder may see."""
        hidden = self.hidden(batch, visible)
        a, b = (softplus(self.linear(head, hidden)).clamp(*SHAPE_RANGE) for head in ("stick_a", "stick_b"))
        return Posterior(a, b, self.linear("mean", hidden), self.linear("log_deviation", hidden))

    def hidden(self, batch: Batch, visible: Tensor | None) -> Tensor:
        word_vectors = self.weights["word_vectors"]
        counts = (batch.counts if visible is None else batch.counts * visible).to(word_vectors.dtype)
        if "counts.weight" in self.weights:
            return (sparse_linear(batch, counts, self.weights["counts.weight"]) + self.weights["counts.bias"]).sigmoid()
        # With no matrix of its own as long as the vocabulary, the encoder has little to all-reduce or overfit.
        direction = normalize(batch.times(counts.log1p(), word_vectors), dim=1)
        return softplus(self.linear("hidden", direction * word_vectors.shape[1] ** 0.5))

    def level_weights(self, gaussian: Tensor) -> Tensor:
        """η of equation 12. As in the authors' code, a sigmoid keeps levels within a factor e, so none can die."""
        return self.linear("level", self.linear("level_hidden", gaussian).sigmoid()).sigmoid().softmax(1)

    def node_weights(self, paths: Tensor, level_weights: Tensor, temperature: float = LINK_TEMPERATURE) -> Tensor:
        """θ of equation 13, from π and η."""
        by_level = [paths]
        for level in range(len(self.widths) - 1, 0, -1):
            by_level.insert(0, by_level[0] @ self._dependency(level, temperature))
        return torch.cat([level_weights[:, level, None] * reach for level, reach in enumerate(by_level)], dim=1)

    def expected_weights(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """π and η without noise: the posterior mean of the sticks, and the levels at the Gaussian's mean."""
        posterior = self.encode(batch)
        paths = break_sticks(*mean_fractions(posterior.a, posterior.b)).to(posterior.a.dtype)
        return paths, self.level_weights(posterior.mean)

    def structure(self) -> dict[str, NDArray[Any]]:
        """All but the weights, as it is stored."""
        parents = {} if self.fixed_parents is None else {"tree.fixed_parents": self.fixed_parents}
        return {"tree.widths": np.array(self.widths), **parents}

    def topic_logits(self) -> Tensor:
        """Nodes × words; φ is its softmax."""
        topic_vectors, word_vectors = self.weights["topic_vectors"], self.weights["word_vectors"]
        return torch.nn.functional.linear(topic_vectors, word_vectors, self.weights.get("word_bias"))

    def parents(self) -> Tensor:
        """Each node's likeliest parent; -1 for the root."""
        if self.fixed_parents is not None:
            return self._fixed_parents
        likeliest = [
            self._dependency(level, LINK_TEMPERATURE).argmax(1) + self.levels[level - 1].start
            for level in range(1, len(self.widths))
        ]
        return torch.cat([likeliest[0].new_full((1,), -1), *likeliest])

    def linear(self, layer: str, inputs: Tensor) -> Tensor:
        return torch.addmm(self.weights[f"{layer}.bias"], inputs, self.weights[f"{layer}.weight"])

    def _dependency(self, level: int, temperature: float) -> Tensor:
        """M: for each node of `level`, a distribution over the nodes of the level above."""
        if self.fixed_parents is None:
            return (self.weights[f"links.{level}"] / temperature).softmax(1)
        return self._fixed_dependencies[level - 1]

    @cached_property
    def _fixed_parents(self) -> Tensor:
        return torch.tensor(self.fixed_parents, device=self.device)

    @cached_property
    def _fixed_dependencies(self) -> list[Tensor]:
        links = one_hot(self._fixed_parents.clamp(min=0), sum(self.widths)).to(self.weights["word_vectors"].dtype)
        return [links[below, above].contiguous() for above, below in pairwise(self.levels)]
