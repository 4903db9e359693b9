"""The Gibbs sampler of one rank: sweep its own documents, merge counts with the others, update the topics."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from topictree.models.documents import Documents
from topictree.models.rank import Rank
from topictree.models.treelad.compiling import bags, frozen
from topictree.models.treelad.prior import DocumentPrior
from topictree.models.treelad.sampling_kernel import LOG_UNIT, Workspace, assign_tokens
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.topics import TopicState
from topictree.models.treelad.tree import LabelTree


class Sampler:
    """Memory follows one block and the model. The assignments, two bytes a token, are kept in `rank.state`."""

    def __init__(self, rank: Rank, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings, seed: int) -> None:
        self._rank, self._tree, self._settings, self._seed = rank, tree, settings, seed
        self.topics = TopicState(tree, vocabulary_size, settings)
        self.workspace = Workspace.for_nodes(len(tree))
        self._opens = {
            "paths": np.full(len(tree), -1),
            "descendants": np.arange(len(tree)),
            "branches": tree.branches(),
        }[settings.subtree]
        self._merged = np.zeros_like(self.topics.counts) if rank.group.rank else None

    def assignments(self, block: int) -> NDArray[np.unsignedinteger]:
        """The node of each token of a training block, in the order of its `word_ids`."""
        return self._rank.state[_key(block)]

    def labelled_tokens(self) -> NDArray[np.int64]:
        """How many tokens of labelled documents each node holds, over all ranks."""
        tokens = np.zeros(len(self._tree), np.int64)
        for index, block in enumerate(self._rank.training):
            labelled = np.repeat(np.diff(block.label_starts) > 0, block.token_counts())
            tokens += np.bincount(self.assignments(index)[labelled], minlength=len(tokens))
        self._rank.group.sum_in_place(tokens)
        return tokens

    def sweep(self, number: int, on_block: Callable[[int], None] = lambda tokens: None) -> float:
        """Sweep 0 assigns tokens at random. A later one returns the mean log-likelihood of a token."""
        figures = np.zeros(2, np.int64)
        for index, block in enumerate(self._rank.training):
            figures += self.assign(index, block, number)
            on_block(int(figures[1]))
        self._merge_counts()
        self._rank.group.sum_in_place(figures)
        burnt_in = number > self._settings.burn_in * self._settings.sweeps
        self.topics.update(self._seed, number, self._rank.group, keep=burnt_in)
        return float(figures[0] * LOG_UNIT / max(figures[1], 1))

    def assign(self, index: int, block: Documents, sweep: int) -> tuple[int, int]:
        """Sample one block against this rank's counts. Returns its log-likelihood, in `LOG_UNIT`s, and its tokens."""
        settings, topics, work = self._settings, self.topics, self.workspace
        if sweep == 0:
            node_type = np.promote_types(np.uint16, np.min_scalar_type(len(self._tree)))
            assignments = np.empty(block.counts.sum(), node_type)
        else:
            assignments = np.require(self.assignments(index), requirements=["WRITEABLE", "ENSUREARRAY"])
        log_likelihood = assign_tokens(
            *bags(block, topics.counts.shape[1]),
            frozen(block.label_starts, np.int64),
            np.maximum(self._tree.label_nodes[block.label_ids], 0),
            frozen(block.positions, np.int64),
            assignments,
            frozen(self._tree.parents, np.int64),
            self._opens,
            topics.counts,
            topics.weights,
            topics.totals,
            DocumentPrior.of(settings).pseudo_counts(),
            settings.sampler == "ad-lda",
            sweep == 0,
            np.random.SeedSequence(self._seed, spawn_key=[sweep]).generate_state(1, np.uint64)[0],
            work.indices,
            work.values,
            work.slots,
            work.chances,
        )
        self._rank.state[_key(index)] = assignments
        return log_likelihood, len(assignments)

    def _merge_counts(self) -> None:
        """Rank 0 gives its counts whole and every other rank its changes, so that the sum is the new total."""
        counts = self.topics.counts
        if self._merged is not None:
            counts -= self._merged
        self._rank.group.sum_in_place(counts)
        if self._merged is not None:
            self._merged[:] = counts


def _key(block: int) -> str:
    return f"assignments-{block}"
