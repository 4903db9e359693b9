"""Which documents a person should look at: those whose labels seem wrong, and those most worth labelling."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

LEAST_SUSPICION = 0.75
"""That of a document whose given label is as likely as its best rival."""


def suspicion(weakest_given: Floats, best_other: Floats) -> Floats:
    """The chance that the one is wrong or the other is missing, from their probabilities."""
    return 1 - weakest_given * (1 - best_other)


def worth_labelling(best_labels: NDArray[np.integer], best: Floats, second: Floats) -> Floats:
    """From 0 to 1. The closest calls come first, but each best label in proportion to its documents.

    Close calls alone would crowd around a few labels, and skew the shares that guesses are held to.
    """
    order = np.lexsort((best - second, best_labels))
    _, starts, sizes = np.unique(best_labels[order], return_index=True, return_counts=True)
    worth = np.empty(len(order))
    worth[order] = 1 - (np.arange(len(order)) - starts.repeat(sizes) + 0.5) / sizes.repeat(sizes)
    return worth
