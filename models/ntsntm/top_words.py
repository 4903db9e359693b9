"""What the default preset adds to the bound: a reward for coherent top words, and a penalty for shared ones."""

from torch import Tensor
from torch.nn.functional import normalize

from topictree.models.ntsntm.association import Association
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
        logits = (phi.gather(0, self._words.T).T + _SMALLEST_PROBABILITY).log()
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
