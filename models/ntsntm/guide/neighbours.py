"""Each point's nearest others, found exactly, in tiles that stay in the processor's cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.compiling import compiled

Mapper = Callable[..., Any]
"""Like `map`, perhaps on several threads."""

_TILE = 1024
_RUN = 32


def nearest(points: NDArray[np.float32], count: int, mapper: Mapper) -> NDArray[np.int64]:
    """For each point, the `count` with the largest inner products, the largest first."""
    tiles = range(0, len(points), _TILE)

    def search(rows: int) -> NDArray[np.int64]:
        own = points[rows : rows + _TILE]
        best, found = np.full((len(own), count), -np.inf, np.float32), np.zeros((len(own), count), np.int64)
        for columns in tiles:
            _keep_largest(own @ points[columns : columns + _TILE].T, columns, best, found)
        return found

    return np.vstack(list(mapper(search, tiles)))


@compiled()
def _keep_largest(
    products: NDArray[np.float32], first_column: int, best: NDArray[np.float32], found: NDArray[np.int64]
) -> None:
    for row in range(len(products)):
        for start in range(0, products.shape[1], _RUN):
            run, least, larger = products[row, start : start + _RUN], best[row, -1], np.int32(0)
            for at in range(len(run)):  # most runs have none, which vector instructions see at once
                larger |= np.int32(run[at] > least)
            for at in range(len(run) if larger else 0):
                place = best.shape[1] - 1
                if run[at] > best[row, place]:
                    while place and run[at] > best[row, place - 1]:
                        best[row, place], found[row, place] = best[row, place - 1], found[row, place - 1]
                        place -= 1
                    best[row, place], found[row, place] = run[at], first_column + start + at
