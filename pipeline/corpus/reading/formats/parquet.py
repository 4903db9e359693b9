"""Parquet, a few rows and only the wanted columns at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from topictree.errors import InputError
from topictree.pipeline.corpus.reading.containers import seekable_copy
from topictree.pipeline.corpus.reading.fields import find_field, no_text_field, wanted_fields
from topictree.pipeline.corpus.reading.open_file import OpenFile, too_large
from topictree.pipeline.corpus.reading.records import Broken, Damaged, Records, WordCounts

_BATCH_BYTES = 4 << 20
_MAX_BATCH_ROWS = 1024


@contextmanager
def open_parquet(content: IO[bytes]) -> Iterator[pq.ParquetFile]:
    try:
        yield pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        # Arrow reports damage as a bare OSError; one with a number or a subclass is the store's.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise Damaged(f"is not a whole, valid Parquet file ({str(error).strip().rstrip('.')})") from error


def read_parquet(file: OpenFile) -> Records:
    settings = file.settings
    with ExitStack() as opened:
        content = file.random_access or opened.enter_context(seekable_copy(file.stream))
        parquet = opened.enter_context(open_parquet(content))
        names = parquet.schema_arrow.names
        file.findings.other_fields = file.findings.other_fields or names[:100]

        def columns(fields: list[str]) -> list[str]:
            return list(dict.fromkeys(path[0] for field in fields if (path := find_field(field, names))))

        if not (texts := columns(settings.text_fields)):
            raise InputError(f"{file.shown} {no_text_field(settings, names)}.")
        typed, wanted = columns(list(settings.kept_columns.values())), columns(wanted_fields(settings))
        typed += [field.name for field in parquet.schema_arrow if pa.types.is_timestamp(field.type)]
        bags = [name for name in texts if _holds_counts(parquet.schema_arrow.field(name).type)]
        if bags and len(texts) > 1:
            raise InputError(f"{file.shown} has word counts in {bags[0]!r}. Make it the only corpus.text_field.")
        rows = range(parquet.metadata.num_rows) if file.rows is None else file.rows
        for batch in _batches(parquet, wanted, rows):
            values = [list(batch[name]) if name in typed else batch[name].to_pylist() for name in wanted]
            for name in bags:
                values[wanted.index(name)] = _bags(batch[name])
            for row in zip(*values, strict=True):
                file.line += 1
                fields = dict(zip(wanted, row, strict=True))
                size = sum(len(fields[name]) for name in texts if isinstance(fields[name], str | bytes))
                if bags and fields[bags[0]] is None:
                    yield file.line, Broken("has a word count that is not from 0 to 2 billion")
                else:
                    yield file.line, fields if size <= settings.max_characters else Broken(too_large(settings))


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


def _batches(parquet: pq.ParquetFile, columns: list[str], rows: range) -> Iterator[pa.RecordBatch]:
    end = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        at, end = end, end + group.num_rows
        if end <= rows.start or at >= rows.stop or not group.num_rows:
            continue
        size = min(max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), _MAX_BATCH_ROWS)
        for batch in parquet.iter_batches(size, [index], columns, use_threads=False):
            first, last = max(rows.start - at, 0), min(rows.stop - at, len(batch))
            if first < last:
                yield batch.slice(first, last - first)
            at += len(batch)
            if at >= rows.stop:
                return
