"""What training optimises: the bound of equation 14."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from topictree.models.core.rank import Rank
from topictree.models.metrics.completion import split_tokens
from topictree.models.ntsntm.network.network import LINK_TEMPERATURE, Network
from topictree.models.ntsntm.network.sparse import Batch, sampled_product
from topictree.models.ntsntm.network.sticks import (
    break_sticks,
    draw_fractions,
    series_log_rest,
    stick_divergence,
    tapered,
)
from topictree.models.ntsntm.settings import NTSNTMSettings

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
    def draw(cls, network: Network, batch: Batch, settings: NTSNTMSettings, generator: torch.Generator) -> Self:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=network.device)

        width = len(network.weights["mean.bias"])
        for_sticks = uniform(len(batch), network.widths[-1] - 1)
        if settings.is_paper:
            for_sticks.mul_(1 - 2 * _UNIFORM_MARGIN).add_(_UNIFORM_MARGIN)
        return cls(
            for_sticks.clamp_(_UNIFORM_MARGIN, 1 - _UNIFORM_MARGIN),
            torch.randn(len(batch), width, generator=generator, device=network.device),
            uniform(len(batch.counts)) >= settings.word_dropout if settings.word_dropout else None,
        )


@dataclass(frozen=True)
class Slopes:
    """A batch's terms of the bound, and the gradient of the loss that is made from them."""

    likelihood: Tensor
    divergence: Tensor
    """Both KL terms together."""
    of_phi: Tensor
    of_encoder: tuple[Tensor, ...]
    """For each of the weights that were asked for."""


def slopes(
    network: Network,
    encoder: list[Tensor],
    phi: Tensor,
    batch: Batch,
    noise: Noise,
    settings: NTSNTMSettings,
    annealing: float,
    scale: float,
) -> Slopes:
    """The loss is `scale` times the weighted KL terms less the log-likelihood. φ is words × nodes."""
    posterior = network.encode(batch, noise.visible)
    a, b = posterior.a, posterior.b
    log_v, log_rest = draw_fractions(a, b, noise.uniform)
    deviation = posterior.log_deviation.exp()
    level_weights = network.level_weights(posterior.mean + deviation * noise.normal)
    node_weights = network.node_weights(break_sticks(log_v, log_rest), level_weights, LINK_TEMPERATURE / annealing)

    expected_log_rest = series_log_rest(a, b) if settings.stick_kl == "series" else log_rest
    is_pruned = settings.links != "learned"
    prior = (
        tapered(settings.concentration, a.shape[1], a.device) if is_pruned else a.new_full((), settings.concentration)
    )
    sticks = stick_divergence(a, b, prior, expected_log_rest)
    levels = (posterior.mean.square() + deviation.square() - 1) / 2 - posterior.log_deviation
    divergence = sticks.sum() + levels.sum()
    likelihood, of_nodes, of_phi = likelihood_slopes(batch, node_weights.detach(), phi, scale)
    outputs = [node_weights, divergence * (scale * annealing * settings.kl_weight)]
    of_encoder = carried_back(outputs, [of_nodes, torch.ones_like(divergence)], encoder)
    return Slopes(likelihood, divergence.detach(), of_phi, of_encoder)


def carried_back(outputs: list[Tensor], of_outputs: list[Tensor], weights: list[Tensor]) -> tuple[Tensor, ...]:
    """The weights' gradients. Given `of_outputs` itself, autograd would spend half a second importing sympy."""
    loss = _WithSlopes.apply(of_outputs, *outputs)  # type: ignore[no-untyped-call]
    return torch.autograd.grad(loss, weights, materialize_grads=True)


class _WithSlopes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, slopes: list[Tensor], *outputs: Tensor) -> Tensor:
        ctx.slopes = slopes
        return outputs[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.slopes


def likelihood_slopes(batch: Batch, node_weights: Tensor, phi: Tensor, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """Σ x · log(θ·φ) over the batch, and the gradients of -`scale` times that for θ and for φ."""
    probabilities, counts = _probabilities(batch, node_weights, phi), batch.counts.to(phi.dtype)
    ratios = (counts / probabilities).mul_(-scale)
    return counts @ probabilities.log(), batch.times(ratios, phi), batch.transposed_times(ratios, node_weights)


def _probabilities(batch: Batch, node_weights: Tensor, phi: Tensor) -> Tensor:
    return sampled_product(batch, node_weights, phi) + _SMALLEST_PROBABILITY


@torch.no_grad()
def validation_perplexity(network: Network, rank: Rank) -> float | None:
    """By document completion, over all ranks; None if there is nothing to complete."""
    totals = torch.zeros(2, dtype=torch.float64, device=network.device)
    phi = network.topic_logits().softmax(1).T.contiguous()
    for block in rank.validation:
        seen, hidden = (Batch.of(half, network.vocabulary_size).to(network.device) for half in split_tokens(block))
        node_weights = network.node_weights(*network.expected_weights(seen))
        totals[0] += (hidden.counts * _probabilities(hidden, node_weights, phi).log()).sum()
        totals[1] += hidden.counts.sum()
    rank.group.sum_in_place(totals)
    likelihood, tokens = totals.tolist()
    return math.exp(-likelihood / tokens) if tokens and math.isfinite(likelihood) else None
