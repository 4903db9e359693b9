"""Scores of a tree's whole word distributions, from section 4.3 of the nTSNTM paper (Chen et al., 2021)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.models.hierarchy import levels_of
from topictree.models.metrics import Scores, means

HIERARCHY_METRICS = ("specialization", "affinity_to_children", "affinity_to_others")


def score_hierarchy(parents: NDArray[np.int64], rows: NDArray[np.float32], word_frequencies: NDArray[Any]) -> Scores:
    """Each node's cosine distance from the corpus, cosine with its parent, and mean cosine with that level's others.

    `rows` are the nodes' word distributions, and the others are parents too. A mean of cosines is one product with
    a sum of directions, so no nodes × nodes matrix is formed.
    """
    levels, corpus = levels_of(parents), _direction(word_frequencies)
    specialization = np.array([1 - _dot(_direction(row), corpus) for row in rows])
    to_parent, to_others = np.full((2, len(parents)), np.nan)
    for level in range(1, levels.max() + 1):
        nodes = np.flatnonzero(levels == level)
        above = np.unique(parents[nodes])
        all_above = sum((_direction(rows[parent]) for parent in above), np.zeros(len(corpus)))
        for node in nodes:
            own, parent = _direction(rows[node]), _direction(rows[parents[node]])
            to_parent[node] = _dot(own, parent)
            if len(above) > 1:
                to_others[node] = _dot(own, all_above - parent) / (len(above) - 1)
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
