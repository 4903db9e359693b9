"""Runs of consecutive blocks: the unit of work after the first pass. No result depends on where they are cut."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from topictree.pipeline.corpus.blocks import Block, BlockInfo
from topictree.pipeline.storage import Location

_GROUP_BYTES = 40 << 20


@dataclass(frozen=True)
class Group:
    number: int
    blocks: list[BlockInfo]

    @property
    def documents(self) -> int:
        return sum(block.documents for block in self.blocks)

    def origins(self, folder: Location) -> pa.Table:
        return pa.concat_tables([Block.read_origins(folder / block.name) for block in self.blocks])


def stored_bytes(block: BlockInfo) -> int:
    distinct = block.distinct_words + block.distinct_labels
    return 64 * block.documents + 8 * block.entries + 32 * distinct + block.carried_bytes


def group_blocks(blocks: Sequence[BlockInfo], workers: int) -> list[Group]:
    """Few groups, because each costs requests in every exchange; but the same number for each worker."""
    total = sum(map(stored_bytes, blocks))
    count = workers * -(-total // (workers * _GROUP_BYTES))
    members: dict[int, list[BlockInfo]] = {}
    before = 0
    for block in blocks:
        members.setdefault((before + stored_bytes(block) // 2) * count // total, []).append(block)
        before += stored_bytes(block)
    return [Group(number, own) for number, own in enumerate(members.values())]
