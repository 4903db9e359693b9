"""Batches of Arrow's columns as records, for Parquet and for Arrow's own files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa

from topictree.errors import Broken, Damaged, InputError
from topictree.pipeline.sources.fields import find_field, no_text_field, point_out_labels, wanted_fields
from topictree.pipeline.sources.open_file import OpenFile, too_large
from topictree.pipeline.sources.records import Name, Records, WordCounts
from topictree.pipeline.sources.values import unboxed


@contextmanager
def noticing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        # Arrow reports damage as a bare OSError; one with a number or a subclass is the store's.
        if isinstance(error, MemoryError | OSError) and (type(error) is not OSError or error.errno):
            raise
        raise Damaged(f"is not a whole, valid {kind} file ({str(error).strip().rstrip('.')})") from error


class ArrowRows:
    def __init__(self, file: OpenFile, schema: pa.Schema) -> None:
        self._file, settings, names = file, file.settings, schema.names
        file.findings.other_fields = file.findings.other_fields or names[:100]
        point_out_labels([*names, *file.partition], file)

        def columns(fields: list[str]) -> list[str]:
            return list(dict.fromkeys(path[0] for field in fields if (path := find_field(field, names))))

        if not (texts := columns(settings.text_fields)):
            raise InputError(f"{file.shown} {no_text_field(settings, names)}.")
        self.wanted = columns(wanted_fields(settings))
        if repeated := [name for name in self.wanted if names.count(name) > 1]:
            raise InputError(f"{file.shown} has two columns named {repeated[0]!r}. Rename one.")
        self._typed = columns(list(settings.kept_columns.values()))
        self._typed += [field.name for field in schema if pa.types.is_timestamp(field.type)]
        self._classes = {name: own for name, own in _class_names(schema).items() if name in self.wanted}
        self._bags = [name for name in texts if _holds_counts(schema.field(name).type)]
        if self._bags and len(texts) > 1:
            raise InputError(f"{file.shown} has word counts in {self._bags[0]!r}. Make it the only corpus.text_field.")

    def records(self, batch: pa.RecordBatch) -> Records:
        file, limit = self._file, self._file.settings.max_characters
        is_large = batch.nbytes > limit
        for row in zip(*(self._values(name, batch[name]) for name in self.wanted), strict=True):
            file.line += 1
            fields = dict(zip(self.wanted, row, strict=True))
            if self._bags and fields[self._bags[0]] is None:
                yield file.line, Broken("has a word count that is not from 0 to 2 billion")
            elif is_large and sum(map(_size, row)) > limit:
                yield file.line, Broken(too_large(file.settings))
            else:
                yield file.line, fields

    def _values(self, name: str, column: pa.Array) -> list[Any]:
        if name in self._bags:
            return _bags(column)
        if name in self._classes:
            return [_named(value, self._classes[name]) for value in column.to_pylist()]
        return list(column if name in self._typed else column.to_pylist())


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face's datasets store a class as its number, and the names beside the schema."""
    found = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names"):
                found[name] = list(map(str, feature["names"]))
    return found


def _named(value: Any, names: list[str]) -> Any:
    """-1 is no class."""
    if isinstance(value, list):
        return [names[one] if one in range(len(names)) else one for one in value if one != -1]
    if not isinstance(value, int) or value >= len(names):
        return value
    return None if value < 0 else Name(names[value])


def _size(value: Any) -> int:
    value = unboxed(value)
    if isinstance(value, list | dict):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else 1


def _holds_counts(kind: pa.DataType) -> bool:
    is_text = pa.types.is_map(kind) and kind.key_type in (pa.string(), pa.large_string())
    return is_text and pa.types.is_integer(kind.item_type)


def _bags(column: pa.MapArray) -> list[WordCounts | None]:
    """None for a row whose counts cannot be."""
    starts = column.offsets.to_pylist()
    words, counts = (values[starts[0] : starts[-1]] for values in (column.keys, column.items.fill_null(0)))
    entries = zip(words.to_pylist(), counts.to_pylist(), strict=True)
    bags: list[WordCounts | None] = []
    for start, stop in pairwise(starts):
        bag = WordCounts()
        for word, count in islice(entries, stop - start):
            if count:
                bag[word] = bag.get(word, 0) + count
        bags.append(bag if not bag or 0 < min(bag.values()) <= max(bag.values()) < 2**31 else None)
    return bags
