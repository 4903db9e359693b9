"""What readers yield, and what becomes of it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from topictree.errors import Broken

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?)?")


class Numeral(str):
    """A number as it was typed, so that the id 1.10 does not become 1.1."""

    __slots__ = ()


class Name(str):
    """One label, whatever delimiters it holds."""

    __slots__ = ()


class Bare(str):
    """A table's cell without quotes, which may stand for a missing value."""

    __slots__ = ()


class WordCounts(dict[str, int]):
    """A bag of words in place of a text."""


Records = Iterator[tuple[int, dict[str, Any] | Broken]]
"""Each record's first line, and its fields."""


class Document(msgspec.Struct, gc=False):
    id: str
    text: str
    counts: dict[str, int] | None
    """In place of the text, where the file holds counts."""
    labels: list[str]
    """Other documents may share this list."""
    split: str | None
    """As the record gives it."""
    named_split: str | None
    """As the name of its file or folder suggests."""
    kept: dict[str, Any] | None
    source: str
    record: int
    line: int
    vector: NDArray[np.float32] | None = None


class Rejection(msgspec.Struct):
    source: str
    record: int
    line: int
    reason: str

    def first_of(self, count: int, listing: str) -> str:
        """A note on all the rejections."""
        skipped = f"Skipped {count:,} broken record{'' if count == 1 else 's'}; see {listing}."
        return f"{skipped} The first: {self}."

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}, {self.reason}" if self.line else f"{self.source} {self.reason}"


EMPTY = "is empty."
NO_LABELS = "no field is named 'labels'."
"""The start of a remark that holds only if no other record has them either."""


class Findings(msgspec.Struct):
    """What reading has met, beyond the documents."""

    formats: dict[str, int] = {}
    """Files of each format."""
    fields: set[str] = set()
    """The configured fields that some record has."""
    patterns: set[str] = set()
    """The patterns of `corpus.per_source` that some file matches."""
    other_fields: list[str] = []
    """The fields of the first record."""
    with_flags: set[str] = set()
    with_names: set[str] = set()
    """The label fields in which a value was taken for flags, and those in which one was not."""
    filtered: int = 0
    remarks: dict[str, tuple[int, str]] = {}
    """For each message, how many files it applies to, and the first of them."""

    def remark(self, message: str, file: str, count: int = 1) -> None:
        earlier, first = self.remarks.get(message, (0, file))
        if not earlier or first != file:
            self.remarks[message] = (earlier + count, first)

    def add(self, other: "Findings") -> None:
        for name, count in other.formats.items():
            self.formats[name] = self.formats.get(name, 0) + count
        self.fields |= other.fields
        self.with_flags |= other.with_flags
        self.with_names |= other.with_names
        self.patterns |= other.patterns
        self.other_fields = self.other_fields or other.other_fields
        self.filtered += other.filtered
        for message, (count, file) in other.remarks.items():
            self.remark(message, file, count)

    @property
    def mistaken_for_flags(self) -> frozenset[str]:
        return frozenset(self.with_flags & self.with_names)

    def notes(self) -> list[str]:
        return [
            f"{file}{f' and {count - 1:,} more' if count > 1 else ''}: {message}"
            for message, (count, file) in self.remarks.items()
            if not (message.startswith(NO_LABELS) and "labels" in self.fields)
        ]
