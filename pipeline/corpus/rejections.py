"""The list of records that are not in the shards although they were asked for."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from topictree.pipeline.corpus.bundles import read_bundle
from topictree.pipeline.corpus.stored import StoredFile
from topictree.pipeline.storage import Location

REJECTION_SCHEMA = pa.schema({"source": pa.string(), "record": pa.int64(), "reason": pa.string(), "line": pa.int64()})


def write_rejections(target: Location, pieces: Sequence[Location]) -> StoredFile:
    """Holds one piece at a time, and the compressed result: a few bytes for each rejection."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, REJECTION_SCHEMA, compression="zstd") as writer:
        for piece in pieces:
            writer.write_table(read_bundle(piece, range(1))[0])
    return StoredFile.write(target, sink.getvalue().to_pybytes())
