"""Arithmetic on a tree that is given as the row of each node's parent, with -1 for a root."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Number = TypeVar("Number", bound=np.number)


def subtree_sums(parents: NDArray[np.int64], values: NDArray[Number]) -> NDArray[Number]:
    """Each node's value with its descendants', along the first axis. Parents must come before their children."""
    sums = values.copy()
    for node in range(len(parents) - 1, 0, -1):
        sums[parents[node]] += sums[node]
    return sums


def levels_of(parents: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many ancestors each node has. Parents may come after their children; a cycle raises ValueError."""
    levels, above = (parents >= 0).astype(np.int64), parents.copy()
    for _ in range(len(parents).bit_length()):  # each round doubles the distance that `above` spans
        rising = np.flatnonzero(above >= 0)
        levels[rising] += levels[above[rising]]
        above[rising] = above[above[rising]]
    if (above >= 0).any():
        raise ValueError("makes a node its own ancestor")
    return levels
