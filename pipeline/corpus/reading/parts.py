"""Units of reading work of similar size: many small files, one file, or a stretch of a large one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from topictree.pipeline.corpus.reading.detection import is_compressed_format
from topictree.pipeline.corpus.reading.sources import File, Source
from topictree.pipeline.corpus.settings import FormatName

PART_BYTES = 16 << 20
_MAX_FILES = 2000
_COMPRESSION_RATIO = 4
_COMPRESSED = (".gz", ".gzip", ".tgz", ".bz2", ".xz", ".zst", ".zstd", ".zip")


@dataclass(frozen=True)
class Stretch:
    """Whole records from the middle of a file, and how many come before them."""

    format: FormatName
    start: int
    stop: int
    """Bytes; rows for Parquet."""
    size: int
    header_bytes: int = 0
    """The file's first bytes, which are read again before the stretch."""
    lines_skipped: int = 0
    records_skipped: int = 0


@dataclass(frozen=True)
class Part:
    source: Source
    stretch: Stretch | None = None

    @property
    def size(self) -> int:
        """In stored bytes."""
        return self.stretch.size if self.stretch else sum(max(file.size, 0) for file in self.source.files)


def likely_text_bytes(file: File) -> int:
    is_compressed = file.path.lower().endswith(_COMPRESSED) or is_compressed_format(file.path)
    return file.size * (_COMPRESSION_RATIO if is_compressed else 1)


def batch_files(source: Source, part_bytes: int = PART_BYTES) -> Iterator[Part]:
    """A file above `part_bytes` has a part to itself."""
    files: list[File] = []
    total = 0
    for file in source.files:
        size = likely_text_bytes(file) if file.size >= 0 else part_bytes
        if files and (total + size > part_bytes or len(files) == _MAX_FILES):
            yield Part(replace(source, files=files))
            files, total = [], 0
        files.append(file)
        total += size
    if files:
        yield Part(replace(source, files=files))
