"""φ with the vocabulary divided among the ranks.

Computing φ, its gradient and Adam's update of the word vectors costs the same whatever the batch. Repeated on every
rank, it would be the part of a step that more workers cannot shorten.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from topictree.models.core.rank import Group


@dataclass(frozen=True)
class WordRanges:
    """Each rank of `group` owns an equal range of the rows of any array that has one for each word."""

    group: Group

    def own(self, rows: Tensor) -> Tensor:
        """A view."""
        return self.ranges(rows)[self.group.rank]

    def share(self, rows: Tensor) -> None:
        """Fill in every other rank's range with what that rank holds there."""
        self.group.exchange([self.own(rows)] * self.group.size, self.ranges(rows))

    def word_probabilities(
        self, topic_vectors: Tensor, own_vectors: Tensor, own_bias: Tensor | None, words: int
    ) -> Tensor:
        """φ as words × nodes. Backwards, the owned weights get all ranks' gradient, and the topics this rank's part."""
        phi: Tensor = _Softmax.apply(topic_vectors, own_vectors, own_bias, words, self)  # type: ignore[no-untyped-call]
        return phi

    def ranges(self, rows: Tensor) -> list[Tensor]:
        """Views, by rank."""
        return list(rows.tensor_split(self.group.size))

    def exchanged(self, outgoing: list[Tensor], shapes: list[tuple[int, int]]) -> list[Tensor]:
        """What each rank has for this one."""
        own = outgoing[self.group.rank]
        incoming = [own if rank == self.group.rank else own.new_empty(shape) for rank, shape in enumerate(shapes)]
        self.group.exchange(outgoing, incoming)
        return incoming


class _Softmax(torch.autograd.Function):
    """Over the words, of word vectors · topic vectorsᵀ + bias. It is laid out as the sparse products read it.

    Ranks wait for the slowest whenever they meet, so the sums over words travel as extra rows, in the same message.
    """

    @staticmethod
    def forward(
        ctx: Any, topics: Tensor, vectors: Tensor, bias: Tensor | None, words: int, ranges: WordRanges
    ) -> Tensor:
        message = topics.new_empty(len(vectors) + 2, len(topics))
        own = torch.mm(vectors, topics.T, out=message[:-2])
        if bias is not None:
            own += bias[:, None]
        message[-2] = peak = own.amax(0)
        message[-1] = own.sub_(peak).exp_().sum(0).log() + peak

        phi = topics.new_empty(words, len(topics))
        targets = ranges.ranges(phi)
        parts = ranges.exchanged([message] * len(targets), [(len(rows) + 2, len(topics)) for rows in targets])
        peaks, log_totals = torch.stack([part[-2:] for part in parts], dim=1)
        for part, scale, target in zip(parts, (peaks - log_totals.logsumexp(0)).exp(), targets, strict=True):
            torch.mul(part[:-2], scale, out=target)
        ctx.ranges, ctx.has_bias = ranges, bias is not None
        ctx.save_for_backward(topics, vectors, phi)
        return phi

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        (topics, vectors, phi), ranges = ctx.saved_tensors, ctx.ranges
        messages, total = [], phi.new_zeros(len(topics))
        for of_phi, rows in zip(ranges.ranges(gradient), ranges.ranges(phi), strict=True):
            messages.append(phi.new_empty(len(rows) + 1, len(topics)))
            total += torch.mul(of_phi, rows, out=messages[-1][:-1]).sum(0)
        for message in messages:
            message[-1] = total
        summed, *others = ranges.exchanged(messages, [(len(vectors) + 1, len(topics))] * len(messages))
        for part in others:
            summed += part
        of_logits = summed[:-1].addcmul_(ranges.own(phi), summed[-1].clone(), value=-1)
        return of_logits.T @ vectors, of_logits @ topics, of_logits.sum(1) if ctx.has_bias else None, None, None
