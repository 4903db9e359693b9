"""Compiled loops that give equal sequences of words equal numbers."""

import numpy as np
from numpy.typing import NDArray

from topictree.models.core.compiling import compiled, frozen

_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


def hashes_at(values: NDArray[np.int32], starts: NDArray[np.int64], length: int) -> NDArray[np.uint64]:
    """Of the sequence of that length at each start. All must lie within `values`."""
    return _hashes_at(frozen(values, np.int32), frozen(starts, np.int64), length)


def numbered(keys: NDArray[np.integer]) -> NDArray[np.int64]:
    """Equal keys get equal numbers, in the order in which they are first met."""
    return _numbered(frozen(keys, np.uint64), len(keys).bit_length() + 1)


def is_first_in_group(numbers: NDArray[np.int64], groups: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Whether no earlier item of the same group has its number. `groups` is ascending."""
    return _is_first(frozen(numbers, np.int64), frozen(groups, np.int32), np.full(numbers.max(initial=0) + 1, -1))


@compiled()
def _hashes_at(values: NDArray[np.int32], starts: NDArray[np.int64], length: int) -> NDArray[np.uint64]:
    hashes = np.empty(len(starts), np.uint64)
    for number, start in enumerate(starts):
        total = np.uint64(0)
        for at in range(np.uint64(start), np.uint64(start + length)):
            total = total * _SCRAMBLER + np.uint64(values[at])
        hashes[number] = total
    return hashes


@compiled()
def _numbered(keys: NDArray[np.uint64], bits: int) -> NDArray[np.int64]:
    """A slot of the hash table has one more than the place of a key's first use."""
    slots, numbers, count = np.zeros(1 << bits, np.uint32), np.empty(len(keys), np.int64), 0
    mask, unused_bits = np.uint64(len(slots) - 1), np.uint64(64 - bits)
    for at, key in enumerate(keys):
        slot = (key * _SCRAMBLER) >> unused_bits
        while slots[slot] and keys[slots[slot] - 1] != key:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot]:
            numbers[at] = numbers[slots[slot] - 1]
        else:
            slots[slot], numbers[at], count = at + 1, count, count + 1
    return numbers


@compiled()
def _is_first(
    numbers: NDArray[np.int64], groups: NDArray[np.int32], last_groups: NDArray[np.int64]
) -> NDArray[np.bool_]:
    is_first = np.empty(len(numbers), np.bool_)
    for at, number in enumerate(numbers):
        is_first[at], last_groups[number] = last_groups[number] != groups[at], groups[at]
    return is_first
