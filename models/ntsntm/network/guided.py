"""The default preset's models of version 0.2, which are no longer trained, but place documents as they did."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topictree.models.core.documents import Documents
from topictree.models.ntsntm.network.fitted import FittedNetwork
from topictree.models.ntsntm.network.network import Network
from topictree.models.ntsntm.network.refining import refined_weights, topics_by_word
from topictree.models.ntsntm.network.sparse import Batch
from topictree.models.ntsntm.network.sticks import break_sticks
from topictree.models.tree.fitted import Placement, Topics

_SHARPNESS = 3.0
_ROOT_SHARE, _LEAF_SHARE = 0.25, 0.55


@dataclass(frozen=True, eq=False)
class FittedGuided:
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        return cls(arrays)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return self.arrays

    def topics(self) -> Topics:
        parents, names = self.arrays["tree.fixed_parents"], dict(json.loads(self.arrays["tree.names"].tobytes()))
        stabilities = self.arrays["tree.stabilities"].copy()
        stabilities[list(names)] = np.nan  # a seed's was never measured
        return Topics(parents, np.full(len(parents), -1), self._phi, names, stabilities)

    def place(self, documents: Documents) -> Placement:
        network, lineage = self._network, self.arrays["tree.lineage"]
        batch = Batch.of(documents, network.vocabulary_size)
        hidden, presence = network.hidden(batch, None), batch.counts.log1p()
        sums, sizes = batch.times(presence, self._evidence).double(), batch.sums(presence).double()[:, None]
        odds = sums.mul_(_SHARPNESS * (sizes + 1).rsqrt()).log_softmax(1)
        odds = (odds * network.linear("sharpness", hidden).tanh().exp()).softmax(1)
        # Stick k is Kumaraswamy(1, b), whose mean is 1 / (1 + b), with 1 / b = P(leaf k) / P(a later leaf).
        later = odds[:, 1:].flip(-1).cumsum(-1).flip(-1)
        inverse_b = (odds[:, :-1] / later.clamp(min=1e-300)).clamp(1e-6, 1e3)
        paths = break_sticks(inverse_b.log() - inverse_b.log1p(), -inverse_b.log1p())

        middle = [(1 - _ROOT_SHARE - _LEAF_SHARE) / max(len(lineage) - 2, 1)] * (len(lineage) - 2)
        usual = torch.tensor([_ROOT_SHARE, *middle, 1 - _ROOT_SHARE - sum(middle)], dtype=torch.float32).double()
        levels = usual.log() + network.linear(
            "level", network.linear("level_hidden", network.linear("mean", hidden)).tanh()
        )
        return Placement(refined_weights(documents, paths.numpy(), levels.softmax(1).numpy(), lineage, self._by_word))

    @cached_property
    def _network(self) -> Network:
        return FittedNetwork.from_arrays(self.arrays).network.to("cpu", torch.float64)

    @cached_property
    def _evidence(self) -> Tensor:
        return torch.tensor(self.arrays["tree.evidence"])

    @cached_property
    def _phi(self) -> NDArray[np.float32]:
        return self._network.topic_logits().softmax(1).float().numpy()

    @cached_property
    def _by_word(self) -> NDArray[np.float32]:
        return topics_by_word(self._phi)
