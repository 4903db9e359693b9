"""The default preset's loss and its gradient: equation 14, and a pull towards the guide's opinion.

From the encoder's outputs on, the gradient is worked out by hand, in less than half of autograd's operations.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from topictree.models.ntsntm.guided import INVERSE_SHAPE_RANGE, GuidedNetwork, inverse_shapes, later_sums
from topictree.models.ntsntm.objective import Noise, Slopes, carried_back, likelihood_slopes
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.sticks import tapered

LEVEL_PULL = 0.5
"""The weight of η's KL divergence from the usual shares, against that of π from the guide's odds."""


def guided_slopes(
    network: GuidedNetwork,
    encoder: list[Tensor],
    phi: Tensor,
    batch: Batch,
    noise: Noise,
    settings: NTSNTMSettings,
    annealing: float,
    scale: float,
) -> Slopes:
    """As `slopes`. The loss also has each document's two divergences from the guide, once for each of its tokens."""
    hidden = network.hidden(batch, noise.visible)
    sharpness = network.sharpness(hidden)
    mean, log_deviation = network.linear("mean", hidden), network.linear("log_deviation", hidden)
    deviation = log_deviation.exp()
    level_logits = network.level_logits(torch.addcmul(mean, deviation, noise.normal))

    with torch.no_grad():
        sticks, levels = (
            _Sticks.draw(network.guided(batch), sharpness, noise.uniform, settings),
            level_logits.softmax(1),
        )
        reach, shares = sticks.paths @ network.nodes_of_leaves, levels @ network.nodes_of_levels
        likelihood, of_nodes, of_phi = likelihood_slopes(batch, reach * shares, phi, scale)
        of_paths, of_levels = shares.mul_(of_nodes) @ network.nodes_of_leaves.T, reach.mul_(of_nodes)
        of_logits = (of_levels @ network.nodes_of_levels.T).mul_(levels)
        of_logits.addcmul_(levels, of_logits.sum(1, keepdim=True), value=-1)

        kl_weight, pull = scale * annealing * settings.kl_weight, scale * settings.guide_weight
        tokens = batch.sums(batch.counts.to(phi.dtype))[:, None]
        of_logits.addcmul_(levels - network.usual_levels, tokens, value=pull * LEVEL_PULL)
        # π is the difference of successive remainders of the stick, so the sum over leaves is taken by parts.
        through_sticks = torch.addcmul(kl_weight * sticks.of_divergence, sticks.of_remainders, of_paths.diff())
        of_sharpness = through_sticks.sum(1, keepdim=True).addcmul_(sticks.of_drift, tokens, value=pull)

        excess = deviation.square().sub_(1)
        gaussian = torch.addcmul(excess, mean, mean).sub_(log_deviation, alpha=2).sum()
        outputs = [sharpness, level_logits, mean, log_deviation]
        of_outputs = [of_sharpness, of_logits, kl_weight * mean, excess.mul_(kl_weight)]
    of_encoder = carried_back(outputs, of_outputs, encoder)
    return Slopes(likelihood, sticks.divergence.add_(gaussian, alpha=0.5), of_phi, of_encoder)


@dataclass(frozen=True)
class _Sticks:
    """A draw of π. One number for each document decides its sticks, so their slopes in it are carried forwards."""

    paths: Tensor
    divergence: Tensor
    of_remainders: Tensor
    """Documents × sticks: the slope of what remains after each break."""
    of_divergence: Tensor
    """Documents × sticks."""
    of_drift: Tensor
    """Documents × 1: that of the odds' KL divergence from the guide's."""

    @classmethod
    def draw(cls, guided: Tensor, sharpness: Tensor, uniform: Tensor, settings: NTSNTMSettings) -> Self:
        odds = (guided * sharpness).softmax(1, torch.float64)
        weighted = odds * guided
        later = later_sums(odds)
        unbounded = inverse_shapes(odds, later).to(guided.dtype)
        inverse_b = unbounded.clamp(*INVERSE_SHAPE_RANGE)
        of_log_b = later_sums(weighted).div_(later).to(guided.dtype).sub_(guided[:, :-1])
        of_log_b.masked_fill_(inverse_b != unbounded, 0).nan_to_num_()
        of_drift = torch.addcmul(weighted, guided.exp(), guided, value=-1).sum(1, keepdim=True).to(guided.dtype)

        log_rest = uniform.log().mul_(inverse_b)  # equation 9, with a = 1
        paths = torch.nn.functional.pad(log_rest.cumsum(1), (1, 0)).exp_()
        of_remainders = (log_rest * of_log_b).cumsum(1).mul_(paths[:, 1:]).neg_()
        paths[:, :-1].mul_(log_rest.expm1().neg_())  # equation 10

        # `stick_divergence` with a = 1, where the whole series is -1 / b.
        prior = tapered(settings.concentration, uniform.shape[1], uniform.device)
        expected_log_rest = -inverse_b if settings.stick_kl == "series" else log_rest
        falling = torch.addcmul(inverse_b, expected_log_rest, 1 - prior).sub_(1)
        divergence = (falling - (inverse_b * prior).log_()).sum()
        return cls(paths, divergence, of_remainders, falling.mul_(of_log_b).neg_(), of_drift)
