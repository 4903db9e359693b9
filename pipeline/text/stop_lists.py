"""In a corpus of several languages, which stop words each text loses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_MIXED = 4
"""A text is in several languages if its own has at most this many stop words for each of the others'."""


@dataclass(frozen=True)
class StopLists:
    """A text's language is the first of those that list the most of its words. Homographs are no evidence."""

    count: int
    listers: dict[str, int]
    """For each word, a bit for every language that lists it."""
    homographs: frozenset[str]

    @classmethod
    def of(cls, lists: Sequence[Sequence[str]], homographs: Sequence[str]) -> Self:
        listers = dict[str, int]()
        for number, words in enumerate(lists):
            listers.update({word: listers.get(word, 0) | 1 << number for word in words})
        return cls(len(lists), listers, frozenset(homographs))

    def kept(self, words: list[str]) -> list[str]:
        """Of one text. This is the definition, with which `are_dropped` must agree."""
        evidence = {word: self.listers[word] for word in words if word in self.listers and word not in self.homographs}
        uses = [evidence[word] for word in words if word in evidence]
        hits = [sum(bits >> number & 1 for bits in uses) for number in range(self.count)]
        own, is_mixed = 1 << hits.index(max(hits)), _MIXED * (len(uses) - max(hits)) >= max(hits)
        return [word for word in words if not (self.listers.get(word, 0) & own or (is_mixed and word in evidence))]

    def are_dropped(self, words: list[str], starts: NDArray[np.int64], ids: NDArray[np.int32]) -> NDArray[np.bool_]:
        """For each token of many texts, given as in `Sequences`."""
        from topictree.pipeline.text.kernels import mark_stop_words

        listers = np.array([self.listers.get(word, 0) for word in words], np.int64)
        evidence = listers * np.array([word not in self.homographs for word in words], bool)
        return mark_stop_words(ids, starts, listers, evidence, self.count, _MIXED)
