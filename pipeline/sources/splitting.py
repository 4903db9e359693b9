"""Divide a large uncompressed file among workers, so that ids and line numbers are those of reading it whole."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO

from topictree.errors import Broken, Damaged
from topictree.pipeline.settings.corpus import FormatName
from topictree.pipeline.sources.containers import Stream
from topictree.pipeline.sources.formats import FirstStart
from topictree.pipeline.sources.formats.tables import BAD_QUOTE
from topictree.pipeline.sources.listing import Part, Stretch
from topictree.pipeline.sources.reader import FORMATS, PartReader, Reading, detect_format
from topictree.pipeline.sources.records import Findings

_WINDOW_BYTES = 1 << 20
_WINDOWS_SEARCHED = 64
_MAX_PARTS_OF_A_ROW_GROUP = 8  # each must decode the group up to its own rows


@dataclass(frozen=True)
class Scan:
    stretch: Stretch
    lines: int
    records: int
    encoding: str | None
    """As detected within the stretch."""


def propose_stretches(reading: Reading, part_bytes: int, part: Part) -> list[Stretch]:
    """Evenly spaced, and not yet on records' boundaries. Empty for a file that can only be streamed."""
    (file,) = part.source.files
    name, location = part.source.name(file), part.source.locate(file)
    if not location.is_seekable:
        return []
    with location.open() as content:
        try:
            stream = Stream(content.read)
            if stream.decompressed() is not stream or stream.is_tar or name.lower().endswith(".zip"):
                return []
            opened = PartReader(reading, Findings()).open(name, str(location), stream)
            kind = detect_format(opened)
            if kind.row_groups:
                return _row_stretches(kind.name, kind.row_groups(content), file.size, part_bytes)
        except Damaged:
            return []  # reading it will say why
    if not kind.divide or not opened.is_like_ascii:
        return []
    count = -(-file.size // part_bytes)
    offsets = [file.size * index // count for index in range(count + 1)]
    return [Stretch(kind.name, start, stop, stop - start) for start, stop in pairwise(offsets)]


def _row_stretches(kind: FormatName, groups: list[tuple[int, int]], size: int, part_bytes: int) -> list[Stretch]:
    cuts, rows, waiting_bytes = {0}, 0, 0
    for group_rows, group_bytes in groups:
        waiting_bytes += group_bytes
        if waiting_bytes >= part_bytes:
            count = min(-(-group_bytes // part_bytes), _MAX_PARTS_OF_A_ROW_GROUP)
            cuts.update(rows + group_rows * index // count for index in range(1, count + 1))
            waiting_bytes = 0
        rows += group_rows
    return [
        Stretch(kind, start, stop, size * (stop - start) // rows, lines_skipped=start, records_skipped=start)
        for start, stop in pairwise(sorted(cuts | {rows}))
    ]


def scan_stretch(reading: Reading, part: Part) -> Scan | None:
    """Move both ends of a stretch on to where a record starts, and count what lies between. None if in doubt."""
    (file,), stretch = part.source.files, part.stretch
    assert stretch is not None
    kind = FORMATS[stretch.format]
    assert kind.divide is not None
    name, location, reader = part.source.name(file), part.source.locate(file), PartReader(reading, Findings())
    with location.open() as content:
        whole = reader.open(name, str(location), Stream(content.read))
        first_start, header_lines = kind.divide(whole)
        header_bytes = sum(map(len, whole.stream.head.splitlines(keepends=True)[:header_lines]))
        start = _boundary(content, stretch.start, file.size, whole.encoding, first_start)
        stop = _boundary(content, stretch.stop, file.size, whole.encoding, first_start)
        if start is None or stop is None or start > stop:
            return None
        start, stop = max(start, header_bytes), max(stop, header_bytes)
        stretch = Stretch(stretch.format, start, stop, stop - start, header_bytes)
        opened = reader.open_stretch(name, str(location), content, stretch)
        records = 0
        try:
            for _, fields in kind.read(opened):
                if isinstance(fields, Broken) and str(fields) == BAD_QUOTE:
                    return None  # the stretch may end within a quoted cell
                records += 1
        except Damaged:
            return None
    return Scan(stretch, opened.line - header_lines, records, opened.detected)


def _boundary(content: IO[bytes], offset: int, size: int, encoding: str, first_start: FirstStart) -> int | None:
    """Depends on the offset alone, so the stretches on both sides of it agree."""
    for _ in range(_WINDOWS_SEARCHED):
        if not 0 < offset < size:
            return min(offset, size)
        content.seek(offset)
        partial_line, *lines = content.read(_WINDOW_BYTES).split(b"\n")
        index = first_start([line.decode(encoding, "replace") + "\n" for line in lines[:-1]]) if lines else None
        if index is not None:
            return offset + sum(len(line) + 1 for line in (partial_line, *lines[:index]))
        offset += _WINDOW_BYTES
    return None


def number_stretches(part: Part, scans: list[Scan | None]) -> list[Part]:
    """If any cut or the encoding is in doubt, the file is read whole, which is always right."""
    if len({scan.encoding for scan in scans if scan and scan.encoding}) > 1:
        return [part]
    parts, lines, records = [], 0, 0
    for scan in scans:
        if scan is None:
            return [part]
        if scan.stretch.size:
            parts.append(Part(part.source, replace(scan.stretch, lines_skipped=lines, records_skipped=records)))
        lines, records = lines + scan.lines, records + scan.records
    return parts
