"""The variational bound of equation 14, on a batch's non-zero counts."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from topictree.models.ntsntm.network import LINK_TEMPERATURE, Network
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch, sampled_product
from topictree.models.ntsntm.sticks import break_sticks, draw_fractions, series_log_rest, stick_divergence, tapered

_UNIFORM_MARGIN = 0.01
_SMALLEST_PROBABILITY = 1e-20


@dataclass(frozen=True)
class Noise:
    """All the randomness of one step."""

    uniform: Tensor
    """Documents × sticks, for equation 9."""
    normal: Tensor
    """Documents × the Gaussian's width, for equation 12."""
    visible: Tensor | None = None
    """For each of the batch's entries, whether the encoder sees it."""

    @classmethod
    def draw(cls, network: Network, batch: Batch, word_dropout: float, generator: torch.Generator) -> Self:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=network.device)

        width = len(network.weights["mean.bias"])
        return cls(
            uniform(len(batch), network.widths[-1] - 1).clamp_(_UNIFORM_MARGIN, 1 - _UNIFORM_MARGIN),
            torch.randn(len(batch), width, generator=generator, device=network.device),
            uniform(len(batch.counts)) >= word_dropout if word_dropout else None,
        )


def bound_terms(
    network: Network, phi: Tensor, batch: Batch, noise: Noise, settings: NTSNTMSettings, annealing: float
) -> tuple[Tensor, Tensor]:
    """The log-likelihood and the two KL terms together, each summed over the batch."""
    posterior = network.encode(batch, noise.visible)
    a, b = posterior.a, posterior.b
    log_v, log_rest = draw_fractions(a, b, noise.uniform)
    deviation = posterior.log_deviation.exp()
    level_weights = network.level_weights(posterior.mean + deviation * noise.normal)
    node_weights = network.node_weights(break_sticks(log_v, log_rest), level_weights, LINK_TEMPERATURE / annealing)

    expected_log_rest = series_log_rest(a, b) if settings.stick_kl == "series" else log_rest
    is_pruned = settings.links == "clustered"
    prior = (
        tapered(settings.concentration, a.shape[1], a.device) if is_pruned else a.new_full((), settings.concentration)
    )
    sticks = stick_divergence(a, b, prior, expected_log_rest)
    levels = (posterior.mean.square() + deviation.square() - 1) / 2 - posterior.log_deviation
    return log_likelihood(batch, node_weights, phi), sticks.sum() + levels.sum()


def log_likelihood(batch: Batch, node_weights: Tensor, phi: Tensor) -> Tensor:
    """Σ x · log(θ·φ) over the batch, for φ as words × nodes."""
    probabilities = sampled_product(batch, node_weights, phi)
    return (batch.counts * (probabilities + _SMALLEST_PROBABILITY).log()).sum()
