"""Blocks as the later passes see them: with each document's split and place, and without dropped repeats."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from topictree.pipeline.corpus.blocks import Block
from topictree.pipeline.corpus.groups import Group
from topictree.pipeline.corpus.repeats import Repeats
from topictree.pipeline.corpus.splits import SplitRule
from topictree.pipeline.storage import Location

_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Selected:
    block: Block
    is_kept: NDArray[np.bool_]
    splits: NDArray[np.int8]
    order: NDArray[np.uint64]
    """The corpus is sorted by this."""


@dataclass(frozen=True)
class Selection:
    blocks: Location
    split_rule: SplitRule
    repeats: Repeats
    repeated_ids: str

    def read(self, group: Group, carried: bool) -> Iterator[Selected]:
        earlier, later = self.repeats.ranks(group)
        is_kept = {"first": earlier == 0, "last": later == 0}.get(self.repeated_ids, earlier >= 0)
        # Documents that share an id go separate ways, or one id used throughout would make one huge shard.
        steps = earlier.astype(np.uint64) * _GOLDEN_STEP * (self.repeated_ids == "all")
        end = 0
        for info in group.blocks:
            rows = slice(end, end := end + info.documents)
            block = Block.read(self.blocks / info.name, carried)
            splits = self.split_rule.apply(block.origins["claim"].to_numpy(), block.origins["split_draw"].to_numpy())
            yield Selected(block, is_kept[rows], splits, block.origins["order"].to_numpy() + steps[rows])
