"""Many texts to word ids at once: a compiled loop cuts them into pieces, and the rules see each distinct piece once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topictree.pipeline.corpus.text import kernels
from topictree.pipeline.corpus.text.bags import Bags, starts_of
from topictree.pipeline.corpus.text.tokenizer import Tokenizer
from topictree.pipeline.corpus.text.words import MAX_LENGTH, MIN_LENGTH

_ASCII = [chr(code) for code in range(128)]
# Only ASCII is cut and lower-cased here, so no piece ends within a character or a word.
_FOLDED = {
    "words": np.array([ord(c.lower()) * c.isalnum() for c in _ASCII] + list(range(128, 256)), np.uint8),
    "whitespace": np.array([ord(c) * (not c.isspace()) for c in _ASCII] + list(range(128, 256)), np.uint8),
}
_PIECES_IN_PYTHON = 10_000


@dataclass(frozen=True)
class Sequences:
    """Document d is `words[i]` for each i in `ids[starts[d]:starts[d + 1]]`, in the order of the text."""

    words: pa.Array
    starts: NDArray[np.int64]
    ids: NDArray[np.int32]

    @classmethod
    def of(cls, texts: Sequence[str], tokenizer: Tokenizer) -> Self:
        """What `tokenizer.tokens` gives for each text. Memory is a few times the texts' size."""
        if tokenizer.name not in _FOLDED:
            lengths, words = _apply_rules(texts, tokenizer)
            numbered = words.dictionary_encode()
            return cls(numbered.dictionary, starts_of(lengths), numbered.indices.to_numpy().copy())
        distinct, starts, pieces = _cut(pa.array(texts, pa.large_string()), _FOLDED[tokenizer.name])
        lengths, words = _words_of_pieces(distinct, tokenizer)
        numbered = words.dictionary_encode()
        several = lengths > 1
        room = len(pieces) + (int(lengths[pieces[several[pieces]]].sum()) if lengths.max(initial=0) > 1 else 0)
        word_ids = np.append(numbered.indices.to_numpy(), np.int32(0))
        return cls(numbered.dictionary, *kernels.expand_pieces(pieces, starts, starts_of(lengths), word_ids, room))

    def bags(self) -> Bags:
        return Bags(self.words, *kernels.count_words(self.ids, self.starts, len(self.words)))


def _cut(texts: pa.Array, folded: NDArray[np.uint8]) -> tuple[pa.Array, NDArray[np.int64], NDArray[np.int32]]:
    text_starts = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    text = np.frombuffer(texts.buffers()[2], np.uint8)
    spellings = np.empty(len(text), np.uint8)
    pieces, starts = np.empty((len(text) + len(texts)) // 2 + 1, np.int32), np.zeros(len(texts) + 1, np.int64)
    capacity = 1 << max(len(text) // 128, 256).bit_length()
    while True:
        slots, keys = np.zeros(2 * capacity, np.int32), np.empty((capacity, 2), np.uint64)
        spelling_starts = np.zeros(capacity + 1, np.int64)
        count = kernels.number_pieces(
            text, text_starts, folded, slots, keys, spellings, spelling_starts, pieces, starts
        )
        if count >= 0:
            break
        capacity *= 4
    distinct = pa.LargeStringArray.from_buffers(count, pa.py_buffer(spelling_starts), pa.py_buffer(spellings))
    return distinct, starts, pieces[: starts[-1]]


def _words_of_pieces(pieces: pa.Array, tokenizer: Tokenizer) -> tuple[NDArray[np.int64], pa.Array]:
    """How many words each piece holds, and all of them in order. An ASCII piece is one word or none."""
    simple = pc.string_is_ascii(pieces).to_numpy(zero_copy_only=False) & (tokenizer.stemmer is None)
    dropped = pc.is_in(pieces, pa.array(tokenizer.stop_words, pa.large_string())).to_numpy(zero_copy_only=False)
    if tokenizer.name == "words":
        sizes = pc.binary_length(pieces).to_numpy()
        numbers = pc.ascii_is_decimal(pieces).to_numpy(zero_copy_only=False)
        dropped = dropped | numbers | (sizes < MIN_LENGTH) | (sizes > MAX_LENGTH)
    whole = simple & ~dropped
    other_lengths, other_words = _apply_rules(pieces.filter(~simple), tokenizer)
    lengths = whole.astype(np.int64)
    lengths[~simple] = other_lengths
    owners = np.concatenate([np.flatnonzero(whole), np.repeat(np.flatnonzero(~simple), other_lengths)])
    return lengths, pa.concat_arrays([pieces.filter(whole), other_words]).take(np.argsort(owners, kind="stable"))


def _apply_rules(texts: Sequence[str] | pa.Array, tokenizer: Tokenizer) -> tuple[NDArray[np.int64], pa.Array]:
    """A few at a time, since Python's strings take ten times the memory of Arrow's."""
    step = _PIECES_IN_PYTHON if isinstance(texts, pa.Array) else 100
    lengths, words = np.zeros(len(texts), np.int64), [pa.array([], pa.large_string())]
    for first in range(0, len(texts), step):
        some = texts[first : first + step]
        tokens = [tokenizer.tokens(text) for text in (some.to_pylist() if isinstance(some, pa.Array) else some)]
        lengths[first : first + step] = [len(own) for own in tokens]
        words.append(pa.array(list(chain.from_iterable(tokens)), pa.large_string()))
    return lengths, pa.concat_arrays(words)
