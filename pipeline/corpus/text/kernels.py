"""The compiled loops over bytes and word ids. Their callers size every array, as numba checks no bounds."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ids = NDArray[np.int32]
Starts = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

_PACKED_BYTES = 16


def _compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # no folder for the cache is writable
        return cast(Function, numba.njit(nogil=True)(function))


@_compiled
def number_pieces(
    text: Bytes,
    text_starts: Starts,
    folded: Bytes,
    slots: Ids,
    keys: NDArray[np.uint64],
    spellings: Bytes,
    spelling_starts: Starts,
    pieces: Ids,
    piece_starts: Starts,
) -> int:
    """Cut each document at the bytes that `folded` maps to 0, and number the distinct pieces from 0.

    `slots` is an empty hash table whose size is a power of two. Returns how many pieces are distinct, or -1 if `keys`
    has too few rows. A piece's key is its bytes, or a hash of them when it is too long to pack.
    """
    one, byte_bits = np.uint64(1), np.uint64(8)
    mask = np.uint64(len(slots) - 1)
    distinct, written = 0, np.uint64(0)
    for document in range(len(text_starts) - 1):
        at, end = np.uint64(text_starts[document]), np.uint64(text_starts[document + 1])
        while at < end:
            begin, high, low = at, np.uint64(0), np.uint64(0)
            while at < end and folded[text[at]]:
                high = (high << byte_bits) | (low >> np.uint64(56))
                low = (low << byte_bits) | np.uint64(folded[text[at]])
                at += one
            length = int(np.int64(at - begin))
            at += one
            if length == 0:
                continue
            first = int(np.int64(begin))
            if length > _PACKED_BYTES:
                low = np.uint64(0)  # no packed key ends in a zero byte
                for i in range(first, first + length):
                    high = (high ^ np.uint64(folded[text[i]])) * np.uint64(0x100000001B3)

            mixed = (low ^ (high * np.uint64(0xC2B2AE3D27D4EB4F))) * np.uint64(0x9E3779B97F4A7C15)
            slot = ((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
            while slots[slot]:
                piece = np.uint64(slots[slot]) - one
                if keys[piece, 0] == low and keys[piece, 1] == high:
                    if length <= _PACKED_BYTES:
                        break
                    stored = spelling_starts[piece]
                    same = spelling_starts[piece + one] - stored == length
                    for i in range(length):
                        same = same and spellings[stored + i] == folded[text[first + i]]
                    if same:
                        break
                slot = (slot + one) & mask

            if not slots[slot]:
                if distinct == len(keys):
                    return -1
                stored = spelling_starts[distinct]
                for i in range(length):
                    spellings[stored + i] = folded[text[first + i]]
                keys[distinct, 0], keys[distinct, 1] = low, high
                distinct += 1
                spelling_starts[distinct] = stored + length
                slots[slot] = distinct
            pieces[written] = slots[slot] - 1
            written += one
        piece_starts[document + 1] = written
    return distinct


@_compiled
def expand_pieces(pieces: Ids, starts: Starts, word_starts: Starts, words: Ids, room: int) -> tuple[Starts, Ids]:
    """Replace each piece with its words, `words[word_starts[piece]:word_starts[piece + 1]]`. `words` has one spare."""
    expanded = np.empty(room + 1, np.int32)
    new_starts = np.zeros(len(starts), np.int64)
    written = 0
    for document in range(len(starts) - 1):
        for piece in pieces[starts[document] : starts[document + 1]]:
            first = word_starts[np.uint32(piece)]
            count = word_starts[np.uint32(piece + 1)] - first
            # Writing the first word whether there is one or not saves a branch that stop words make unpredictable.
            expanded[np.uint64(written)] = words[np.uint64(first)]
            if count > 1:
                for i in range(1, count):
                    expanded[written + i] = words[first + i]
            written += count
        new_starts[document + 1] = written
    return new_starts, expanded[:written]


@_compiled
def count_words(ids: Ids, starts: Starts, word_count: int) -> tuple[Starts, Ids, Ids]:
    """Each document's distinct words, in order of appearance, and how often each occurs."""
    seen = np.zeros(word_count, np.int32)
    distinct, counts = np.empty(len(ids) + 1, np.int32), np.empty(len(ids), np.int32)
    new_starts = np.zeros(len(starts), np.int64)
    written = 0
    for document in range(len(starts) - 1):
        for word in ids[starts[document] : starts[document + 1]]:
            distinct[np.uint64(written)] = word
            written += seen[np.uint32(word)] == 0
            seen[np.uint32(word)] += 1
        for i in range(new_starts[document], written):
            counts[i] = seen[distinct[i]]
            seen[distinct[i]] = 0
        new_starts[document + 1] = written
    return new_starts, distinct[:written], counts[:written]


@_compiled
def total_words(ids: Ids, counts: Ids, starts: Starts, chosen: Starts, word_count: int) -> tuple[Starts, Starts]:
    """In how many of the chosen documents each word occurs, and how often."""
    documents, tokens = np.zeros(word_count, np.int64), np.zeros(word_count, np.int64)
    for document in chosen:
        for i in range(starts[document], starts[document + 1]):
            documents[ids[i]] += 1
            tokens[ids[i]] += counts[i]
    return documents, tokens


@_compiled
def renumber_words(
    ids: Ids, counts: Ids, starts: Starts, new_ids: Ids, word_count: int
) -> tuple[Starts, Ids, Ids, Starts]:
    """Bags under `new_ids`, ascending within each document, and how many of each one's tokens have the new id -1.

    Going by word and then back by document sorts in linear time.
    """
    document_count = len(starts) - 1
    word_ends = np.zeros(word_count + 2, np.int64)  # unknown words take place 0
    for word in ids:
        word_ends[new_ids[word] + 2] += 1
    for word in range(word_count + 1):
        word_ends[word + 1] += word_ends[word]

    by_word = np.empty((len(ids), 2), np.int32)
    new_starts, unknown = np.zeros(document_count + 1, np.int64), np.zeros(document_count, np.int64)
    for document in range(document_count):
        known = 0
        for i in range(starts[document], starts[document + 1]):
            place = new_ids[ids[i]] + 1
            by_word[word_ends[place], 0], by_word[word_ends[place], 1] = document, counts[i]
            word_ends[place] += 1
            known += place > 0
            unknown[document] += counts[i] * (place == 0)
        new_starts[document + 1] = new_starts[document] + known

    sorted_ids, sorted_counts = np.empty(new_starts[-1], np.int32), np.empty(new_starts[-1], np.int32)
    ends = new_starts.copy()
    for word in range(word_count):
        for i in range(word_ends[word], word_ends[word + 1]):
            document = by_word[i, 0]
            sorted_ids[ends[document]], sorted_counts[ends[document]] = word, by_word[i, 1]
            ends[document] += 1
    return new_starts, sorted_ids, sorted_counts, unknown
