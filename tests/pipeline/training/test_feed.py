import numpy as np
import pytest

from topictree.pipeline.corpus.stored import Shard
from topictree.pipeline.training.feed import ArrayCache, stretches_of_rank


@pytest.mark.parametrize("sizes", [[10], [1], [4, 0, 9, 2]])
@pytest.mark.parametrize("ranks", [1, 2, 3, 20])
def test_ranks_share_every_row_once_and_evenly(sizes, ranks):
    shards = [Shard(name=str(index), rows=rows, sha256="") for index, rows in enumerate(sizes)]
    shares = [
        [
            (stretch.shard.name, row, stretch.first_position + row - stretch.start)
            for stretch in stretches_of_rank(shards, rank, ranks)
            for row in range(stretch.start, stretch.stop)
        ]
        for rank in range(ranks)
    ]
    rows = [(shard.name, row) for shard in shards for row in range(shard.rows)]
    assert [row for share in shares for row in share] == [(*row, position) for position, row in enumerate(rows)]
    assert np.ptp([len(share) for share in shares]) <= 1


def test_the_cache_spills_beyond_its_budget_and_frees_what_is_replaced(tmp_path):
    cache = ArrayCache(tmp_path, budget_bytes=170)
    for value in (1, 2):
        for index, name in enumerate("abc"):
            cache[name] = np.full(10, value + 10 * index, np.int64)
        assert len(list(tmp_path.iterdir())) == 1
    assert {name: array[0] for name, array in cache.items()} == {"a": 2, "b": 12, "c": 22}
