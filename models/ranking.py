"""The largest entries of each row of a matrix, in order."""

import numpy as np
from numpy.typing import NDArray


def best_first(values: NDArray[np.float32], count: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The columns and values of each row's `count` largest entries. Of equal ones, the lower column comes first."""
    values = np.asarray(values, np.float32)
    # Integers that sort as (-value, column) do, which numpy sorts many times faster than it finds a stable order.
    bits = (-values + np.float32(0)).view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(values.shape[1])
    if 0 < 2 * count < values.shape[1]:
        keys.partition(count, axis=1)
        keys = keys[:, :count]
    columns = np.sort(keys, axis=1)[:, :count].astype(np.int32)
    return columns, np.take_along_axis(values, columns, axis=1)
