"""Leaves: the clusters on which many runs of k-means agree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array, hstack
from scipy.spatial.distance import squareform
from torch.nn.functional import normalize

from topictree.models.core.association import sparse_times
from topictree.models.metrics.completion import split_tokens
from topictree.models.ntsntm.guide.k_means import k_means
from topictree.models.ntsntm.guide.neighbours import Mapper
from topictree.models.ntsntm.guide.sample import Sample, counts_of, one_hot, presence_of, sums_by_group
from topictree.models.ntsntm.structure import distinct_leaves

Labels = NDArray[np.int64]

_RUN_RANGE = (3, 40)
_CLUSTERS_OF_ALL_RUNS = 4000
"""Every pair of them is compared."""
_DISTINCT_FROM = 6.0
"""Standard deviations of χ², beyond which two leaves differ by more than chance."""


@dataclass(frozen=True)
class Consensus:
    runs: list[Labels]
    leaves: Labels
    """Each document's."""

    @classmethod
    def of(cls, sample: Sample, least: int, most: int, rng: np.random.Generator, mapper: Mapper) -> Self:
        """Between these numbers of leaves. If there is a choice, those go that are tiny, chance splits or mixtures."""
        count = min(most, len(sample))
        seeds = rng.integers(2**63, size=np.clip(_CLUSTERS_OF_ALL_RUNS // count, *_RUN_RANGE)).tolist()
        runs = list(mapper(lambda seed: k_means(sample.smoothed, count, seed), seeds))
        smallest = max(len(sample) // (10 * count), min(len(sample), 2))
        leaves = _agreed(runs, count, smallest)
        if least < most:
            leaves = _unmixed(sample, _distinct(sample, leaves))
        return cls(runs, _divided(sample, leaves, min(least, count), seeds[0]))

    def membership(self) -> NDArray[np.float32]:
        """Documents × leaves: where the others of a document's clusters are, as a mean over the runs."""
        votes = _votes(self.runs)
        overlaps = (votes.T @ one_hot(self.leaves)).toarray()
        return np.asarray(votes @ (overlaps / overlaps.sum(axis=1, keepdims=True)) / len(self.runs), np.float32)


def _agreed(runs: list[Labels], count: int, least: int) -> Labels:
    """Cluster the runs' clusters by their shared documents, and let them vote (Strehl and Ghosh, 2002)."""
    votes = _votes(runs)
    shared = (votes.T @ votes).toarray()
    sizes = np.sqrt(np.diag(shared))
    merges = linkage(squareform(1 - (shared / sizes / sizes[:, None]).clip(0, 1), checks=False), "average")
    support = one_hot(fcluster(merges, count, "maxclust") - 1).toarray()
    for _ in range(5):
        leaves = (votes @ support).argmax(axis=1)
        members = np.bincount(leaves)
        support = (votes.T @ one_hot(leaves)).toarray()[:, members >= min(least, members.max())]
        support /= np.linalg.norm(support, axis=0)
    return _renumbered((votes @ support).argmax(axis=1))


def _divided(sample: Sample, leaves: Labels, count: int, seed: int) -> Labels:
    """Halve the largest leaves until there are `count`."""
    leaves = leaves.copy()
    for new in range(leaves.max() + 1, count):
        rows = np.flatnonzero(leaves == np.bincount(leaves).argmax())
        half = k_means(sample.points[rows], 2, seed)
        leaves[rows[half == 1] if half.any() else rows[::2]] = new
    return leaves


def _distinct(sample: Sample, leaves: Labels) -> Labels:
    """Join neighbours that are one subject, cut in two by its documents' chance words.

    Half of each document's tokens decide between the two leaves. If the other halves then look alike, they are joined.
    """
    words = sample.presence.shape[1]
    deciding, testing = split_tokens(sample.documents)
    deciding_words, testing_words = presence_of(deciding, words), counts_of(testing, words)

    def differ(one: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
        rows = np.flatnonzero(one | other)
        first, second = sums_by_group(sample.presence[rows], other[rows].astype(np.int64))
        leaning = deciding_words[rows] @ (np.sqrt(first / first.sum()) - np.sqrt(second / second.sum()))
        is_first = np.argsort(np.argsort(-leaning, kind="stable")) < one.sum()
        return _chi_square_score(np.stack([is_first, ~is_first]) @ testing_words[rows]) > _DISTINCT_FROM

    leaves, settled = leaves.copy(), set[frozenset[bytes]]()
    while leaves.max():
        centres = normalize(sparse_times(one_hot(leaves).T.tocsr(), sample.points), dim=1).numpy()
        likeness = centres @ centres.T - 3 * np.eye(len(centres))
        joined: set[int] = set()
        for leaf in np.argsort(-likeness.max(axis=1), kind="stable").tolist():
            other = int(likeness[leaf].argmax())
            pair = frozenset(np.flatnonzero(leaves == one).tobytes() for one in (leaf, other))
            if pair not in settled and joined.isdisjoint((leaf, other)):
                if differ(leaves == leaf, leaves == other):
                    settled.add(pair)
                else:
                    leaves[leaves == other] = leaf
                    joined |= {leaf, other}
        if not joined:
            break
        leaves = _renumbered(leaves)
    return leaves


def _unmixed(sample: Sample, leaves: Labels) -> Labels:
    """Documents on two subjects form a cluster, but not a subject. They go to the nearest of the other leaves."""
    members = one_hot(leaves).T.tocsr()
    totals = sums_by_group(counts_of(sample.documents, sample.presence.shape[1]), leaves).astype(np.float64)
    kept = distinct_leaves(
        totals / totals.sum(axis=1, keepdims=True), totals.sum(axis=0) / totals.sum(), 0, totals.sum(axis=1)
    )
    nearest = kept[(sample.points @ normalize(sparse_times(members, sample.points), dim=1)[kept].T).argmax(1).numpy()]
    return _renumbered(np.where(np.isin(leaves, kept), leaves, nearest))


def _chi_square_score(table: NDArray[np.int64]) -> float:
    """By how many standard deviations Pearson's χ² of a table with two rows exceeds its mean under chance.

    A word that is seen n times has a variance of 2(1 - 1/n), so the many that are seen once add none.
    """
    table = table[:, table.sum(axis=0) > 1].astype(np.float64)
    if not table.sum(axis=1).all():
        return np.inf  # too few words to tell
    totals = table.sum(axis=0)
    expected = np.outer(table.sum(axis=1), totals) / totals.sum()
    excess = ((table - expected) ** 2 / expected).sum() - (len(totals) - 1)
    return float(excess / np.sqrt(2 * (1 - 1 / totals).sum()))


def _votes(runs: list[Labels]) -> csr_array:
    """Documents × the clusters of all runs."""
    return csr_array(hstack([one_hot(run) for run in runs]))


def _renumbered(labels: NDArray[np.integer]) -> Labels:
    return np.unique(labels, return_inverse=True)[1]
