"""How common a word is in passages of ordinary length. Nearly every long document holds its corpus's subject."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.ingest.blocks import Group
from topictree.pipeline.ingest.selection import Selection

_ORDINARY_TOKENS = 250
"""About a page and a half, as stop words are no tokens."""
_ORDINARY_QUANTILE = 0.75
_CERTAIN = 1 << 24
"""Chances are whole numbers out of this, so that their sum is the same in any order."""


@dataclass(frozen=True)
class Passages:
    """One for each training document, drawn from its tokens. Where documents are short, it is all of them."""

    selection: Selection
    groups: Sequence[Group]
    count: int
    share: float
    """Of each document's tokens: the most that leaves three passages in four at an ordinary length."""

    @classmethod
    def of(cls, selection: Selection, groups: Sequence[Group], lengths: Counter[int]) -> Self:
        """`lengths` has the number of training documents of each length."""
        sizes, documents = np.array(sorted(lengths.items()) or [(0, 0)]).T
        usual = int(sizes[np.searchsorted(documents.cumsum(), _ORDINARY_QUANTILE * documents.sum())])
        return cls(selection, groups, lengths.total(), _ORDINARY_TOKENS / max(usual, _ORDINARY_TOKENS))

    def holding(self, words: pa.Array, cluster: Cluster) -> NDArray[np.float64]:
        """How many can be expected to hold each of the words."""
        task = partial(_sum_chances, self.selection, self.share, words)
        return np.asarray(cluster.reduce(task, self.groups, partial(np.sum, axis=0)) / _CERTAIN)


def _sum_chances(selection: Selection, share: float, words: pa.Array, group: Group) -> NDArray[np.int64]:
    sums = np.zeros(len(words), np.int64)
    for selected in selection.read(group, carried=False):
        bags = selected.block.words.under(words)[0]
        chances = np.rint((1 - (1 - share) ** bags.counts) * _CERTAIN).astype(np.int64)
        np.add.at(sums, bags.ids, chances * np.repeat(selected.is_training_part, np.diff(bags.starts)))
    return sums
