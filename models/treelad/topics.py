"""Step 2 of the poster's inference: pass counts up the tree, then topics down it.

φ[k] ~ Dirichlet(m[k] + m̃[k] + γ · φ[parent of k]), with β in place of the last term at the root.
"""

import numpy as np
from numpy.typing import NDArray

from topictree.models.rank import Group
from topictree.models.treelad.compiling import compiled
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.tree import LabelTree

_LEAST_WEIGHT = np.float32(1e-15)
"""Tiny Dirichlet parameters give draws that underflow, and a word with probability 0 could never be assigned."""


class TopicState:
    """The counts and topics of the whole corpus, which every rank holds: three arrays of nodes × words."""

    def __init__(self, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings) -> None:
        self._tree, self._settings = tree, settings
        shape = (len(tree), vocabulary_size)
        self.counts = np.zeros(shape, np.int32)
        """m: the tokens of each word that are assigned to each node."""
        self.weights = np.zeros(shape, np.float32)
        """φ times `totals`: the Dirichlet's parameters under `ad-lda`, and a draw from it under `exact`."""
        self.totals = np.ones(len(tree))
        self._sum_of_means = np.zeros(shape, np.float32)

    def update(self, seed: int, sweep: int, group: Group, keep: bool) -> None:
        """Renew the topics from `counts`, and `keep` them for the average or not."""
        parents, minimal = self._tree.parents, self._settings.path_assumption == "minimal"
        self.weights[:] = 0
        for node in range(len(parents) - 1, 0, -1):
            _pass_up(self.counts[node], self.weights[node], self.weights[parents[node]], minimal)
        self.weights[0] += self.counts[0]
        for level in self._tree.levels():
            for node in level:
                self._add_prior(node, keep)
            if self._settings.sampler == "exact":
                self._draw(level, seed, sweep, group)

    def average(self) -> NDArray[np.float32]:
        """Of the kept Dirichlets' means, which are less noisy than their draws."""
        return np.asarray(self._sum_of_means / self._sum_of_means.sum(axis=1, keepdims=True))

    def _add_prior(self, node: int, keep: bool) -> None:
        row, parent = self.weights[node], self._tree.parents[node]
        if node:
            prior, scale = self.weights[parent], self._settings.parent_strength / self.totals[parent]
        else:
            prior, scale = np.ones_like(row), self._settings.root_smoothing
        self.totals[node] = _add_scaled(row, prior, np.float32(scale))
        if keep:
            _add_scaled(self._sum_of_means[node], row, np.float32(1 / self.totals[node]))

    def _draw(self, level: range, seed: int, sweep: int, group: Group) -> None:
        """The ranks share out the nodes, whose random numbers do not depend on who draws them."""
        for node in level:
            if node % group.size == group.rank:
                self.weights[node] = draw_dirichlet(self.weights[node], np.random.default_rng([seed, sweep, node]))
            else:
                self.weights[node] = 0
        group.sum_in_place(self.weights[level.start : level.stop])
        self.totals[level] = 1


def draw_dirichlet(shapes: NDArray[np.float32], random: np.random.Generator) -> NDArray[np.float32]:
    """Positive and finite, however small the shapes are."""
    # Gamma(a) = Gamma(a + 1) · U^(1/a) (Marsaglia and Tsang, 2000), and -log U is exponential.
    logs = -random.standard_exponential(len(shapes), np.float32) / shapes
    logs -= logs.max()
    matter = np.flatnonzero(logs > -40)  # the others end at the floor whatever is drawn
    gammas = random.standard_gamma(shapes[matter] + 1.0) * np.exp(logs[matter])
    shares = np.full(len(shapes), _LEAST_WEIGHT)
    shares[matter] = np.maximum(gammas / gammas.sum(), _LEAST_WEIGHT)
    return shares


@compiled()
def _pass_up(counts: NDArray[np.int32], own: NDArray[np.float32], parent: NDArray[np.float32], minimal: bool) -> None:
    """Turn a node's m̃ into m + m̃, and hand that, or one for each word in it, to its parent's m̃."""
    for word in range(len(counts)):
        used = own[word] + np.float32(counts[word])
        own[word] = used
        parent[word] += np.float32(used > 0) if minimal else used


@compiled(reorder_sums=True)
def _add_scaled(row: NDArray[np.float32], other: NDArray[np.float32], scale: np.float32) -> float:
    """Returns the row's new sum."""
    total = 0.0
    for word in range(len(row)):
        row[word] = max(row[word] + scale * other[word], _LEAST_WEIGHT)
        total += row[word]
    return total
