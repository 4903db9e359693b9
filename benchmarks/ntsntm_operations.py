"""Count the operations of a training step on torch's `meta` device. On a GPU, the host must launch each of them.

A `meta` tensor has no values, so a step that made the host wait for one would fail here.
"""

from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.ntsntm_cuda import WORDS, DefaultSteps, first_network, synthetic
from topictree.models.core.association import Association
from topictree.models.core.rank import Alone
from topictree.models.ntsntm.network.objective import Noise
from topictree.models.ntsntm.network.sparse import Batch
from topictree.models.ntsntm.network.step import Learner
from topictree.models.ntsntm.settings import NTSNTMSettings

_STEPS = 5
"""A network's top words are ranked once in as many."""


class Counting(TorchDispatchMode):
    """Views launch nothing, and are not counted."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts[operation.__name__] += not operation.is_view
        return operation(*args, **(kwargs or {}))


def network_step(preset: str) -> Callable[[], object]:
    settings, documents, meta = NTSNTMSettings(preset=preset), synthetic(512, seed=0), torch.device("meta")
    association = Association.count(documents, WORDS, Alone()).to(meta)
    learner = Learner(first_network(settings).to(meta), settings, Alone(), 1e5, association)
    batch = Batch.of(documents, WORDS).to(meta)
    return lambda: learner.step(batch, Noise.draw(learner.network, batch, settings, None))


def operations_in_a_step(preset: str) -> float:
    step = DefaultSteps("meta").step if preset == "default" else network_step(preset)

    def steps() -> None:
        for _ in range(_STEPS):
            step()

    # The device has no sparse tensors, so one operation stands in for making the pattern, and one for the product.
    with (
        patch("torch.sparse_csr_tensor", lambda starts, ids, values, *_, **__: values.clone()),
        patch("torch.sparse.sampled_addmm", lambda pattern, *_: SimpleNamespace(values=pattern.clone)),
    ):
        steps()
        with Counting() as counting:
            steps()
    return counting.counts.total() / _STEPS


def main() -> None:
    for preset in ("default", "coherent", "paper"):
        print(f"{preset}: {operations_in_a_step(preset):.0f} operations in a step")


if __name__ == "__main__":
    main()
