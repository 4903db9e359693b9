"""Each branch's share of the tokens in each bin of a kept field. Memory follows a shard, and nodes times bins."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from topictree.models.core.arrays import subtree_sums
from topictree.models.tree.tree import TopicTree
from topictree.pipeline.cluster.cluster import Cluster, sum_over
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.placing.bins import Bins, choose_bins, single_values
from topictree.pipeline.placing.columns import kept_fields, known_tokens, node_weights
from topictree.pipeline.placing.placed import placed_files
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.storage.location import Location

SHARE_SCALE = 100_000
"""Shares are whole numbers out of this, which take few characters."""
_SAMPLE_ROWS = 50_000
_LABEL_LENGTH = 80


@dataclass(frozen=True)
class _Totals:
    """A row for each bin, then one for other values and one for documents with none."""

    documents: NDArray[np.int64]
    node_tokens: NDArray[np.float64]


def field_shares(model: StoredModel, tree: TopicTree, cluster: Cluster, progress: Progress) -> list[dict[str, Any]]:
    files = placed_files(model)
    chosen = cluster.call(_choose_all_bins, files)
    charted = {name: bins for name, bins in chosen.items() if not isinstance(bins, str)}
    count = partial(_count_shard, charted, tree.shape.ids)
    totals = (
        sum_over(count, files, cluster, progress, "Summing kept fields", _add_totals, "shards", lambda _: 1)
        if charted
        else {}
    )
    return [
        {"name": name, "whyNot": bins} if isinstance(bins, str) else _chart(name, bins, totals[name], tree)
        for name, bins in chosen.items()
    ]


def _choose_all_bins(files: list[Location]) -> dict[str, Bins | str]:
    """Rows are in the order of their ids' hashes, so the first shards are a random sample."""
    parts: list[pa.Table] = []
    for file in files:
        rows = file.read_table()
        parts.append(rows.select(kept_fields(rows.column_names)))
        if not parts[0].num_columns or sum(map(len, parts)) >= _SAMPLE_ROWS:
            break
    sample = pa.concat_tables(parts)
    return {name: choose_bins(single_values(sample[name])[1]) for name in sample.column_names}


def _count_shard(fields: dict[str, Bins], ids: list[int], file: Location) -> dict[str, _Totals]:
    placed = file.read_table()
    rows, nodes, weights = node_weights(placed, ids)
    tokens = known_tokens(placed)
    node_tokens = sparse.csr_array((weights * tokens[rows], (rows, nodes)), shape=(len(placed), len(ids)))
    totals = {}
    for name, bins in fields.items():
        rows, values = single_values(placed[name])
        member = np.zeros((len(bins.labels) + 2, len(placed)), bool)
        member[bins.assign(values), rows] = True
        member[-1] = ~member.any(axis=0)
        member &= tokens > 0
        totals[name] = _Totals(member.sum(axis=1), (sparse.csr_array(member) @ node_tokens).toarray())
    return totals


def _add_totals(parts: list[dict[str, _Totals]]) -> dict[str, _Totals]:
    return {
        name: _Totals(
            np.sum([part[name].documents for part in parts], axis=0),
            np.sum([part[name].node_tokens for part in parts], axis=0),
        )
        for name in parts[0]
    }


def _chart(name: str, bins: Bins, totals: _Totals, tree: TopicTree) -> dict[str, Any]:
    branch_tokens = subtree_sums(tree.shape.parents, totals.node_tokens.T)
    shares = branch_tokens / np.maximum(branch_tokens[0], np.finfo(float).tiny)
    return {
        "name": name,
        "kind": bins.kind,
        "labels": [label if len(label) <= _LABEL_LENGTH else f"{label[:_LABEL_LENGTH]}…" for label in bins.labels],
        "documents": totals.documents.tolist(),
        "scale": SHARE_SCALE,
        "shares": np.rint(shares * SHARE_SCALE).astype(np.int64).tolist(),
    }
