"""Count given pairs of words in documents or windows. Memory follows the pairs, never the vocabulary squared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.tree.word_lists import WordLists

Counts = NDArray[np.int64]
"""For each pair, how many documents or windows hold both words; then how many there are in all. Parts add up."""


@dataclass(frozen=True)
class WordPairs:
    """Each word paired with itself, with the rest of its topic, and with the words of the topic's parent."""

    words: list[str]
    """Sorted. A word's number is its index here, and `len(words)` stands for any other word."""
    keys: NDArray[np.int64]
    """Ascending: `smaller number × len(words) + larger number`."""

    @classmethod
    def needed_by(cls, all_lists: Sequence[WordLists], top: int) -> Self:
        words = sorted({word for lists in all_lists for topic in lists.words for word in topic[:top]})
        numbering, keys = cls(words, np.zeros(0, np.int64)), []
        for lists in all_lists:
            numbers, children = numbering.top_numbers(lists, top), lists.parents >= 0
            for first, second in ((numbers, numbers), (numbers[lists.parents[children]], numbers[children])):
                keys.append(numbering._keys(first[:, :, None], second[:, None, :]).ravel())
        ordered = np.sort(np.concatenate(keys))
        return cls(words, ordered[np.diff(ordered, prepend=-1) > 0])

    def numbers(self, words: Iterable[str]) -> NDArray[np.int32]:
        """Matched by spelling."""
        number_of = {word: number for number, word in enumerate(self.words)}
        return np.array([number_of.get(word, len(self.words)) for word in words], np.int32)

    def top_numbers(self, lists: WordLists, top: int) -> NDArray[np.int64]:
        """Topics × `top`, with -1 where a topic has fewer words."""
        numbers = np.full((len(lists.words), top), -1)
        filled = np.arange(top) < np.array([len(topic) for topic in lists.words])[:, None]
        numbers[filled] = self.numbers(word for topic in lists.words for word in topic[:top])
        return numbers

    def find(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.intp]:
        """Where each pair of numbers is in `keys`; 0 if either is -1."""
        return np.searchsorted(self.keys, self._keys(first, second))

    def members(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The smaller and the larger number of each pair."""
        return np.divmod(self.keys, len(self.words))

    def count_in_documents(
        self, starts: NDArray[np.int64], word_ids: NDArray[np.int32], numbers: NDArray[np.int32], rows: NDArray[np.intp]
    ) -> Counts:
        """Over the non-empty documents among `rows` of a ragged array. `numbers` has an entry for each word id."""
        from topictree.models.metrics.cooccurrence_kernels import count_in_documents  # spares the client numba

        rows = rows[np.diff(starts)[rows] > 0]
        counts = count_in_documents(starts, word_ids, numbers, rows, *self.members(), len(self.words))
        return np.append(counts, len(rows))

    def count_in_windows(
        self, starts: NDArray[np.int64], tokens: NDArray[np.int32], size: int, like_gensim: bool
    ) -> Counts:
        """Over every run of `size` tokens, given as numbers. A shorter text, even an empty one, is one window.

        gensim forgets a word when one of its tokens leaves the window, although another may still be inside.
        """
        from topictree.models.metrics.cooccurrence_kernels import count_in_windows

        counts = count_in_windows(starts, tokens, size, like_gensim, *self.members(), len(self.words))
        return np.append(counts, np.maximum(np.diff(starts) - size + 1, 1).sum())

    def _keys(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        """Negative if either number is."""
        return np.asarray(np.minimum(first, second) * len(self.words) + np.maximum(first, second))
