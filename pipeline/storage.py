"""Files on a local disk or in object storage, behind one interface. A file appears whole or not at all."""

import io
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, Self

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.core import split_protocol
from fsspec.implementations.local import LocalFileSystem

from topictree.errors import InputError
from topictree.pipeline.patience import DEFAULT_SECONDS, is_from_store
from topictree.pipeline.store_errors import explained
from topictree.pipeline.stores import is_in_bucket, open_store, options_for, without_credentials

_BLOCK_BYTES = 8 << 20
_REQUESTS_AT_ONCE = 16
_UNFINISHED = re.compile(r"(^|/)\.[^/]*\.[0-9a-f]{32}\.partial$")
"""What a process that is killed in `create` leaves on a local disk."""


@dataclass(frozen=True)
class Location:
    """A file or folder at a path or fsspec URL. It can be sent to workers."""

    url: str
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """fsspec's storage options, which may hold credentials."""
    patience: float = field(default=DEFAULT_SECONDS, compare=False)
    """Seconds for which a request to a remote store is repeated, if its failure may pass."""

    @classmethod
    def of(cls, path_or_url: str, options: Mapping[str, Any] | None = None) -> Self:
        """Local paths become absolute, because workers may have another working directory."""
        protocol, path = split_protocol(path_or_url)
        if protocol in (None, "file", "local"):
            return cls(os.path.abspath(os.path.expanduser(path)))
        patience = getattr(options, "patience", DEFAULT_SECONDS)
        return cls(path_or_url.rstrip("/"), options_for(protocol, options or {}), patience)

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self.options, self.patience)  # each process opens its own connection

    @cached_property
    def _resolved(self) -> tuple[fsspec.AbstractFileSystem, str]:
        return open_store(self.url, self.options, self.patience)

    @property
    def filesystem(self) -> fsspec.AbstractFileSystem:
        return self._resolved[0]

    @property
    def path(self) -> str:
        """As `filesystem` spells it."""
        return self._resolved[1]

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def is_seekable(self) -> bool:
        """Not every web server sends part of a file."""
        return not self.url.startswith(("http://", "https://"))

    @property
    def path_advice(self) -> str:
        return "Check the path, and that its bucket exists." if is_in_bucket(self.url) else "Check the path."

    def beside(self, path: str) -> Self:
        """Another file in the same store, as `filesystem` spells it."""
        if self.url.endswith(self.path):
            other = replace(self, url=self.url.removesuffix(self.path) + path)
        else:
            other = replace(self, url=self.filesystem.unstrip_protocol(path))
        vars(other)["_resolved"] = (self.filesystem, path)  # resolving takes longer than reading a small file
        return other

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Turn the store's errors into a sentence that names this location."""
        try:
            yield
        except Exception as error:
            if not is_from_store(error):
                raise
            # Workers log a failure's causes, and a store's own message may quote a signed URL.
            raise explained(error, verb, self) from (error if str(self) == self.url else None)

    def exists(self) -> bool:
        with self.explaining("look for"):
            if self.is_local or not self.is_seekable:
                return bool(self.filesystem.exists(self.path))
            try:
                self.filesystem.info(self.path)  # fsspec's `exists` would take an outage for absence
            except FileNotFoundError:
                return False
            return True

    def files(self) -> list[str]:
        """The relative names of all files below this folder, sorted."""
        with self.explaining("list"):
            names = (found[len(self.path) + 1 :] for found in self.filesystem.find(self.path))
            return sorted(name for name in names if not _UNFINISHED.search(name))

    def read_bytes(self) -> bytes:
        with self.explaining("read"):
            return bytes(self.filesystem.cat_file(self.path))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """For reading a file that may be larger than memory."""
        with self.explaining("read"):
            if self.is_local:
                with open(self.path, "rb") as file:
                    yield file
            else:
                with self.filesystem.open(self.path, "rb", block_size=_BLOCK_BYTES * self.is_seekable) as file:
                    yield file

    def read_many(self, paths: Sequence[str], ranges: Sequence[tuple[int, int]] | None = None) -> list[bytes]:
        """Files in this store, or a range of bytes from each, all at once where the store allows."""
        starts, ends = map(list, zip(*ranges, strict=True)) if ranges else ([None] * len(paths), [None] * len(paths))
        with self.explaining("read"):
            contents = self.filesystem.cat_ranges(list(paths), starts, ends, on_error="return")
        for index, path in enumerate(paths):
            if isinstance(contents[index], Exception):
                with self.beside(path).explaining("read"):
                    contents[index] = self.filesystem.cat_file(path, start=starts[index], end=ends[index])
        return list(contents)

    def write_bytes(self, content: bytes) -> None:
        if self.is_local:
            with self.create() as file:
                file.write(content)
        else:  # `create` would copy it
            with self.explaining("write"):
                self.filesystem.pipe_file(self.path, content)

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """A seekable file that takes this one's place if the block succeeds. For object storage it is in memory."""
        with self.explaining("write"):
            if not self.is_local:
                yield (content := io.BytesIO())
                self.write_bytes(content.getvalue())
                return
            folder, name = os.path.split(self.path)
            os.makedirs(folder, exist_ok=True)
            partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex}.partial")
            try:
                with open(partial, "wb") as file:
                    yield file
                os.replace(partial, self.path)
            finally:
                with suppress(FileNotFoundError):
                    os.remove(partial)

    def read_json(self) -> Any:
        content = self.read_bytes()
        try:
            return json.loads(content)
        except ValueError as error:
            raise InputError(f"{self} is damaged: {error}. Delete it and run its stage again.") from error

    def write_json(self, value: Any) -> None:
        self.write_bytes((json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        content = self.read_bytes()
        try:
            return parse_parquet(content, columns)
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{self} is damaged: {error} Delete it and run its stage again.") from error

    def write_table(self, table: pa.Table) -> None:
        # Weights seldom repeat, so a dictionary of them doubles the time and saves nothing.
        repetitive = [path for path, kind in map(_leaf_of, table.schema) if not pa.types.is_floating(kind)]
        self.write_bytes(parquet_bytes(table, repetitive))

    def move_to(self, target: "Location") -> None:
        """Move this file within its store, replacing the target."""
        with target.explaining("write"):
            if self.is_local:
                os.makedirs(os.path.dirname(target.path), exist_ok=True)
                self.filesystem.mv(self.path, target.path)
            else:
                self.filesystem.cp_file(self.path, target.path)
                self.filesystem.rm_file(self.path)

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        with self.explaining("delete"), suppress(FileNotFoundError):
            if self.is_local:
                self.filesystem.rm(self.path, recursive=True)
            else:
                # `rm` would read brackets in a name as a pattern.
                self.side_by_side(self.filesystem.rm_file, self.filesystem.find(self.path))

    def side_by_side(self, request: Callable[[str], object], names: Iterable[str]) -> None:
        """An object store is slow to answer a request, but answers many at once. A failure cancels those to come."""
        at_once = _REQUESTS_AT_ONCE if self.filesystem.async_impl else 1  # FTP, for one, has a single connection
        with ThreadPoolExecutor(at_once, "topictree-requests") as threads:
            list(threads.map(request, names))


def parquet_bytes(table: pa.Table, dictionaries: bool | list[str] = True) -> bytes:
    """Fingerprints depend on the very bytes that the defaults give."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=dictionaries)
    return bytes(sink.getvalue())


def _leaf_of(field: pa.Field) -> tuple[str, pa.DataType]:
    """The Parquet path and the type of a plain column's values, or a list's."""
    if pa.types.is_list(field.type):
        return f"{field.name}.list.element", field.type.value_type
    return field.name, field.type


def parse_parquet(content: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)


def require_format(stored: Any, newest: int, location: Location) -> None:
    """Refuse a stored document that has no format version, or one from a later release."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{location} has no format version, so topictree did not write it. Choose another folder.")
    if version > newest:
        raise InputError(f"{location} has format {version}, but this release reads up to {newest}. Upgrade topictree.")
