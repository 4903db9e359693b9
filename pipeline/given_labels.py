"""The labels that a program passes beside its documents, in the forms that a file's label field can take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from topictree.errors import InputError
from topictree.pipeline.corpus.reading.records import Broken
from topictree.pipeline.corpus.reading.values import as_labels

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_ADVICE = "Pass a label, or a list of labels, for each document."


def label_lists(labels: Any, documents: int, delimiters: str) -> list[list[str]]:
    if getattr(labels, "ndim", 1) != 1 or isinstance(labels, str | Mapping):
        raise InputError(f"Labels cannot be a {type(labels).__name__} of this shape. {_ADVICE}")
    rows = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    if len(rows) != documents:
        raise InputError(f"There are {documents:,} documents but labels for {len(rows):,}.")
    rows = [list(map(_plain, own)) if isinstance(own, COLLECTIONS) else _plain(own) for own in rows]
    if rows and all(type(own) is list and 2 < len(own) == len(rows[0]) and set(own) <= {0, 1} for own in rows):
        raise InputError(f"The labels are rows of 0 and 1. {_ADVICE}")
    try:
        return [sorted(as_labels(own, "y", delimiters)) for own in rows]
    except Broken as problem:
        raise InputError(f"A document {problem}.") from None


def is_missing(value: Any) -> bool:
    import pandas as pd

    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def _plain(label: Any) -> Any:
    """One missing value turns pandas's integers into floats."""
    label = label.item() if isinstance(label, np.generic) else label
    return None if is_missing(label) else int(label) if isinstance(label, float) and label.is_integer() else label
