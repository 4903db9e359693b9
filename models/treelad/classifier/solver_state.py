"""The solver between two passes, by label, so that any number of ranks can take it up."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from topictree.models.checkpoints import Part, Resumed
from topictree.models.rank import Rank


def duals_key(window: int) -> str:
    """In `rank.state`: the cells, of examples × this rank's labels, that are not zero, and their values' bits."""
    return f"duals-{window}"


def as_parts(rank: Rank, coefficients: NDArray[np.float32], windows: int) -> Iterator[Part]:
    own, width = range(rank.group.rank, rank.group.rank + 1), coefficients.shape[1]
    labels = (rank.group.rank + rank.group.size * np.arange(width)).astype(np.uint32)
    yield Part("coefficients", own, {"labels": labels, "values": coefficients})
    for window in range(windows):
        cells, bits = rank.state[duals_key(window)]
        examples, columns = np.divmod(cells, np.uint32(max(width, 1)))
        yield Part("duals", own, {"window": np.array(window), "duals": np.stack([examples, labels[columns], bits])})


def restore(saved: Resumed, rank: Rank, coefficients: NDArray[np.float32]) -> None:
    own, size, width = rank.group.rank, rank.group.size, coefficients.shape[1]
    savers = range(own, own + 1) if saved.ranks == size else range(saved.ranks)
    for part in saved.parts("coefficients", savers):
        is_own = part["labels"] % size == own
        coefficients[:, part["labels"][is_own] // size] = part["values"][:, is_own]
    for part in saved.parts("duals", savers):
        examples, labels, bits = part["duals"][:, part["duals"][1] % size == own]
        key, duals = duals_key(int(part["window"])), np.stack([examples * width + labels // size, bits])
        rank.state[key] = np.hstack([rank.state[key], duals]) if key in rank.state else duals
