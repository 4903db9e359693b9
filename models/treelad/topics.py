"""Step 2 of the poster's inference: pass counts up the tree, then topics down it.

φ[k] ~ Dirichlet(m[k] + m̃[k] + γ · φ[parent of k]), with β in place of the last term at the root.
"""

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.compiling import compiled
from topictree.models.core.rank import Group
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.tree import LabelTree

_LEAST_WEIGHT = np.float32(1e-15)
"""Tiny Dirichlet parameters give draws that underflow, and a word with probability 0 could never be assigned."""


class TopicState:
    """The counts and topics of the whole corpus, which every rank holds: three arrays of nodes × words."""

    def __init__(self, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings) -> None:
        self.tree, self._settings = tree, settings
        shape = (len(tree), vocabulary_size)
        self.counts = np.zeros(shape, np.int32)
        """m: the tokens of each word that are assigned to each node."""
        self.weights = np.zeros(shape, np.float32)
        """φ times `totals`: the Dirichlet's parameters under `ad-lda`, and a draw from it under `exact`."""
        self.totals = np.ones(len(tree))
        self.sum_of_means = np.zeros(shape, np.float32)

    def update(self, seed: int, sweep: int, group: Group, keep: bool) -> None:
        """Renew the topics from `counts`, and `keep` them for the average or not."""
        is_inner = self._pass_up()
        for level in self.tree.levels():
            for node in level:
                self._add_prior(node, is_inner[node])
                if keep:
                    _add_scaled(self.sum_of_means[node], self.weights[node], np.float32(1 / self.totals[node]))
            if self._settings.sampler == "exact":
                self._draw(level, seed, sweep, group)

    def set_parameters(self) -> None:
        """Like `update`, but under either sampler `weights` become the Dirichlets' parameters."""
        for node, is_inner in enumerate(self._pass_up()):
            self._add_prior(node, is_inner)

    def average(self) -> NDArray[np.float32]:
        """Of the kept Dirichlets' means, which are less noisy than their draws. It takes their sum's place."""
        self.sum_of_means /= self.sum_of_means.sum(axis=1, keepdims=True)
        return self.sum_of_means

    def _pass_up(self) -> list[bool]:
        """Leave m̃ in the rows of the nodes that have children, and say which those are."""
        parents, minimal = self.tree.parents.tolist(), self._settings.path_assumption == "minimal"
        is_inner = [False] * len(parents)
        for node in range(len(parents) - 1, 0, -1):
            parent = parents[node]
            if not is_inner[parent]:
                self.weights[parent], is_inner[parent] = 0, True
            _hand_over(self.counts[node], self.weights[node], is_inner[node], self.weights[parent], minimal)
        return is_inner

    def _add_prior(self, node: int, is_inner: bool) -> None:
        row, parent = self.weights[node], self.tree.parents[node]
        if node:
            prior, scale = self.weights[parent], self._settings.parent_strength / self.totals[parent]
        else:
            prior, scale = np.ones_like(row), self._settings.root_smoothing
        self.totals[node] = _add_up(self.counts[node], row, is_inner, prior, np.float32(scale))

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
def _hand_over(
    counts: NDArray[np.int32], received: NDArray[np.float32], is_inner: bool, parent: NDArray[np.float32], minimal: bool
) -> None:
    """Add a node's m + m̃, or one for each word in it, to its parent's m̃."""
    for word in range(len(counts)):
        used = np.float32(counts[word]) + (received[word] if is_inner else np.float32(0))
        parent[word] += np.float32(used > 0) if minimal else used


@compiled(reorder_sums=True)
def _add_up(
    counts: NDArray[np.int32], row: NDArray[np.float32], is_inner: bool, prior: NDArray[np.float32], scale: np.float32
) -> float:
    """Turn a node's m̃ into its Dirichlet's parameters, and return their sum."""
    total = 0.0
    for word in range(len(row)):
        used = np.float32(counts[word]) + (row[word] if is_inner else np.float32(0))
        row[word] = parameter = max(used + scale * prior[word], _LEAST_WEIGHT)
        total += np.float64(parameter)
    return total


@compiled()
def _add_scaled(row: NDArray[np.float32], other: NDArray[np.float32], scale: np.float32) -> None:
    for word in range(len(row)):
        row[word] += scale * other[word]
