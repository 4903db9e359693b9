"""Arrow's files and streams, as Feather and Hugging Face's datasets write them, a batch at a time."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa

from topictree.errors import Damaged
from topictree.pipeline.sources.arrow_rows import ArrowRows, noticing_damage
from topictree.pipeline.sources.formats import Format
from topictree.pipeline.sources.open_file import OpenFile
from topictree.pipeline.sources.records import Records

_FILE, _STREAM, _FIRST_FEATHER = b"ARROW1\0\0", b"\xff\xff\xff\xff", b"FEA1"
_ROWS_AT_ONCE = 1024


def read_arrow(file: OpenFile) -> Records:
    if file.stream.head.startswith(_FIRST_FEATHER):
        raise Damaged("is in Feather's first version; write it again with pyarrow or pandas")
    with noticing_damage("Arrow"):
        if not file.stream.head.startswith(_FILE):
            stream = pa.ipc.open_stream(io.BufferedReader(file.stream), options=_options())
            yield from _records(ArrowRows(file, stream.schema), stream)
            return
        with file.seekable() as content:
            schema = pa.ipc.open_file(content).schema
            rows = ArrowRows(file, schema)
            reader = pa.ipc.open_file(content, options=_options(sorted(map(schema.names.index, rows.wanted))))
            yield from _records(rows, map(reader.get_batch, range(reader.num_record_batches)))


def _options(columns: list[int] | None = None) -> pa.ipc.IpcReadOptions:
    return pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)


def _records(rows: ArrowRows, batches: Iterable[pa.RecordBatch]) -> Records:
    for batch in batches:
        batch = batch.select(rows.wanted)
        batch.validate(full=True)  # damaged offsets would end the process
        for piece in _pieces(batch):
            yield from rows.records(piece)


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    return (batch.slice(start, _ROWS_AT_ONCE) for start in range(0, len(batch), _ROWS_AT_ONCE))


FORMATS = [
    Format(
        "arrow",
        read_arrow,
        ("arrow", "arrows", "feather", "ipc"),
        magic=(_FILE, _STREAM),
        is_binary=True,
        names_its_fields=True,
    )
]
