"""The values that fields hold, as text, labels and plain Python."""

import ast
import json
import re
import unicodedata
from typing import Any

import pyarrow as pa

from topictree.errors import Broken
from topictree.pipeline.sources.records import Numeral

MAX_NESTING = 32
MAX_LABELS_PER_DOCUMENT = 1000
MAX_LABEL_LENGTH = 1000

_LIST_IN_TEXT = re.compile(r"""\[\s*(\]|['"\d].*\])""", re.DOTALL)
_NUMPY_ITEM = re.compile(r"""'[^']*'|"[^"]*"|\d+""")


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
        raise Broken(f"has nested values in {field!r}; name the part to use, as in {field}.name")
    return [as_text(inner) for inner in values if inner is not None and inner == inner]


def as_labels(value: Any, field: str, delimiters: str) -> list[str]:
    value = value if type(value) is list else unboxed(value)
    if type(value) is str:
        value = _cut_labels(value.strip(), delimiters)
    if type(value) is list and len(value) > MAX_LABELS_PER_DOCUMENT:
        raise Broken(f"has more than {MAX_LABELS_PER_DOCUMENT:,} labels; check corpus.label_field")
    try:
        labels = list(map(str.strip, value if type(value) is list else [value]))
    except TypeError:
        labels = list(map(str.strip, as_texts(value, field)))
    if labels and max(map(len, labels)) > MAX_LABEL_LENGTH:
        raise Broken(f"has a label of more than {MAX_LABEL_LENGTH:,} characters; check corpus.label_field")
    return [label if label.isascii() else composed(label) for label in labels if label]


def _cut_labels(text: str, delimiters: str) -> list[Any]:
    if len(text) < 100_000 and _LIST_IN_TEXT.fullmatch(text):  # as pandas writes a list into a table's cell
        if not _NUMPY_ITEM.sub("", text[1:-1]).strip():  # NumPy writes no commas, and Python would join the strings
            text = f"[{', '.join(_NUMPY_ITEM.findall(text))}]"
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(parse(text))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return re.split(f"[{re.escape(delimiters)}]", text, maxsplit=MAX_LABELS_PER_DOCUMENT) if delimiters else [text]
