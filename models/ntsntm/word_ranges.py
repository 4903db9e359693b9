"""φ with the vocabulary divided among the ranks.

Computing φ, its gradient and Adam's update of the word vectors costs the same whatever the batch. Repeated on every
rank, it would be the part of a step that more workers cannot shorten.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from topictree.models.rank import Group


@dataclass(frozen=True)
class WordRanges:
    """Each rank of `group` owns an equal range of the rows of any array that has one for each word."""

    group: Group

    def own(self, rows: Tensor) -> Tensor:
        """A view."""
        return self._ranges(rows)[self.group.rank]

    def share(self, rows: Tensor) -> None:
        """Fill in every other rank's range with what that rank holds there."""
        self.group.exchange([self.own(rows)] * self.group.size, self._ranges(rows))

    def own_sum(self, rows: Tensor) -> Tensor:
        """This rank's range of the sum of all ranks' arrays."""
        return _total(self._received(self._ranges(rows.contiguous())))

    def of_each_rank(self, values: Tensor) -> Tensor:
        return torch.stack(self._received([values] * self.group.size))

    def word_probabilities(
        self, topic_vectors: Tensor, own_vectors: Tensor, own_bias: Tensor | None, words: int
    ) -> Tensor:
        """φ as words × nodes. Backwards, the owned weights get all ranks' gradient, and the topics this rank's part."""
        phi: Tensor = _Softmax.apply(topic_vectors, own_vectors, own_bias, words, self)  # type: ignore[no-untyped-call]
        return phi

    def _ranges(self, rows: Tensor) -> list[Tensor]:
        return list(rows.tensor_split(self.group.size))

    def _received(self, outgoing: list[Tensor]) -> list[Tensor]:
        own = outgoing[self.group.rank]
        incoming = [own if rank == self.group.rank else torch.empty_like(own) for rank in range(self.group.size)]
        self.group.exchange(outgoing, incoming)
        return incoming


def _total(parts: list[Tensor]) -> Tensor:
    return sum(parts[1:], parts[0])


class _Softmax(torch.autograd.Function):
    """Over the words, of word vectors · topic vectorsᵀ + bias. It is laid out as the sparse products read it."""

    @staticmethod
    def forward(
        ctx: Any, topics: Tensor, vectors: Tensor, bias: Tensor | None, words: int, ranges: WordRanges
    ) -> Tensor:
        phi = topics.new_empty(words, len(topics))
        own = torch.mm(vectors, topics.T, out=ranges.own(phi))
        if bias is not None:
            own += bias[:, None]
        peak = own.amax(0)
        log_total = own.sub_(peak).exp_().sum(0).log() + peak
        own *= (peak - ranges.of_each_rank(log_total).logsumexp(0)).exp()
        ranges.share(phi)
        ctx.ranges, ctx.has_bias = ranges, bias is not None
        ctx.save_for_backward(topics, vectors, phi)
        return phi

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        (topics, vectors, phi), ranges = ctx.saved_tensors, ctx.ranges
        own = ranges.own(phi)
        of_logits = ranges.own_sum(gradient) * own
        of_logits.addcmul_(own, ranges.of_each_rank(of_logits.sum(0)).sum(0), value=-1)
        return of_logits.T @ vectors, of_logits @ topics, of_logits.sum(1) if ctx.has_bias else None, None, None
