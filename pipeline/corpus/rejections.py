"""The list of records that are not in the shards although they were asked for."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from topictree.pipeline.corpus.bundles import read_partition
from topictree.pipeline.corpus.stored import StoredFile
from topictree.pipeline.storage import Location

REJECTION_SCHEMA = pa.schema({"source": pa.string(), "record": pa.int64(), "reason": pa.string(), "line": pa.int64()})
_PIECES_AT_ONCE = 8


def write_rejections(target: Location, pieces: Sequence[Location]) -> StoredFile:
    """Holds a few pieces at a time and, for object storage, the compressed result."""
    with target.create() as content, pq.ParquetWriter(content, REJECTION_SCHEMA, compression="zstd") as writer:
        for first in range(0, len(pieces), _PIECES_AT_ONCE):
            writer.write_table(read_partition(pieces[first : first + _PIECES_AT_ONCE], 0))
    size, digest = 0, hashlib.sha256()
    with target.open() as written:
        while chunk := written.read(1 << 20):
            size += len(chunk)
            digest.update(chunk)
    return StoredFile(size, digest.hexdigest())
