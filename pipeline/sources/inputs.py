"""The way in for every stage that reads raw documents: list the sources, plan the parts, read each on a worker."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from topictree.errors import InputError
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.settings.corpus import CorpusSettings
from topictree.pipeline.sources.listing import PART_BYTES, Part, Source, find_sources
from topictree.pipeline.sources.reader import FORMATS, Reading, is_compressed_format
from topictree.pipeline.sources.records import Findings
from topictree.pipeline.sources.side_files import locate_side_files
from topictree.pipeline.sources.splitting import number_stretches, propose_stretches, scan_stretch
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.stores import File, without_signature

_MAX_FILES = 2000
_COMPRESSION_RATIO = 4
_COMPRESSED = (".gz", ".gzip", ".tgz", ".bz2", ".xz", ".zst", ".zstd", ".zip")


@dataclass(frozen=True)
class Inputs:
    """Holds a name, size and version for each file, and no documents."""

    sources: list[Source]
    reading: Reading
    findings: Findings
    """What listing the files has met."""

    @classmethod
    def find(
        cls,
        urls: Sequence[str],
        settings: CorpusSettings,
        options: Mapping[str, Any],
        left_out: Collection[Location] = (),
    ) -> Self:
        """`left_out` is for folders that the command writes, in case they lie within a source."""
        findings, side_files = Findings(), locate_side_files(settings, options)
        locations = [Location.of(url, options) for url in urls]
        sources = find_sources(locations, settings.include, [*left_out, *side_files.values()], findings)
        for name, location in side_files.items():
            with suppress(InputError):  # it may be one that is not needed
                side_files[name] = location.as_listed([location.describe()])
        is_lone_file = sum(len(source.files) for source in sources) == 1
        return cls(sources, Reading(settings, side_files, is_lone_file), findings)

    def unsigned_settings(self, exclude: set[str] | None = None) -> str:
        """For fingerprints, which a fresh signature on a side file's URL must not change."""
        text = self.reading.settings.chosen(exclude=exclude)
        for url in (name for name in self.reading.side_files if "://" in name):
            text = text.replace(repr(url), repr(without_signature(url)))
        return text

    def side_file_versions(self, missing_ok: bool = False) -> list[Any]:
        """They change when a file does, and every time where its store cannot tell. A table's log counts as one."""
        locations = {str(location): location for location in self.reading.side_files.values()}.values()
        files = [one.listed[0] if one.listed else one.describe() for one in locations if one.listed or not missing_ok]
        logs = dict.fromkeys(file.version for source in self.sources for file in source.in_tables.values())
        return [*(file[1:] if file.version else uuid.uuid4().hex for file in files), *logs]

    def locations(self) -> list[Location]:
        """The side files and one of each source: a worker that sees these is taken to see all."""
        firsts = (source.locate(file) for source in self.sources for file in source.files[:1])
        return [*self.reading.side_files.values(), *firsts]

    def batches(self, part_bytes: int = PART_BYTES) -> list[Part]:
        """Parts of whole files, which take no cluster to plan."""
        return [part for source in self.sources for part in batch_files(source, part_bytes)]

    def parts(self, cluster: Cluster, part_bytes: int = PART_BYTES) -> list[Part]:
        """The same on any number of workers, in the order of the files."""
        batches = self.batches(part_bytes)
        # Without a version, workers could not tell whether they all read the same file.
        firsts = enumerate(part.source.files[0] for part in batches)
        large = [index for index, file in firsts if file.version and likely_text_bytes(file) > part_bytes]
        proposals = cluster.gather(partial(propose_stretches, self.reading, part_bytes), [batches[i] for i in large])
        divided = {
            index: [Part(batches[index].source, stretch) for stretch in stretches]
            for index, stretches in zip(large, proposals, strict=True)
            if len(stretches) > 1
        }
        in_bytes = {index: parts for index, parts in divided.items() if not _is_in_rows(parts)}
        rough = [part for parts in in_bytes.values() for part in parts]
        scans = iter(cluster.gather(partial(scan_stretch, self.reading), rough))
        for index, parts in in_bytes.items():
            divided[index] = number_stretches(batches[index], [next(scans) for _ in parts])
        return [part for index, batch in enumerate(batches) for part in divided.get(index, [batch])]


def _is_in_rows(parts: list[Part]) -> bool:
    return parts[0].stretch is not None and FORMATS[parts[0].stretch.format].row_groups is not None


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
