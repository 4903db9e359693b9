"""How far training has come, and how that and the network go into a checkpoint and come back."""

from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from topictree.models.core.rank import Part, Rank, Resumed, Snapshot
from topictree.models.ntsntm.network.network import Network
from topictree.models.ntsntm.network.step import Learner
from topictree.models.tree.fitted import History


@dataclass
class Position:
    """It is the same on every rank, and means the same to a group of any size."""

    epochs: int
    """To be run in all. Early stopping lowers it."""
    history: History
    step: int = 0
    best_perplexity: float | None = None
    best_epoch: int = 0
    totals: list[float] = field(default_factory=lambda: [0.0] * 3)
    """Of what `Learner.step` has returned in this epoch."""
    seconds: float = 0.0
    """Spent on this epoch."""


def save(rank: Rank, position: Position, learner: Learner, generator: torch.Generator) -> None:
    network = learner.network
    figures = {
        "position": asdict(position),
        "learner_steps": learner.steps,
        "weights": list(network.weights),  # their order is that of the gradient's sums
    }
    arrays = {name: weight.detach().cpu().numpy() for name, weight in network.weights.items()} | learner.moments()
    arrays |= network.structure()
    noise = Part(*_noise_key(rank), {"state": generator.get_state().numpy()})
    rank.checkpoints.save(Snapshot(figures, arrays), [noise])


def network_in(saved: Resumed) -> Network:
    weights = {name: torch.tensor(saved.arrays[name]) for name in saved.figures["weights"]}
    return Network.of(weights, saved.arrays)


def restore(saved: Resumed, rank: Rank, seed: int, learner: Learner, generator: torch.Generator) -> Position:
    position = Position(**saved.figures["position"])
    learner.restore(saved.arrays, saved.figures["learner_steps"])
    if own := list(saved.parts(*_noise_key(rank))):
        generator.set_state(torch.tensor(own[0]["state"]))
    else:  # a new rank, or another kind of device
        generator.manual_seed(int(np.random.default_rng([seed, rank.group.rank, position.step, 1]).integers(2**63)))
    return position


def _noise_key(rank: Rank) -> tuple[str, range]:
    return f"{torch.device(rank.device).type}-noise", range(rank.group.rank, rank.group.rank + 1)
