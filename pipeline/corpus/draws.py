"""Each id's stable random numbers. Changing them would move users' documents between splits."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

DRAWS = np.dtype([("order", "<u8"), ("split", "<u8")])


def draw(ids: Iterable[str]) -> NDArray[np.void]:
    """Two independent 64-bit numbers for each id."""
    digests = [blake2b(name.encode(), digest_size=DRAWS.itemsize).digest() for name in ids]
    return np.frombuffer(b"".join(digests), DRAWS)


def bucket(draws: NDArray[np.uint64], count: int) -> NDArray[np.int64]:
    """Which of `count` equal ranges each falls in."""
    return (((draws >> 32) * np.uint64(count)) >> 32).astype(np.int64)


def sample_draw(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8, person=b"sample").digest(), "little")
