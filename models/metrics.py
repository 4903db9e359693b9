"""Scores of a tree's top words. Equation numbers are those of the nTSNTM paper (Chen et al., 2021)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, product
from statistics import fmean

from topictree.models.tree import TopicTree

TOP_SIZES = (5, 10, 15)
METRICS = ("npmi", "npmi_smoothed", "clnpmi", "clnpmi_as_published", "topic_uniqueness", "overlap_rate")
_SMOOTHING = 1e-10

Pair = tuple[str, str]
"""Two words in sorted order."""


@dataclass(frozen=True)
class Reference:
    """How many of a corpus's non-empty documents hold each pair of words, and, paired with itself, each word."""

    documents: int
    counts: Mapping[Pair, int]

    def npmi(self, a: str, b: str, smoothed: bool) -> float:
        """Equation 15. A pair never seen together scores 0, or near -1 when smoothed; an unseen word always 0."""
        p_a, p_b, p_ab = (self.counts[pair] / self.documents for pair in ((a, a), (b, b), _pair(a, b)))
        if p_ab == 1:
            return 1.0
        if p_a * p_b == 0 or (p_ab == 0 and not smoothed):
            return 0.0
        if smoothed:
            p_ab += _SMOOTHING
        return math.log(p_ab / (p_a * p_b)) / -math.log(p_ab)


def pairs_needed(tree: TopicTree) -> set[Pair]:
    """Every pair that `score_tree` looks up."""
    top = max(TOP_SIZES)
    within = (pair for node in tree.nodes for pair in combinations_with_replacement(node.words[:top], 2))
    across = (pair for parent, child in tree.edges() for pair in product(parent.words[:top], child.words[:top]))
    return {_pair(*pair) for pairs in (within, across) for pair in pairs}


def score_tree(tree: TopicTree, reference: Reference) -> dict[str, float | None]:
    """Means over the top 5, 10 and 15 words of every node or edge; None where the tree has no edge to score."""
    scores: dict[str, list[float]] = defaultdict(list)
    for size in TOP_SIZES:
        uses = Counter(word for node in tree.nodes for word in node.words[:size])
        for node in tree.nodes:
            words = node.words[:size]
            scores["npmi"].append(_mean(reference.npmi(a, b, False) for a, b in combinations(words, 2)))
            scores["npmi_smoothed"].append(_mean(reference.npmi(a, b, True) for a, b in combinations(words, 2)))
            scores["topic_uniqueness"].append(_mean(1 / uses[word] for word in words))  # equation 17

    for parent, child in tree.edges():
        pairs_so_far = 0
        for size in TOP_SIZES:
            above, below = set(parent.words[:size]), set(child.words[:size])
            values = [reference.npmi(a, b, True) for a, b in product(above - below, below - above)]
            scores["clnpmi"].append(_mean(values))  # equation 16
            # The authors' code does not reset its count of pairs between sizes, and their tables follow it.
            pairs_so_far += len(values)
            scores["clnpmi_as_published"].append(math.fsum(values) / max(pairs_so_far, 1))
            scores["overlap_rate"].append(len(above & below) / size)
    return {name: fmean(scores[name]) if scores[name] else None for name in METRICS}


def _pair(a: str, b: str) -> Pair:
    return (a, b) if a <= b else (b, a)


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0.0])
