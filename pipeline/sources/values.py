"""The values that fields hold, as text, vectors and plain Python."""

import json
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.errors import Broken
from topictree.pipeline.sources.records import Numeral

MAX_NESTING = 32
_MOST_DIMENSIONS = 8192


def plain(value: Any, depth: int = 0) -> Any:
    """With Python's own numbers in place of numerals."""
    if depth > MAX_NESTING:
        raise Broken(f"has a field that is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, Numeral):
        return float(value)
    if isinstance(value, list | tuple):
        return [plain(inner, depth + 1) for inner in value]
    if isinstance(value, dict):
        return {key: plain(inner, depth + 1) for key, inner in value.items()}
    return value


def unboxed(value: Any) -> Any:
    # Python's own times have no nanoseconds, so only a time that needs them is left to pandas.
    if isinstance(value, pa.TimestampScalar) and not (value.type.unit == "ns" and (value.value or 0) % 1000):
        value = value.cast(pa.timestamp("us", value.type.tz), safe=False)
    return value.as_py() if isinstance(value, pa.Scalar) else value


def composed(text: str) -> str:
    """macOS, for one, stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def as_text(value: Any) -> str:
    value = unboxed(value)
    if value is None:
        return ""
    if isinstance(value, bytes):
        return _spelt_out(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(plain(value), ensure_ascii=False, default=str)
    return str(value)


def _spelt_out(value: bytes) -> str:
    """Plain text as it is, and other bytes as PostgreSQL shows them, so that no two values become the same."""
    text = value.decode(errors="surrogateescape")
    is_plain = text.isprintable() and text == composed(text.strip()) and not text.startswith("\\x")
    return text if is_plain else f"\\x{value.hex()}"


def as_texts(value: Any, field: str) -> list[str]:
    """A single value, or those of a flat list. Nulls and NaN, which pandas writes for them, are left out."""
    value = unboxed(value)
    values = value if isinstance(value, list) else [value]
    if any(isinstance(inner, list | dict | tuple) for inner in values):
        parts = dict.fromkeys(f"{field}.{key}" for inner in values if isinstance(inner, dict) for key in inner)
        advice = f"name the part to use, one of {', '.join(list(parts)[:10])}" if parts else "make it one flat list"
        raise Broken(f"has nested values in {field!r}; {advice}")
    return [as_text(inner) for inner in values if inner is not None and inner == inner]


def as_vector(value: Any, field: str) -> NDArray[np.float32] | None:
    """From a list, or from one as JSON, NumPy or PostgreSQL write it in text."""
    if isinstance(value, pa.ListScalar) and value.is_valid and pa.types.is_floating(value.type.value_type):
        value = value.values.to_numpy(zero_copy_only=False)
    if isinstance(value := unboxed(value), str):
        if "..." in value:
            raise Broken(f"has a vector in {field!r} that was shortened with '...' when it was written")
        value = value.strip().strip("[]{}()").replace(",", " ").split()
    vector = None
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        vector = np.array([] if value is None else value, np.float32)
    if vector is None or vector.ndim != 1 or len(vector) == 1:
        raise Broken(f"has something other than a list of numbers in {field!r}; check corpus.embedding_field")
    if len(vector) > _MOST_DIMENSIONS:
        raise Broken(f"has a vector of more than {_MOST_DIMENSIONS:,} numbers in {field!r}")
    if not np.isfinite(vector).all():
        raise Broken(f"has a vector with NaN, a null or an infinity in {field!r}")
    return vector if len(vector) else None
