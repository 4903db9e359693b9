"""What training optimises: the bound of equation 14, and the default preset's reward for coherent, unshared words."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from topictree.models.core.association import Association
from topictree.models.core.rank import Rank
from topictree.models.metrics.completion import split_tokens
from topictree.models.ntsntm.network import LINK_TEMPERATURE, Network
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch, sampled_product
from topictree.models.ntsntm.sticks import break_sticks, draw_fractions, series_log_rest, stick_divergence, tapered

_UNIFORM_MARGIN = 0.01
_SMALLEST_PROBABILITY = 1e-20
_CANDIDATES = 30
_CUT = slice(5, 14)
"""A candidate counts as a top word to the degree that its logit exceeds the mean of those at these ranks."""
_SOFTNESS = 0.3
_SMALLEST_WORD_PROBABILITY = 1e-30
_FAMILY_COHERENCE = 0.7
"""The weight of a parent's coherence with its child, against a topic's with itself."""
_FAMILY_OVERLAP = 7.0
"""Likewise for shared words."""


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


def bound_terms(
    network: Network, phi: Tensor, batch: Batch, noise: Noise, settings: NTSNTMSettings, annealing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The log-likelihood, the two KL terms together, and each token's drift from any guide, summed over the batch."""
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
    drift = network.drift(posterior, level_weights) @ batch.sums(batch.counts).to(a.dtype)
    return log_likelihood(batch, node_weights, phi), sticks.sum() + levels.sum(), drift


def log_likelihood(batch: Batch, node_weights: Tensor, phi: Tensor) -> Tensor:
    """Σ x · log(θ·φ) over the batch, for φ as words × nodes."""
    probabilities = sampled_product(batch, node_weights, phi)
    return (batch.counts * (probabilities + _SMALLEST_PROBABILITY).log()).sum()


class TopWords:
    """The topics' likeliest words at one moment. They change slowly, so several steps can share them."""

    def __init__(self, phi: Tensor, parents: Tensor | None, association: Association) -> None:
        """φ is words × nodes. `parents` is None while the tree has no shape worth holding its nodes to."""
        self._words = phi.detach().T.contiguous().topk(min(_CANDIDATES, len(phi)), dim=1).indices
        self._cut = _CUT if self._words.shape[1] > _CUT.start else slice(None)
        self._within = association.between(self._words, self._words)
        self._parents = None if parents is None else parents[1:]
        if self._parents is not None:
            own, inherited = self._words[1:], self._words[self._parents]
            self._across = association.between(own, inherited)
            self._shared = (own[:, :, None] == inherited[:, None, :]).float()

    def penalty(self, phi: Tensor, settings: NTSNTMSettings) -> Tensor:
        """In nats a token, like the bound to which it is added."""
        logits = (phi.gather(0, self._words.T).T + _SMALLEST_WORD_PROBABILITY).log()
        # Only words near the cut feel a pull, so a topic swaps a weak word instead of abandoning its documents.
        membership = ((logits - logits[:, self._cut].mean(1, keepdim=True)) / _SOFTNESS).sigmoid()
        shares, directions = normalize(membership, p=1, dim=1), normalize(membership, dim=1)
        coherence = _pair_sum(shares, self._within, shares).mean()
        # Each topic's cosines with all the others, summed by way of one total for each word.
        totals = phi.new_zeros(len(phi)).index_put((self._words,), directions, accumulate=True)
        overlap = totals.square().sum() / len(directions) - 1
        if self._parents is not None:
            coherence += _FAMILY_COHERENCE * _pair_sum(shares[1:], self._across, shares[self._parents]).mean()
            overlap += _FAMILY_OVERLAP * _pair_sum(directions[1:], self._shared, directions[self._parents]).mean()
        return settings.overlap_weight * overlap - settings.coherence_weight * coherence


def _pair_sum(first: Tensor, pairs: Tensor, second: Tensor) -> Tensor:
    """As an einsum, on CPUs, it would be a loop of tiny products."""
    return ((pairs * second[:, None, :]).sum(2) * first).sum(1)


@torch.no_grad()
def validation_perplexity(network: Network, rank: Rank) -> float | None:
    """By document completion, over all ranks; None if there is nothing to complete."""
    totals = torch.zeros(2, dtype=torch.float64, device=network.device)
    phi = network.topic_logits().softmax(1).T.contiguous()
    for block in rank.validation:
        seen, hidden = (Batch.of(half, network.vocabulary_size).to(network.device) for half in split_tokens(block))
        totals[0] += log_likelihood(hidden, network.node_weights(*network.expected_weights(seen)), phi)
        totals[1] += hidden.counts.sum()
    rank.group.sum_in_place(totals)
    likelihood, tokens = totals.tolist()
    return math.exp(-likelihood / tokens) if tokens and math.isfinite(likelihood) else None
