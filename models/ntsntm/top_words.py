"""What the default preset adds to the bound: a reward for coherent top words, and a penalty for shared ones."""

import torch
from torch import Tensor

from topictree.models.ntsntm.association import Association
from topictree.models.ntsntm.settings import NTSNTMSettings

_TOP_WORDS = 20
_FAMILY_COHERENCE = 0.7
"""The weight of a parent's coherence with its child, against a topic's with itself."""
_FAMILY_OVERLAP = 7.0
"""Likewise for shared words."""


class TopWords:
    """The topics' likeliest words at one moment. They change slowly, so several steps can share them."""

    def __init__(self, topic_logits: Tensor, parents: Tensor | None, association: Association) -> None:
        """`parents` is None while the tree has no shape worth holding its nodes to."""
        self._words = topic_logits.detach().topk(min(_TOP_WORDS, topic_logits.shape[1]), dim=1).indices
        self._within = association.between(self._words, self._words)
        self._parents = None if parents is None else parents[1:]
        if self._parents is not None:
            own, inherited = self._words[1:], self._words[self._parents]
            self._across = association.between(own, inherited)
            self._shared = (own[:, :, None] == inherited[:, None, :]).float()

    def penalty(self, topic_logits: Tensor, settings: NTSNTMSettings) -> Tensor:
        """In nats a token, like the bound to which it is added."""
        log_shares = topic_logits.gather(1, self._words).log_softmax(1)
        shares, roots = log_shares.exp(), (log_shares / 2).exp()
        # The expected NPMI of two different words drawn from a topic.
        coherence = (_pair_sum(shares, self._within, shares) / (1.001 - shares.square().sum(1))).mean()
        # Each topic's Bhattacharyya coefficients with all the others, summed by way of one total for each word.
        totals = topic_logits.new_zeros(topic_logits.shape[1]).index_put((self._words,), roots, accumulate=True)
        overlap = totals.square().sum() / len(roots) - 1
        if self._parents is not None:
            coherence += _FAMILY_COHERENCE * _pair_sum(shares[1:], self._across, shares[self._parents]).mean()
            overlap += _FAMILY_OVERLAP * _pair_sum(roots[1:], self._shared, roots[self._parents]).mean()
        return settings.overlap_weight * overlap - settings.coherence_weight * coherence


def _pair_sum(first: Tensor, pairs: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("ki,kij,kj->k", first, pairs.to(first.dtype), second)
