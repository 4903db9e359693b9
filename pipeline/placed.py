"""A model's stored documents, read a file at a time on workers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topictree.errors import Cure, InputError
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.progress import Progress
from topictree.pipeline.storage import Location
from topictree.pipeline.training.stored import StoredModel

Item = TypeVar("Item")
Part = TypeVar("Part")

_FOLDER = "documents/"


def placed_files(model: StoredModel) -> list[Location]:
    """Each has the name, and the rows, of one of the corpus's shards."""
    files = [model.folder / file for file in model.manifest.files if file.startswith(_FOLDER)]
    if not files or any(file.startswith(_FOLDER) for file in model.missing_files()):
        raise InputError(
            f"{model.folder} lacks its documents.", Cure("Copy them too, or run {} again.", model.training)
        )
    return files


def reduce_placed(
    task: Callable[[Item], Part],
    combine: Callable[[list[Part]], Part],
    files: Sequence[Item],
    cluster: Cluster,
    progress: Progress,
    title: str,
) -> Part:
    with progress.step(title, "shards", len(files)) as step:
        return cluster.reduce(task, files, combine, lambda _: step.advance(1))


def known_tokens(rows: pa.Table) -> NDArray[np.int64]:
    return np.asarray(pc.subtract(rows["token_count"], rows["unknown_token_count"]), np.int64)


def node_weights(
    rows: pa.Table, ids: Sequence[int] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The row, node and weight of each entry. A node is given by its id, or by its place among `ids`."""
    nodes, weights = rows["node_ids"].combine_chunks(), rows["weights"].combine_chunks()
    found = nodes.flatten() if ids is None else pc.index_in(nodes.flatten(), pa.array(ids, pa.int32()))
    return nodes.value_parent_indices().to_numpy(), found.to_numpy(), weights.flatten().to_numpy()
