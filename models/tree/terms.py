"""The words and phrases of a sample of documents, from which titles are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array


@dataclass(frozen=True, eq=False)
class Terms:
    spellings: list[str]
    """As people wrote them."""
    stems: list[str]
    """Of each one's words, with spaces between. Spellings with the same stems are forms of one term."""
    worth: NDArray[np.float32]
    """For each spelling, the share of its uses that could name a subject, as those in boilerplate cannot."""
    uses: csr_array
    """Documents × spellings: 1 where the document has it."""

    def joined(self, others: Sequence["Terms"]) -> "Terms":
        """With the documents of other samples. A spelling that several have counts as several forms of its term."""
        if not others:
            return self
        parts = [self, *others]
        return Terms(
            [spelling for part in parts for spelling in part.spellings],
            [stems for part in parts for stems in part.stems],
            np.concatenate([part.worth for part in parts]),
            csr_array(block_diag([part.uses for part in parts], "csr")),
        )

    @cached_property
    def term_of(self) -> NDArray[np.int64]:
        """Each spelling's term."""
        return np.array([self.numbers[stems] for stems in self.stems], np.int64)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each term's, by its stems."""
        return {stems: number for number, stems in enumerate(dict.fromkeys(self.stems))}

    @cached_property
    def forms(self) -> csr_array:
        """Terms × spellings."""
        cells = self.term_of, np.arange(len(self.stems))
        return csr_array((np.ones(len(self.stems), np.float32), cells), shape=(len(self.numbers), len(self.stems)))

    @cached_property
    def pooled(self) -> csr_array:
        """Documents × terms: 1 where the document has any form of it."""
        pooled = csr_array(self.uses @ self.forms.T)
        pooled.data[:] = 1
        return pooled
