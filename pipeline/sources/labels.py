"""The labels that a field's value stands for."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from topictree.errors import Broken
from topictree.pipeline.sources.values import as_texts, composed, unboxed
from topictree.pipeline.text.lists import list_in

MAX_LABELS_PER_DOCUMENT = 1000
MAX_LABEL_LENGTH = 1000
PATH_JOINT = " > "
NULL_MARKS = {"\\N", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>", "#NA", "#N/A", "#N/A N/A"}
NULL_MARKS_IF_BARE = {"NA", "N/A", "n/a", "None"}
"""These may be names too, as North America's is."""

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0*")
"""One gap turns pandas's integers into floats."""
_SPACES = re.compile(r"(?<!\d)\s+|\s+(?!\d)")
_ARROW = re.compile(r"(?<![<>])[-=]?>(?![>=])|›|»|→")
_QUANTITY = re.compile(r"[$€£]?\d[\d.,]*\s?(\S{0,2}|years?|months?|weeks?|days?|hours?|min)")


def as_labels(value: Any, field: str, delimiters: str) -> list[str]:
    value = value if type(value) is list else unboxed(value)
    if type(value) is str:
        listed = list_in(value := value.strip())
        value = listed if isinstance(listed, list) else _cut_labels(value, delimiters)
    if type(value) is list and len(value) > MAX_LABELS_PER_DOCUMENT:
        raise Broken(f"has more than {MAX_LABELS_PER_DOCUMENT:,} labels; check corpus.label_field")
    try:
        labels = list(map(str.strip, value if type(value) is list else [value]))
    except TypeError:
        labels = list(map(str.strip, as_texts(value, field)))
    if labels and max(map(len, labels)) > MAX_LABEL_LENGTH:
        raise Broken(f"has a label of more than {MAX_LABEL_LENGTH:,} characters; check corpus.label_field")
    return [_plain(label) for label in labels if label]


def _plain(label: str) -> str:
    if label[-1] in "0." and (whole := _WHOLE_NUMBER.fullmatch(label)):
        return whole[1]
    return label if label.isascii() else composed(label)


def _cut_labels(text: str, delimiters: str) -> list[Any]:
    return re.split(f"[{re.escape(delimiters)}]", text, maxsplit=MAX_LABELS_PER_DOCUMENT) if delimiters else [text]


def label_key(label: str) -> str:
    """The same for spellings that differ only in case, spacing or width."""
    return _SPACES.sub("", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def steps_of(label: str, separator: str | None) -> list[str]:
    """From the top down, if it is a path. `age > 65` and `<b>` are none."""
    if separator is None:
        return [label]
    steps = [step.strip() for step in (_ARROW.split(label) if separator == ">" else label.split(separator))]
    is_comparison = separator == ">" and ("<" in label or (len(steps) == 2 and _is_quantity(steps[1])))
    return [label] if is_comparison or not all(steps) else steps


def _is_quantity(step: str) -> bool:
    return bool(_QUANTITY.fullmatch(step)) and not re.fullmatch(r"(19|20)\d\d|\dD", step)


def with_ancestors(labels: list[str], separator: str | None) -> list[str]:
    return list(dict.fromkeys(own for label in labels for own in _lineage(label, separator)))


@lru_cache(maxsize=4096)
def _lineage(label: str, separator: str | None) -> tuple[str, ...]:
    steps = steps_of(label, separator)
    return tuple(PATH_JOINT.join(steps[: depth + 1]) for depth in range(len(steps)))


def path_parents(labels: Sequence[str]) -> list[int]:
    """The number of the label whose path each one's continues, or -1."""
    numbers = {label_key(label): number for number, label in enumerate(labels)}
    return [numbers.get(label_key(label.rpartition(PATH_JOINT)[0]), -1) for label in labels]
