"""Tables whose folders keep deleted and replaced rows among the current ones. Delta Lake's are read, others refused."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from topictree.errors import InputError
from topictree.pipeline.sources.containers import Members
from topictree.pipeline.sources.delta import LOG, DeltaFile, current_files
from topictree.pipeline.sources.names import matches
from topictree.pipeline.storage.errors import RefusedError
from topictree.pipeline.storage.location import Location

_DELTA = "Delta Lake"
_MARKS = {
    _DELTA: re.compile(rf"(^|/){LOG}/"),
    "Apache Iceberg": re.compile(r"(^|/)metadata/[^/]+\.metadata\.json(\.gz)?$"),
    "Apache Hudi": re.compile(r"(^|/)\.hoodie/"),
}
_ROWS = (".parquet", ".orc", ".avro")
_PARTITION = re.compile(r"[^=]+=.*")
_BELOW_A_TABLE = re.compile(rf"{_PARTITION.pattern}|\w\w|data|metadata|{LOG}")
"""The names of folders within a table. Some writers spread the files over folders of two random characters."""


def without_tables(archive: str, members: Members, include: Sequence[str]) -> Members:
    """The same members. An archive is read as a stream, in which rows may come before the log that deletes them."""
    kind, wants_rows = None, not include
    for name, open_member in members:
        kind = kind or next((one for one, mark in _MARKS.items() if mark.search(name)), None)
        wants_rows = wants_rows or (name.endswith(_ROWS) and any(matches(name, pattern) for pattern in include))
        if kind and wants_rows:
            raise _refusal(f"{archive} holds", kind)
        yield name, open_member


def _refusal(subject: str, kind: str) -> InputError:
    if kind == _DELTA:
        return InputError(f"{subject} a {kind} table, which cannot be read within an archive. Unpack it.")
    return InputError(
        f"{subject} an {kind} table, which topictree does not read. Its files also hold deleted and replaced rows, "
        "so export the table as plain Parquet."
    )


@dataclass
class Lake:
    """The tables of one store."""

    store: Location
    tables: dict[str, dict[str, DeltaFile]] = field(default_factory=dict)
    """By their folders."""
    _visited: set[str] = field(default_factory=set)

    def discover(self, base: str, paths: Iterable[str]) -> None:
        """Find the tables that hold any of these files, which a source found at or below `base`."""
        folders = {posixpath.dirname(path) for path in paths if path.endswith(_ROWS)}
        new = {above for folder in folders for above in _possible_tables(folder, base)} - self._visited
        self._visited |= new
        kinds: dict[str, str | None] = {}
        self.store.side_by_side(lambda folder: kinds.setdefault(folder, _kind_of(self.store.beside(folder))), new)
        for folder, kind in sorted(kinds.items()):
            if kind == _DELTA:
                self.tables[folder] = current_files(self.store.beside(folder))
            elif kind:
                raise _refusal(f"{self.store.beside(folder)} is", kind)

    def holder_of(self, path: str) -> tuple[dict[str, DeltaFile], str] | None:
        """The table in whose folder a file lies, and its path there."""
        folder = path
        while self.tables and (folder := folder.rpartition("/")[0]):
            if folder in self.tables:
                return self.tables[folder], path[len(folder) + 1 :]
        return None


def _possible_tables(folder: str, base: str) -> Iterator[str]:
    """A source may name a part of a table, whose folder is then above `base`."""
    while folder.strip("/"):
        above, _, name = folder.rpartition("/")
        if not _PARTITION.fullmatch(name) or len(folder) <= len(base):
            yield folder
        if len(folder) <= len(base) and not _BELOW_A_TABLE.fullmatch(name):
            return
        folder = above


def _kind_of(folder: Location) -> str | None:
    """Delta Lake comes first, as such a table may describe itself for the other two as well."""
    with suppress(RefusedError), folder.explaining("list"):  # a user may be let read a file, and not look around it
        for name, (kind, mark) in zip((LOG, "metadata", ".hoodie"), _MARKS.items(), strict=True):
            marks = folder.beside(f"{folder.path}/{name}")
            if folder.filesystem.isdir(marks.path) and any(map(mark.search, marks.listing())):
                return kind
    return None
