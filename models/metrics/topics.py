"""Scores of topics' top words. Equation numbers are those of the nTSNTM paper (Chen et al., 2021)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.arrays import levels_of
from topictree.models.core.matrices import Matrix, Rows
from topictree.models.metrics.cooccurrence import Counts, WordPairs
from topictree.models.tree.word_lists import WordLists

TOP_SIZES = (5, 10, 15)
METRICS = ("npmi", "npmi_smoothed", "clnpmi", "clnpmi_as_published", "topic_uniqueness", "overlap_rate")
AUTHORS_SMOOTHING = 1e-10
GENSIM_SMOOTHING = 1e-12

Scores = dict[str, NDArray[np.float64]]
"""Each metric's value for each node, and NaN where it has none. An edge's value is its child's."""
HIERARCHY_METRICS = ("specialization", "affinity_to_children", "affinity_to_others")


@dataclass(frozen=True)
class Reference:
    """How often pairs of words occur in a corpus, which must not be empty."""

    pairs: WordPairs
    counts: Counts
    smoothing: float = AUTHORS_SMOOTHING

    def npmi(self, smoothed: bool) -> NDArray[np.float64]:
        """Equation 15 for each pair. Never seen together scores 0, or near -1 when smoothed; an unseen word, 0."""
        first, second = self.pairs.members()
        joint, single = self.counts[:-1] / self.counts[-1], self._word_counts / self.counts[-1]
        by_chance, values = single[first] * single[second], np.zeros(len(joint))
        values[joint == 1] = 1
        defined = (by_chance > 0) & (joint < 1) & (smoothed | (joint > 0))
        joint = joint[defined] + self.smoothing * smoothed
        values[defined] = np.log(joint / by_chance[defined]) / -np.log(joint)
        return values

    def missing_words(self, lists: WordLists, top: int) -> list[str]:
        """Those of the lists' top words that the corpus never has, sorted."""
        used = np.unique(self.pairs.top_numbers(lists, top))
        return [self.pairs.words[number] for number in used if number >= 0 and not self._word_counts[number]]

    @cached_property
    def _word_counts(self) -> NDArray[np.int64]:
        numbers = np.arange(len(self.pairs.words))
        return self.counts[self.pairs.find(numbers, numbers)]


def score_words(lists: WordLists, reference: Reference, sizes: Sequence[int] = TOP_SIZES) -> Scores:
    """Each score is a mean over `sizes`, which ascend. A topic with fewer words is scored on those that it has."""
    numbers = reference.pairs.top_numbers(lists, max(sizes))
    plain, smoothed = reference.npmi(smoothed=False), reference.npmi(smoothed=True)
    within = reference.pairs.find(numbers[:, :, None], numbers[:, None, :])
    children = lists.parents >= 0
    above, below = numbers[lists.parents[children], :, None], numbers[children, None, :]
    across = smoothed[reference.pairs.find(above, below)]

    of_nodes, of_edges = defaultdict(list), defaultdict(list)
    pairs_so_far = np.zeros(len(across), np.int64)
    for size in sizes:
        top, square = numbers[:, :size], np.s_[:, :size, :size]
        filled = top >= 0
        distinct = np.triu(filled[:, :, None] & filled[:, None, :], 1)
        of_nodes["npmi"].append(_mean(plain[within[square]], distinct))
        of_nodes["npmi_smoothed"].append(_mean(smoothed[within[square]], distinct))
        uses = np.bincount(top.ravel() + 1)[top + 1]
        of_nodes["topic_uniqueness"].append(_mean(1 / uses[:, :, None], filled[:, :, None]))  # equation 17

        both_filled = (above[square] >= 0) & (below[square] >= 0)
        same = both_filled & (above[square] == below[square])
        exclusive = both_filled & ~same.any(axis=2, keepdims=True) & ~same.any(axis=1, keepdims=True)
        clnpmi, pair_count = _mean(across[square], exclusive), exclusive.sum(axis=(1, 2))  # equation 16
        of_edges["clnpmi"].append(clnpmi)
        # The authors' code does not reset its count of pairs between sizes, and their tables follow it.
        pairs_so_far += pair_count
        of_edges["clnpmi_as_published"].append(clnpmi * pair_count / np.maximum(pairs_so_far, 1))
        of_edges["overlap_rate"].append(same.sum(axis=(1, 2)) / size)

    scores = {name: np.full(len(numbers), np.nan) for name in METRICS}
    for by_size, nodes in ((of_nodes, np.s_[:]), (of_edges, children)):
        for name, values in by_size.items():
            scores[name][nodes] = np.mean(values, axis=0)
    return scores


def means(scores: Scores, nodes: NDArray[np.bool_] | slice = np.s_[:]) -> dict[str, float | None]:
    """Each metric's mean over some nodes; None if it has a value for none of them."""
    defined = {name: values[nodes][~np.isnan(values[nodes])] for name, values in scores.items()}
    return {name: fmean(values.tolist()) if len(values) else None for name, values in defined.items()}


def by_level(lists: WordLists, scores: Scores) -> list[dict[str, Any]]:
    levels = levels_of(lists.parents)
    return [
        {"level": level, "nodes": count, **means(scores, levels == level)}
        for level, count in enumerate(np.bincount(levels).tolist())
    ]


def by_node(lists: WordLists, scores: Scores) -> list[dict[str, Any]]:
    columns = {name: [None if math.isnan(one) else one for one in values.tolist()] for name, values in scores.items()}
    return [{"id": node, **{name: columns[name][row] for name in columns}} for row, node in enumerate(lists.ids)]


def _mean(values: NDArray[np.float64], chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Of each matrix in a stack, or 0 where nothing is chosen."""
    return np.asarray(np.where(chosen, values, 0).sum(axis=(1, 2)) / np.maximum(chosen.sum(axis=(1, 2)), 1))


def score_hierarchy(parents: NDArray[np.int64], rows: Matrix, word_frequencies: NDArray[Any]) -> Scores:
    """Each node's cosine distance from the corpus, cosine with its parent, and mean cosine with that level's others.

    `rows` are the nodes' word distributions, and the others are parents too. A mean of cosines is one product with
    a sum of directions, so no nodes × nodes matrix is formed.
    """
    levels, corpus, phi = levels_of(parents), _direction(word_frequencies), Rows.of(rows)

    def summed(nodes: Sequence[int]) -> NDArray[np.float64]:
        total = np.zeros(len(corpus))
        for word_ids, values in map(phi.entries, nodes):
            total[word_ids] += _direction(values)
        return total

    def products(node: int, *vectors: NDArray[np.float64]) -> list[float]:
        word_ids, values = phi.entries(node)
        own = _direction(values)
        return [_dot(own, vector[word_ids]) for vector in vectors]

    specialization, to_parent, to_others = np.full((3, len(parents)), np.nan)
    specialization[0] = 1 - products(0, corpus)[0]
    for level in range(1, levels.max() + 1):
        above = np.unique(parents[levels == level]).tolist()
        all_above = summed(above)
        for parent in above:
            direction = summed([parent])
            others = (all_above - direction) / (len(above) - 1 or np.nan)
            for node in np.flatnonzero(parents == parent).tolist():
                to_corpus, to_parent[node], to_others[node] = products(node, corpus, direction, others)
                specialization[node] = 1 - to_corpus
    return dict(zip(HIERARCHY_METRICS, (specialization, to_parent, to_others), strict=True))


def hierarchy_means(scores: Scores) -> dict[str, float | None]:
    """The two affinities are read side by side, so both are over the nodes that have both, if any do."""
    overall, comparable = means(scores), ~np.isnan(scores["affinity_to_others"])
    if comparable.any():
        overall["affinity_to_children"] = means(scores, comparable)["affinity_to_children"]
    return overall


def _direction(vector: NDArray[Any]) -> NDArray[np.float64]:
    exact = vector.astype(np.float64)
    return np.asarray(exact / np.sqrt(_dot(exact, exact)))


def _dot(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float((one * other).sum())  # BLAS would sum in an order that depends on its threads
