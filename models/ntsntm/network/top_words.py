"""The reward for topics whose top words occur together, and the penalty for top words that topics share."""

import torch
from torch import Tensor

from topictree.models.core.association import Association
from topictree.models.ntsntm.settings import NTSNTMSettings

_CANDIDATES = 30
_CUT = slice(5, 14)
"""A candidate counts as a top word to the degree that its logit exceeds the mean of those at these ranks."""
_SOFTNESS = 0.3
_SMALLEST_PROBABILITY = 1e-30
_FAMILY_COHERENCE = 0.7
"""The weight of a parent's coherence with its child, against a topic's with itself."""
_FAMILY_OVERLAP = 7.0
"""Likewise for shared words."""


class TopWords:
    """The topics' likeliest words at one moment. They change slowly, so several steps can share them.

    Overlap is the mean over the topics of their cosines with all others, and of a child's with its parent. Coherence
    is the mean NPMI within a topic, and between a child and its parent. Both are in nats a token, like the bound.
    """

    def __init__(
        self, phi: Tensor, parents: Tensor | None, settings: NTSNTMSettings, association: Association | None
    ) -> None:
        """φ is words × nodes. `parents` is None while the tree has no shape worth holding its nodes to."""
        self._settings, self._parents = settings, None if parents is None else parents[1:]
        self._words = words = phi.T.contiguous().topk(count := min(_CANDIDATES, len(phi)), dim=1).indices
        cut = _CUT if count > _CUT.start else slice(None)
        self._above_cut = torch.eye(count, dtype=phi.dtype, device=phi.device)
        self._above_cut[cut] -= 1 / len(self._above_cut[cut])
        self._above_cut /= _SOFTNESS
        self._within = self._across = None
        if association is not None and settings.coherence_weight:
            within = association.between(words, words)
            self._within = (within + within.mT) / len(words)
        if self._parents is not None:
            own, inherited = words[1:], words[self._parents]
            is_shared, places = (own[:, :, None] == inherited[:, None, :]).max(2)
            self._shared = is_shared.to(phi.dtype) * (_FAMILY_OVERLAP / max(len(own), 1))
            self._twins = places.add_(self._parents[:, None], alpha=count)
            """Where the parent has the same word, among all candidates in a row."""
            if association is not None and settings.coherence_weight:
                self._across = association.between(own, inherited) * (_FAMILY_COHERENCE / max(len(own), 1))

    def add_slopes(self, phi: Tensor, of_phi: Tensor, weight: float) -> None:
        """Add the gradient of `weight` times the overlap less the coherence, as the settings weigh them."""
        probabilities = phi.T.gather(1, self._words).add_(_SMALLEST_PROBABILITY)
        # Only words near the cut feel a pull, so a topic swaps a weak word instead of abandoning its documents.
        membership = (probabilities.log() @ self._above_cut).sigmoid_()
        slopes = self._of_overlap(membership, len(phi)).mul_(weight * self._settings.overlap_weight)
        if self._within is not None:
            slopes.sub_(self._of_coherence(membership, self._within), alpha=weight * self._settings.coherence_weight)
        slopes.mul_(membership).addcmul_(slopes, membership, value=-1)
        of_phi.T.scatter_add_(1, self._words, (slopes @ self._above_cut.T).div_(probabilities))

    def _of_overlap(self, membership: Tensor, vocabulary_size: int) -> Tensor:
        lengths: Tensor = torch.linalg.vector_norm(membership, dim=1, keepdim=True)
        directions = membership / lengths
        # Each topic's cosines with all the others, summed by way of one total for each word.
        totals = directions.new_zeros(vocabulary_size).index_put_((self._words,), directions, accumulate=True)
        slopes: Tensor = totals.take(self._words).mul_(2 / len(directions))
        if self._parents is not None:
            slopes[1:].addcmul_(self._shared, directions.take(self._twins))
            slopes.view(-1).index_put_((self._twins,), self._shared * directions[1:], accumulate=True)
        return slopes.addcmul_(directions, (slopes * directions).sum(1, keepdim=True), value=-1).div_(lengths)

    def _of_coherence(self, membership: Tensor, within: Tensor) -> Tensor:
        """As matrix products, on CPUs, these would be a loop of tiny ones."""
        totals = membership.sum(1, keepdim=True)
        shares = membership / totals
        slopes = (within * shares[:, None, :]).sum(2)
        if self._across is not None and self._parents is not None:
            slopes[1:] += (self._across * shares[self._parents, None, :]).sum(2)
            slopes.index_put_((self._parents,), (self._across * shares[1:, :, None]).sum(1), accumulate=True)
        return (slopes - (slopes * shares).sum(1, keepdim=True)) / totals
