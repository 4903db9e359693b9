"""Document completion: infer a document's weights from half of its tokens, and score the other half."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from topictree.models.documents import Documents


def split_tokens(documents: Documents) -> tuple[Documents, Documents]:
    """The seen and the hidden tokens of each document, by a fair coin that falls the same way for the same block."""
    rng = np.random.default_rng(documents.positions[:1])
    seen = rng.binomial(documents.counts, 0.5).astype(np.int32)
    return _with_counts(documents, seen), _with_counts(documents, documents.counts - seen)


def _with_counts(documents: Documents, counts: NDArray[np.int32]) -> Documents:
    kept = counts > 0
    starts = np.r_[0, np.cumsum(kept)][documents.word_starts]
    return replace(documents, word_starts=starts, word_ids=documents.word_ids[kept], counts=counts[kept])
