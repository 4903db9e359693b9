"""Spherical k-means, from a greedy k-means++ start (Arthur and Vassilvitskii, 2007)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topictree.models.core.compiling import compiled

_ROUNDS = 8
_STARTING_POINTS = 2000
_TRIES_FOR_A_CENTRE = 4
_TILE = 1024


def k_means(points: Tensor, count: int, seed: int) -> NDArray[np.int64]:
    """Each point's cluster. Those that end up empty get no number."""
    centres, rows = _first_centres(points, count, seed), points.contiguous().numpy()
    nearest = np.empty(len(rows), np.int64)
    for _ in range(_ROUNDS):
        sums = 1e-6 * centres
        for first in range(0, len(rows), _TILE):
            tile = rows[first : first + _TILE]
            _assign(tile, centres @ tile.T, nearest[first : first + _TILE], sums)
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    return np.unique(nearest, return_inverse=True)[1]


def _first_centres(points: Tensor, count: int, seed: int) -> NDArray[np.float32]:
    generator = torch.Generator().manual_seed(seed)
    some = points[torch.randperm(len(points), generator=generator)[: max(_STARTING_POINTS, 5 * count)]]
    distances, chosen, columns = torch.ones(len(some)), [], some.T.contiguous()
    for _ in range(count):
        tried = some[torch.multinomial(distances.clamp(min=1e-12), _TRIES_FOR_A_CENTRE, True, generator=generator)]
        options = torch.minimum(distances, 1 - tried @ columns)
        best = options.sum(1).argmin()
        distances = options[best]
        chosen.append(tried[best])
    return torch.stack(chosen).numpy()


@compiled()
def _assign(
    points: NDArray[np.float32], products: NDArray[np.float32], nearest: NDArray[np.int64], sums: NDArray[np.float32]
) -> None:
    """`products` is centres × points, so that many points are compared at once."""
    best, found = products[0].copy(), np.zeros(len(points), np.int32)
    for centre in range(1, len(products)):
        row = products[centre]
        for point in range(len(row)):
            found[point] = np.int32(centre) if row[point] > best[point] else found[point]
            best[point] = row[point] if row[point] > best[point] else best[point]
    for point in range(len(points)):
        nearest[point], own, total = found[point], points[point], sums[found[point]]
        for axis in range(len(own)):
            total[axis] += own[axis]
