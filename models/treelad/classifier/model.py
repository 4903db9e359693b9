"""The trained classifier, and the features that it reads."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from topictree.errors import InputError
from topictree.models.core.documents import Documents

FORMAT = 1
"""Stands for the features and the scores below, which stored coefficients rely on."""

_LEAST_NODE_WEIGHT = 0.002
_NODE_SCALE = 0.3
_CONSTANT = 0.5
_STEEPNESS = 3


def features(documents: Documents, node_weights: NDArray[np.float32], idf: NDArray[np.float32]) -> csr_array:
    """Documents × (words + nodes + 1): tf-idf of unit length, the roots of the node weights, and a constant."""
    rows = np.repeat(np.arange(len(documents)), np.diff(documents.word_starts))
    values = (1 + np.log(documents.counts)) * idf[documents.word_ids]
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    words = csr_array(
        (values.astype(np.float32), documents.word_ids, documents.word_starts), (len(documents), len(idf))
    )
    nodes = csr_array(node_weights * (node_weights > _LEAST_NODE_WEIGHT)).sqrt() * np.float32(_NODE_SCALE)
    return hstack([words, nodes, csr_array(np.full((len(documents), 1), _CONSTANT, np.float32))], format="csr")


@dataclass(frozen=True, eq=False)
class Classifier:
    idf: NDArray[np.float32]
    coefficients: NDArray[np.float32]
    """Features × labels."""
    threshold: float = 0.5

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self | None:
        if "classifier.format" not in arrays:
            return None
        if arrays["classifier.format"] > FORMAT:
            raise InputError("This TREE-LAD model's classifier was written by a later topictree. Upgrade to read it.")
        return cls(arrays["classifier.idf"], arrays["classifier.coefficients"], arrays["classifier.threshold"].item())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "classifier.format": np.array(FORMAT, np.int64),
            "classifier.idf": self.idf,
            "classifier.coefficients": self.coefficients,
            "classifier.threshold": np.array(self.threshold, np.float64),
        }

    def scores(self, documents: Documents, node_weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """Documents × labels, between 0 and 1. The boundary that was trained lies at a half."""
        margins = features(documents, node_weights, self.idf) @ self.coefficients
        return np.asarray(expit(_STEEPNESS * margins), np.float32)
