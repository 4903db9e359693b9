"""The default preset's network, whose tree and first opinion of each document come from the guide."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topictree.errors import InputError
from topictree.models.ntsntm.network import LINK_TEMPERATURE, Network
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.sticks import break_sticks
from topictree.models.tree.division import SHARPNESS
from topictree.models.tree.fitted import Topics

FORMAT = 1
_ROOT_SHARE, _LEAF_SHARE = 0.25, 0.55
"""Of a usual document's words. The middle levels have the rest."""
INVERSE_SHAPE_RANGE = (1e-6, 1e3)


@dataclass(frozen=True, eq=False)
class GuidedNetwork(Network):
    lineage: NDArray[np.int64]
    """Levels × leaves: the node on each level of each leaf's path. A leaf that lies higher also fills those below."""
    evidence: NDArray[np.float32]
    """Words × leaves: what each word says for each leaf."""
    stabilities: NDArray[np.float32]
    names: dict[int, str]

    def structure(self) -> dict[str, NDArray[Any]]:
        names = np.frombuffer(json.dumps(sorted(self.names.items())).encode(), np.uint8)
        own = {"lineage": self.lineage, "evidence": self.evidence, "stabilities": self.stabilities, "names": names}
        arrays = {f"tree.{name}": np.asarray(array) for name, array in own.items()}
        return super().structure() | arrays | {"tree.guide_format": np.array([FORMAT])}

    def sharpness(self, hidden: Tensor) -> Tensor:
        """The encoder sharpens or softens the guide's odds. Free to reorder the leaves, it would follow the seed."""
        return self.linear("sharpness", hidden).tanh().exp()

    def guided(self, batch: Batch) -> Tensor:
        return guide_odds(batch, batch.counts.log1p(), self._evidence, self.weights["word_vectors"].dtype)

    def expected_weights(self, batch: Batch) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(batch, None)
        odds = (self.guided(batch) * self.sharpness(hidden)).softmax(1, torch.float64)
        inverse_b = inverse_shapes(odds, later_sums(odds)).clamp(*INVERSE_SHAPE_RANGE)
        log_rest = -inverse_b.log1p()
        paths = break_sticks(inverse_b.log() + log_rest, log_rest).to(hidden.dtype)
        return paths, self.level_logits(self.linear("mean", hidden)).softmax(1)

    def level_logits(self, gaussian: Tensor) -> Tensor:
        """η of equation 12 is their softmax. Training pulls it to the usual shares, so it needs no sigmoid."""
        return self.usual_levels.log() + self.linear("level", self.linear("level_hidden", gaussian).tanh())

    def node_weights(self, paths: Tensor, level_weights: Tensor, temperature: float = LINK_TEMPERATURE) -> Tensor:
        """θ of equation 13."""
        return (paths @ self.nodes_of_leaves) * (level_weights @ self.nodes_of_levels)

    def topics(self) -> Topics:
        assert self.fixed_parents is not None
        parents = self.fixed_parents
        return Topics(parents, np.full(len(parents), -1), self._phi, self.names, self.stabilities)

    @cached_property
    def _phi(self) -> NDArray[np.float32]:
        """Of a network that is trained no further."""
        return self.topic_logits().softmax(1).float().numpy()

    @cached_property
    def _evidence(self) -> Tensor:
        return torch.tensor(self.evidence, device=self.device)

    @cached_property
    def nodes_of_leaves(self) -> Tensor:
        """Leaves × nodes: 1 on each one's path."""
        return self._marks(self.lineage.T)

    @cached_property
    def nodes_of_levels(self) -> Tensor:
        return self._marks(self.lineage)

    @cached_property
    def usual_levels(self) -> Tensor:
        return torch.tensor(usual_levels(len(self.lineage))).to(self.weights["word_vectors"])

    def _marks(self, nodes: NDArray[np.int64]) -> Tensor:
        marks = torch.zeros(len(nodes), len(self.weights["topic_vectors"]))
        return marks.scatter_(1, torch.tensor(nodes), 1).to(self.weights["word_vectors"])


def later_sums(values: Tensor) -> Tensor:
    """For each stick, the sum over the leaves that follow it."""
    return values[..., 1:].flip(-1).cumsum(-1).flip(-1)


def inverse_shapes(odds: Tensor, later: Tensor) -> Tensor:
    """Stick k is Kumaraswamy(1, b), whose mean is 1 / (1 + b), so 1 / b = P(leaf k) / P(a later leaf) gives these odds.

    They need double precision, since both can be far below 1e-38.
    """
    return odds[:, :-1] / later.clamp(min=1e-300)


def guide_odds(batch: Batch, presence: Tensor, evidence: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Documents × leaves, as log probabilities. Only single precision has quick sparse products."""
    sums, sizes = batch.times(presence, evidence).to(dtype), batch.sums(presence).to(dtype)[:, None]
    return sums.mul_(SHARPNESS * (sizes + 1).rsqrt()).log_softmax(1)


def usual_levels(count: int) -> list[float]:
    middle = [(1 - _ROOT_SHARE - _LEAF_SHARE) / (count - 2)] * (count - 2) if count > 2 else []
    return [_ROOT_SHARE, *middle, 1 - _ROOT_SHARE - sum(middle)]


def network_of(weights: dict[str, Tensor], arrays: dict[str, NDArray[Any]]) -> Network:
    """The inverse of `structure`."""
    common = weights, tuple(arrays["tree.widths"].tolist()), arrays.get("tree.fixed_parents")
    if "tree.lineage" not in arrays:
        return Network(*common)
    if arrays["tree.guide_format"] > FORMAT:
        raise InputError("This nTSNTM model was written by a later topictree. Upgrade to read it.")
    own = arrays["tree.lineage"], arrays["tree.evidence"], arrays["tree.stabilities"]
    return GuidedNetwork(*common, *own, dict(json.loads(arrays["tree.names"].tobytes())))
