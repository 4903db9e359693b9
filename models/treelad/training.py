"""TREE-LAD's training loop, as each rank runs it."""

from dataclasses import replace

import numpy as np

from topictree.models.fitted import History
from topictree.models.rank import Rank
from topictree.models.treelad.model import FittedTreeLAD
from topictree.models.treelad.prior import DocumentPrior
from topictree.models.treelad.sampler import Sampler
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.threshold import choose_threshold
from topictree.models.treelad.tree import LabelTree

# Stopping early is part of the method: later steps hardly lower perplexity, and rank labels worse.
_INFERENCE_STEPS = 5


def fit(
    rank: Rank, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings, seed: int
) -> tuple[FittedTreeLAD, History]:
    """Every rank returns the same model. Progress is reported in tokens."""
    model, history = _sample(rank, tree, vocabulary_size, settings, seed)
    return replace(model, label_threshold=choose_threshold(model, rank)), history


def _sample(
    rank: Rank, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings, seed: int
) -> tuple[FittedTreeLAD, History]:
    sampler = Sampler(rank, tree, vocabulary_size, settings, seed)
    sampler.sweep(0)
    tokens = int(sampler.topics.counts.sum(dtype=np.int64))
    done = 0

    def report(own_tokens: int) -> None:
        rank.report(done + min(own_tokens * rank.group.size, tokens), settings.sweeps * tokens)

    report(0)
    history: History = []
    for sweep in range(1, settings.sweeps + 1):
        history.append({"sweep": sweep, "log_likelihood": sampler.sweep(sweep, report)})
        done += tokens
        report(0)

    node_tokens = sampler.labelled_tokens() + 1  # unlabelled documents would inflate the nodes of rare labels
    shares = (node_tokens / node_tokens.sum()).astype(np.float32)
    return FittedTreeLAD(tree, sampler.topics.average(), shares, DocumentPrior.of(settings), _INFERENCE_STEPS), history
