"""Where training starts: at random, from co-occurrence, or from an earlier model."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from topictree.models.ntsntm.association import Association
from topictree.models.ntsntm.network import Network
from topictree.models.ntsntm.settings import NTSNTMSettings

_VECTOR_LENGTH = 2.0
_CLUSTERING_ROUNDS = 10
_NEAR_ZERO = 0.01


def random_network(vocabulary_size: int, settings: NTSNTMSettings, generator: torch.Generator) -> Network:
    """With clustered links it has no middle levels yet."""

    def glorot(rows: int, columns: int) -> Tensor:
        return torch.nn.init.xavier_uniform_(torch.empty(rows, columns), generator=generator)

    limits = settings.level_widths()
    widths = tuple(limits) if settings.links == "learned" else (1, limits[-1])
    hidden, latent, sticks = settings.hidden_size, settings.level_latent_size, widths[-1] - 1
    first = ("counts", vocabulary_size) if settings.encoder == "counts" else ("hidden", settings.embedding_size)
    layers = {
        first[0]: glorot(first[1], hidden),
        "stick_a": _NEAR_ZERO * glorot(hidden, sticks),
        "stick_b": _NEAR_ZERO * glorot(hidden, sticks),
        "mean": _NEAR_ZERO * glorot(hidden, latent),
        "log_deviation": _NEAR_ZERO * glorot(hidden, latent),
        "level_hidden": glorot(latent, latent),
        "level": glorot(latent, len(widths)),
    }
    weights = {
        "word_vectors": glorot(vocabulary_size, settings.embedding_size),
        "topic_vectors": glorot(sum(widths), settings.embedding_size),
    }
    for name, weight in layers.items():
        weights |= {f"{name}.weight": weight, f"{name}.bias": torch.zeros(weight.shape[1])}
    if settings.links == "clustered":
        return Network(weights, widths, np.array([-1] + [0] * widths[-1]))
    links = {f"links.{level}": glorot(widths[level], widths[level - 1]) for level in range(1, len(widths))}
    return Network(weights | links, widths, None)


def seeded(
    network: Network, association: Association, word_shares: Tensor, concentration: float, generator: torch.Generator
) -> Network:
    """Word vectors from co-occurrence, a leaf at each cluster of words, and sticks that give every leaf a chance."""
    words = _word_directions(association, word_shares, network.weights["word_vectors"].shape[1], generator)
    leaves = network.widths[-1]
    topic_vectors = network.weights["topic_vectors"] / 10
    topic_vectors[-leaves:] += _VECTOR_LENGTH * _cluster_centres(words, word_shares, leaves, generator)
    weights = {
        "word_vectors": _VECTOR_LENGTH * words,
        "word_bias": word_shares.log(),
        "topic_vectors": topic_vectors,
        "stick_a.bias": _inverse_softplus(torch.ones(leaves - 1)),
        "stick_b.bias": _inverse_softplus(torch.arange(leaves - 1, 0, -1.0).clamp(max=concentration)),
    }
    return replace(network, weights=network.weights | weights)


def respelt(
    network: Network,
    old_ids: NDArray[np.int64],
    association: Association,
    word_shares: Tensor,
    generator: torch.Generator,
) -> Network:
    """An earlier network over a new vocabulary. `old_ids` has each word's earlier id, or -1 if the word is new."""
    known = torch.from_numpy(old_ids >= 0)
    by_word = {"word_vectors", "word_bias", "counts.weight"} & network.weights.keys()
    weights = {name: network.weights[name][old_ids] for name in by_word}
    # New words take their co-occurrence vectors, in the rotation that best fits the known words (Procrustes).
    vectors = weights["word_vectors"]
    directions = _word_directions(association, word_shares, vectors.shape[1], generator)
    left, _, right = torch.linalg.svd(directions[known].T @ vectors[known])
    vectors[~known] = directions[~known] @ left @ right * vectors[known].norm(dim=1).median() / 2
    if "word_bias" in weights:
        weights["word_bias"][~known] = word_shares[~known].log()
    if "counts.weight" in weights:
        weights["counts.weight"][~known] = 0
    return replace(network, weights=network.weights | weights)


def with_newcomers(network: Network, count: int, word_shares: Tensor, generator: torch.Generator) -> Network:
    """Offer `count` more leaves, at the words that the present topics explain worst. They break the first sticks."""
    assert network.fixed_parents is not None
    old = network.weights
    first_leaf = network.levels[-1].start
    neglect = (word_shares / network.topic_logits().softmax(1).amax(0).clamp(min=1e-12)).clamp(max=1)
    words = normalize(old["word_vectors"], dim=1)
    centres = _cluster_centres(words, word_shares * neglect.square(), count, generator)
    inner, leaves = old["topic_vectors"].split([first_leaf, network.widths[-1]])
    weights = {"topic_vectors": torch.cat([inner, _VECTOR_LENGTH * centres, leaves])}
    for head, shape in (("stick_a", 1.0), ("stick_b", 4.0 * count)):  # together, about a fifth of the stick
        weights[f"{head}.weight"] = torch.nn.functional.pad(old[f"{head}.weight"], (count, 0))
        weights[f"{head}.bias"] = torch.cat([_inverse_softplus(torch.full((count,), shape)), old[f"{head}.bias"]])
    nearest = first_leaf + (centres @ normalize(leaves, dim=1).T).argmax(1).numpy()
    parents = np.insert(network.fixed_parents, first_leaf, network.fixed_parents[nearest])
    return Network(old | weights, (*network.widths[:-1], network.widths[-1] + count), parents)


def _word_directions(association: Association, word_shares: Tensor, size: int, generator: torch.Generator) -> Tensor:
    vectors = association.word_vectors(size, generator)
    jitter = torch.randn(vectors.shape, generator=generator) / math.sqrt(size)  # for words that have no partner
    return normalize(vectors - word_shares @ vectors + _NEAR_ZERO * jitter, dim=1)


def _cluster_centres(points: Tensor, shares: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Weighted spherical k-means from a k-means++ start, heaviest cluster first, as stick-breaking expects."""
    weights = shares.sqrt()
    distances = torch.ones(len(points))
    chosen = []
    for _ in range(count):
        chosen.append(points[torch.multinomial(weights * distances.square() + 1e-20, 1, generator=generator)[0]])
        distances = torch.minimum(distances, 1 - points @ chosen[-1])
    centres = torch.stack(chosen)
    for _ in range(_CLUSTERING_ROUNDS):
        nearest = (points @ centres.T).argmax(1)
        centres = normalize((1e-6 * centres).index_add(0, nearest, points * weights[:, None]), dim=1)
    return centres[torch.bincount(nearest, weights, count).argsort(descending=True, stable=True)]


def _inverse_softplus(values: Tensor) -> Tensor:
    return values + (-(-values).expm1()).log()
