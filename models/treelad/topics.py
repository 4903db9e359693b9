"""Step 2 of the poster's inference: pass counts up the tree, then topics down it.

φ[k] ~ Dirichlet(m[k] + m̃[k] + γ · φ[parent of k]), with β in place of the last term at the root
"""

import numpy as np
from numpy.typing import NDArray

from topictree.models.rank import Group
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.tree import LabelTree

LEAST_PROBABILITY = 1e-15
"""Tiny Dirichlet parameters give draws that underflow, and a word with probability 0 could never be assigned."""


class TopicState:
    """The counts and topics of the whole corpus, which every rank holds: three arrays of nodes × words."""

    def __init__(self, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings) -> None:
        self._tree, self._settings = tree, settings
        shape = (len(tree), vocabulary_size)
        self.counts = np.zeros(shape, np.int32)
        """m: the tokens of each word that are assigned to each node."""
        self.pseudo_counts = np.zeros(shape, np.float32)
        """m̃ + γ · φ[parent]: the rest of each Dirichlet's parameters."""
        self.probabilities = np.zeros(shape, np.float32)
        """φ."""
        self.totals = np.ones(len(tree))
        """The sum of each Dirichlet's parameters."""

    def take_means(self) -> None:
        """Set each topic to the mean of its Dirichlet."""
        self._pass_counts_up()
        for node in range(len(self._tree)):
            self._normalise(node, self._parameters(node))

    def draw(self, seed: int, sweep: int, group: Group) -> None:
        """Draw each topic. The ranks share each level's nodes, whose random numbers do not depend on who draws them."""
        self._pass_counts_up()
        for level in self._tree.levels():
            for node in level:
                parameters = self._parameters(node)
                if node % group.size == group.rank:
                    self._normalise(node, _gamma_shares(parameters, np.random.default_rng([seed, sweep, node])))
                else:
                    parameters[:] = 0
            group.sum_in_place(self.probabilities[level.start : level.stop])

    def add_means_to(self, total: NDArray[np.float32]) -> None:
        """The Dirichlets' means, which average to the same as their draws do with less noise."""
        for node, row in enumerate(total):
            row += (self.counts[node].astype(np.float32) + self.pseudo_counts[node]) / np.float32(self.totals[node])

    def _pass_counts_up(self) -> None:
        """Leave m̃ in `pseudo_counts`. What a node has received counts as used by it."""
        received = self.pseudo_counts
        received[:] = 0
        used = np.empty(received.shape[1], np.float32)
        for node in range(len(self._tree) - 1, 0, -1):
            np.add(self.counts[node], received[node], out=used, dtype=np.float32)
            received[self._tree.parents[node]] += used > 0 if self._settings.path_assumption == "minimal" else used

    def _parameters(self, node: int) -> NDArray[np.float32]:
        """Complete a node's Dirichlet from its parent's new topic, and leave the parameters in the node's row of φ."""
        row: NDArray[np.float32] = self.probabilities[node]
        if node:
            np.multiply(self.probabilities[self._tree.parents[node]], self._settings.parent_strength, out=row)
        else:
            row[:] = self._settings.root_smoothing
        self.pseudo_counts[node] += row
        np.add(self.counts[node], self.pseudo_counts[node], out=row, dtype=np.float32)
        self.totals[node] = row.sum()
        return row

    def _normalise(self, node: int, weights: NDArray[np.float32]) -> None:
        row = self.probabilities[node]
        np.multiply(weights, 1 / weights.sum(), out=row)
        np.maximum(row, LEAST_PROBABILITY, out=row)


def _gamma_shares(shapes: NDArray[np.float32], random: np.random.Generator) -> NDArray[np.float32]:
    """Gamma draws up to a common factor, which keeps the largest at 1 however small the shapes are."""
    # Gamma(a) = Gamma(a + 1) · U^(1/a) (Marsaglia and Tsang, 2000), and -log U is exponential.
    logs = -random.standard_exponential(len(shapes), np.float32) / shapes
    matter = np.flatnonzero(logs > logs.max() - 70)  # the others end below LEAST_PROBABILITY whatever is drawn
    shares = np.zeros(len(shapes), np.float32)
    shares[matter] = random.standard_gamma(shapes[matter] + 1.0) * np.exp(logs[matter] - logs.max())
    return shares
