"""Bounded data brought together from all ranks, or handed to all, with nothing but sums."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from topictree.models.core.documents import Documents, starts_of
from topictree.models.core.rank import Arrays, Group, from_first_rank


def gathered(own: NDArray[Any], group: Group) -> NDArray[Any]:
    """Every rank's rows, in the order of the ranks. Their items must have four or eight bytes."""
    if group.size == 1:
        return own
    sizes = np.zeros(group.size, np.int64)
    sizes[group.rank] = len(own)
    group.sum_in_place(sizes)
    whole, first = np.zeros((sizes.sum(), *own.shape[1:]), own.dtype), sizes[: group.rank].sum()
    whole[first : first + len(own)] = own
    if whole.size:
        group.sum_in_place(whole.view(np.int32))  # one rank fills each place, so the sum copies the bits
    return whole


def gathered_documents(own: Documents, group: Group, vector_size: int = 0) -> Documents:
    """Every rank's, in the corpus's order, and without their ids."""
    return Documents(
        starts_of(gathered(np.diff(own.word_starts), group)),
        gathered(own.word_ids, group),
        gathered(own.counts, group),
        starts_of(gathered(np.diff(own.label_starts), group)),
        gathered(own.label_ids, group),
        gathered(own.positions, group),
        vectors=gathered(own.vectors_of(vector_size), group) if vector_size else None,
    )


def broadcast(arrays: Arrays, group: Group) -> Arrays:
    """The first rank's. The others do not know their shapes."""
    content = np.frombuffer(safetensors.numpy.save(arrays), np.uint8).copy()
    size = np.array([len(content)])
    from_first_rank(group, size)
    content.resize(size[0], refcheck=False)
    from_first_rank(group, content)
    return safetensors.numpy.load(content.tobytes())
