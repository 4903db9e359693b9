"""Held-out perplexity of a network in training."""

import math

import torch

from topictree.models.completion import split_tokens
from topictree.models.ntsntm.network import Network
from topictree.models.ntsntm.objective import log_likelihood
from topictree.models.ntsntm.sparse import Batch
from topictree.models.rank import Rank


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
