"""Children for one node, from its documents alone, found as the guide finds a whole tree's leaves."""

from dataclasses import replace

import numpy as np
import torch

from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.points import word_directions
from topictree.models.core.rank import Alone
from topictree.models.ntsntm.guide.grouping import Width
from topictree.models.ntsntm.guide.sample import Sample
from topictree.models.ntsntm.guide.tree import Grower
from topictree.models.tree.division import Division

_USUAL_CHILDREN = (2, 8)


def divide(documents: Documents, vocabulary_size: int, count: int | None, seed: int) -> Division:
    """Without a `count`, as many as differ by more than chance, but at least two."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # a replay must round alike, in a worker or in the user's own process
    try:
        return _divide(documents, vocabulary_size, count, seed)
    finally:
        torch.set_num_threads(threads)


def _divide(documents: Documents, vocabulary_size: int, count: int | None, seed: int) -> Division:
    words, renumbered = np.unique(documents.word_ids, return_inverse=True)
    documents = replace(documents, word_ids=renumbered.astype(np.int32))
    most = count or int(np.clip(round(len(documents) ** 0.4 / 3), *_USUAL_CHILDREN))
    generator, grower = torch.Generator().manual_seed(seed), Grower(np.random.default_rng(seed), map)
    vectors = word_directions(Association.count(documents, len(words), Alone()), generator)
    sample = Sample.of(documents, vectors, most, generator, map)
    children = grower.branches(sample, [Width(most, is_exact=count is not None)])
    children = children if children[1:] else grower.branches(sample, [Width(2, is_exact=True)])
    totals = np.zeros((len(children), vocabulary_size), np.float32)
    totals[:, words] = [child.totals for child in children]
    order = np.argsort(-totals.sum(axis=1), kind="stable")
    return Division(totals[order], np.array([child.stability for child in children], np.float32)[order])
