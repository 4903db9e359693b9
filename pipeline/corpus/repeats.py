"""Find repeated ids without any process holding all ids: they meet in partitions by hash."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.blocks import Block
from topictree.pipeline.corpus.bundles import read_partition, write_partitions
from topictree.pipeline.corpus.draws import bucket
from topictree.pipeline.corpus.groups import Group
from topictree.pipeline.storage import Location

_IDS_IN_A_PARTITION = 250_000


@dataclass(frozen=True)
class Repeats:
    count: int
    """Documents whose id an earlier one has."""
    example: str
    files: list[Location]

    def ranks(self, group: Group) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each of a group's documents, how many with its id come before it, and how many after."""
        earlier, later = np.zeros((2, group.documents), np.int64)
        if self.files:
            repeated = read_partition(self.files, group.number)
            rows = repeated["row"].to_numpy()
            earlier[rows], later[rows] = repeated["earlier"].to_numpy(), repeated["later"].to_numpy()
        return earlier, later


def find_repeats(groups: Sequence[Group], blocks: Location, exchange: Location, cluster: Cluster) -> Repeats:
    partitions = -(-sum(group.documents for group in groups) // _IDS_IN_A_PARTITION)
    files = cluster.gather(partial(_scatter_ids, blocks, exchange, partitions), groups)
    found = [one for one in cluster.gather(partial(_rank_repeats, files, exchange), range(partitions)) if one.count]
    example = found[0].example if found else ""
    return Repeats(sum(one.count for one in found), example, [file for one in found for file in one.files])


def _scatter_ids(blocks: Location, exchange: Location, partitions: int, group: Group) -> Location:
    origins = pa.concat_tables([Block.read_origins(blocks / block.name) for block in group.blocks])
    rows = {
        "id": origins["id"],
        "source": origins["source"].cast(pa.string()),
        "line": origins["line"],
        "group": np.full(len(origins), group.number, np.int32),
        "row": np.arange(len(origins), dtype=np.int32),
    }
    file = exchange / f"ids-{group.number}"
    write_partitions(file, pa.table(rows), bucket(origins["order"].to_numpy(), partitions), partitions)
    return file


def _rank_repeats(files: list[Location], exchange: Location, partition: int) -> Repeats:
    rows = read_partition(files, partition)
    numbered = rows["id"].combine_chunks().dictionary_encode()
    if len(numbered.dictionary) == len(rows):
        return Repeats(0, "", [])
    codes = numbered.indices.to_numpy()
    totals = np.bincount(codes)
    earlier = np.empty(len(rows), np.int64)
    earlier[np.argsort(codes, kind="stable")] = np.arange(len(rows)) - np.repeat(np.cumsum(totals) - totals, totals)
    ranks = pa.table({"row": rows["row"], "earlier": earlier, "later": totals[codes] - 1 - earlier})
    repeated = totals[codes] > 1
    file = exchange / f"repeats-{partition}"
    write_partitions(file, ranks.filter(repeated), rows["group"].to_numpy()[repeated], len(files))

    first, second = rows.take(np.flatnonzero(codes == codes[repeated][0])[:2]).to_pylist()
    places = " and ".join(f"{one['source']}, line {one['line']}" for one in (first, second))
    return Repeats(len(rows) - len(totals), f"{first['id'][:80]!r} in {places}", [file])
