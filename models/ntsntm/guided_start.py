"""Where the default preset's training starts. The first rank makes the guide from a sample, and hands it to all."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from topictree.models.core.association import Association
from topictree.models.core.collecting import broadcast, gathered_documents
from topictree.models.core.documents import Documents
from topictree.models.core.points import word_directions
from topictree.models.core.rank import Rank
from topictree.models.ntsntm.batches import Census
from topictree.models.ntsntm.guide.grouping import Width
from topictree.models.ntsntm.guide.sample import Sample
from topictree.models.ntsntm.guide.tree import Branch, Grower, Seed, with_newcomers
from topictree.models.ntsntm.guided import GuidedNetwork, guide_odds, network_of, usual_levels
from topictree.models.ntsntm.network import Network
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.sparse import Batch
from topictree.models.ntsntm.start import random_network
from topictree.models.tree.division import evidence
from topictree.models.tree.fitted import Topics

SAMPLE_DOCUMENTS = 20_000
_WORD_LENGTH, _TOPIC_LENGTH = 2.0, 4.0
_DOCUMENTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Hints:
    """What the user knows of the tree, beyond the documents' words."""

    seeds: Sequence[Seed] = ()
    vectors: Callable[[], tuple[NDArray[np.int64], NDArray[np.float32]]] | None = None
    """Loads the positions of a bounded sample of training documents, ascending, and an encoder's vector for each."""


def guided_network(
    rank: Rank,
    census: Census,
    association: Association,
    settings: NTSNTMSettings,
    seed: int,
    hints: Hints,
    old: Branch | None,
) -> Network:
    """With an `old` tree, its nodes stay, and only leaves are added."""
    group, encoded = rank.group, None
    if hints.vectors:
        positions, encoded = hints.vectors()
        own = [block.take(np.flatnonzero(np.isin(block.positions, positions))) for block in rank.training]
    else:
        own = [census.sample.sampled(SAMPLE_DOCUMENTS / census.documents)]
    documents, arrays = gathered_documents(Documents.concatenate(own), group), {}
    if group.rank == 0:
        generator = torch.Generator().manual_seed(seed)
        words, widths = word_directions(association, generator), level_widths(settings, census.documents)
        vectors = None if encoded is None else torch.tensor(encoded[np.searchsorted(positions, documents.positions)])
        # The other ranks are idle, and on one machine so are their cores.
        with ThreadPoolExecutor(min(group.size, os.cpu_count() or 1), "topictree-guide") as threads:
            sample = Sample.of(documents, words, widths[-1].count, generator, threads.map, vectors)
            root = Branch(
                Grower(np.random.default_rng(seed), threads.map).branches(sample, widths, () if old else hints.seeds)
            )
        if old:
            root = with_newcomers(old, root, sample, room=_most_leaves(settings) - sum(1 for _ in old.leaves()))
        network = _network_for(root, sample, words, census, settings, generator)
        arrays = {name: weight.contiguous().numpy() for name, weight in network.weights.items()} | network.structure()
    arrays = broadcast(arrays, group)
    weights = {name: torch.tensor(arrays[name]) for name in sorted(arrays) if not name.startswith("tree.")}
    if len(documents) < census.documents / 2:
        arrays["tree.evidence"] = _evidence_of_all(rank, arrays["tree.evidence"])
    return network_of(weights, arrays)


def level_widths(settings: NTSNTMSettings, documents: int) -> list[Width]:
    """Of the levels below the root. Unless told, the leaves grow with the corpus and with the prior's β₀."""
    usual = max(round(1.5 * documents**0.4 * (settings.concentration / 20) ** 0.5), 1)
    most = [*(settings.max_widths or [2000] * (settings.depth - 1))[:-1], min(usual, _most_leaves(settings))]
    exact = settings.widths or [None] * len(most)
    if not exact[-1]:  # leaves enough for two children under every parent
        needed = [(count or 2) * 2 ** (len(exact) - 1 - level) for level, count in enumerate(exact)]
        most[-1] = min(max(most[-1], 3 * max(needed) // 2), _most_leaves(settings))
    return [Width(count or limit, count is not None) for count, limit in zip(exact, most, strict=True)]


def inherited_tree(topics: Topics, old_word_ids: NDArray[np.int64] | None) -> Branch:
    """An earlier model's tree. A leaf's totals are its path's mixture of topics, over the new vocabulary."""
    assert old_word_ids is not None
    phi = np.where(old_word_ids < 0, 0, topics.word_probabilities[:, old_word_ids])
    stabilities = np.ones(len(phi)) if topics.stabilities is None else topics.stabilities
    branches = [Branch([], None, float(own), topics.names.get(node)) for node, own in enumerate(stabilities)]
    paths = [[0]]
    for node, parent in enumerate(topics.parents[1:], 1):
        branches[parent].children.append(branches[node])
        paths.append([*paths[parent], node])
    for branch, path in zip(branches, paths, strict=True):
        if not branch.children:
            mixture = np.array(usual_levels(len(path))) @ phi[path]
            branch.totals = (mixture / (mixture.sum() + 1e-30)).astype(np.float32)
    return branches[0]


def _most_leaves(settings: NTSNTMSettings) -> int:
    return (settings.widths and settings.widths[-1]) or (settings.max_widths or [2000])[-1]


def _network_for(
    root: Branch, sample: Sample, words: Tensor, census: Census, settings: NTSNTMSettings, generator: torch.Generator
) -> GuidedNetwork:
    """Nodes are numbered level by level. Sticks are broken for the largest leaves first, as their prior expects."""
    nodes, parents, paths = [root], [-1], [[0]]
    for number, node in enumerate(nodes):  # it grows as it is read
        for child in node.children:
            paths.append([*paths[number], len(nodes)])
            nodes.append(child)
            parents.append(number)
    totals = {number: node.totals for number, node in enumerate(nodes) if node.totals is not None}
    leaves = sorted(totals, key=lambda leaf: -totals[leaf].sum())
    depth = max(map(len, paths))
    lineage = np.array([paths[leaf] + [leaf] * (depth - len(paths[leaf])) for leaf in leaves]).T.copy()
    by_word = np.stack([totals[leaf] for leaf in leaves], axis=1)

    flat = settings.model_copy(update={"links": "clustered", "depth": 2, "max_widths": [len(nodes) - 1]})
    weights = random_network(len(words), flat, generator).weights
    for name in ("stick_a.weight", "stick_a.bias", "stick_b.weight", "stick_b.bias"):
        del weights[name]
    for layer, rows, columns in (("sharpness", settings.hidden_size, 1), ("level", settings.level_latent_size, depth)):
        weights |= {f"{layer}.weight": torch.zeros(rows, columns), f"{layer}.bias": torch.zeros(columns)}
    weights["word_bias"] = census.word_shares().log()
    if settings.start == "cooccurrence":
        size = settings.embedding_size
        words = torch.nn.functional.pad(words[:, :size], (0, max(size - words.shape[1], 0)))
        jitter = weights["word_vectors"] / 10  # for words with no partner
        words = normalize(words - census.word_shares() @ words + jitter, dim=1)
        centres = torch.from_numpy(by_word).T @ words
        vectors = torch.zeros(len(nodes), size)
        for level in range(1, depth):
            vectors.index_add_(0, torch.from_numpy(lineage[level]), centres)
        weights["word_vectors"] = _WORD_LENGTH * words
        weights["topic_vectors"] = weights["topic_vectors"] / 10 + _TOPIC_LENGTH * normalize(vectors, dim=1)
    return GuidedNetwork(
        weights,
        tuple(len(np.unique(level)) for level in lineage),
        np.array(parents),
        lineage,
        evidence(by_word, sample.presence.sum(axis=0)),
        np.array([node.stability for node in nodes], np.float32),
        {number: node.name for number, node in enumerate(nodes) if node.name},
    )


def _evidence_of_all(rank: Rank, first: NDArray[np.float32]) -> NDArray[np.float32]:
    """One pass in which every training document speaks for its leaves. A sample has few for each, and misses words."""
    table, totals = torch.tensor(first), torch.zeros(first.shape, dtype=torch.float64)
    for block in rank.training:
        for documents in block.in_blocks(_DOCUMENTS_AT_ONCE):
            batch = Batch.of(documents, len(table))
            presence = batch.counts.log1p()
            totals += batch.transposed_times(presence, guide_odds(batch, presence, table).exp())
    rank.group.sum_in_place(totals)
    return evidence(totals.numpy(), totals.sum(1).numpy())
