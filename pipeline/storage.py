"""Files on a local disk or in object storage, behind one interface. A file appears whole or not at all."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.core import split_protocol
from fsspec.implementations.local import LocalFileSystem

from topictree.errors import InputError, TopicTreeError

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "az": "azure"}


def without_credentials(url: str) -> str:
    """A URL that is safe to print or store: no `user:password@`, and no query string, which may hold a signature."""
    if "://" not in url:
        return url
    url = re.sub(r"(?<=://)[^/@:]*:[^/]*@", "", url)
    return url.partition("?")[0] if re.search(r"https?://", url) else url


@dataclass(frozen=True)
class Location:
    """A file or folder at a path or fsspec URL. It can be sent to workers."""

    url: str
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """fsspec's storage options, which may hold credentials."""

    @classmethod
    def of(cls, path_or_url: str, options: Mapping[str, Any] | None = None) -> Self:
        """Local paths become absolute, because workers may have another working directory."""
        protocol, path = split_protocol(path_or_url)
        if protocol in (None, "file", "local"):
            return cls(os.path.abspath(os.path.expanduser(path)))
        return cls(path_or_url.rstrip("/"), options or {})

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self.options)  # each process opens its own connection

    @cached_property
    def _resolved(self) -> tuple[fsspec.AbstractFileSystem, str]:
        protocol = split_protocol(self.url)[0]
        if protocol is None:
            return LocalFileSystem(), self.url
        try:
            # A cached listing would hide what other workers have written.
            filesystem, path = fsspec.url_to_fs(self.url, **{"use_listings_cache": False, **self.options})
        except ImportError as error:
            remedy = f"Run `pip install 'topictree[{_EXTRAS[protocol]}]'`." if protocol in _EXTRAS else str(error)
            raise InputError(f"{self} needs a package that is not installed. {remedy}") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot open {self}: {error}. Check the URL and storage.options.") from error
        return filesystem, path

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

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Turn the store's errors into a sentence that names this location."""
        try:
            yield
        except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"Cannot {verb} {self}: {error.strerror or error}. Check the path.") from error
        except PermissionError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot {verb} {self}: {reason}. Check permissions and credentials.") from error
        except OSError as error:
            raise TopicTreeError(f"Cannot {verb} {self}: {error.strerror or error}.") from error

    def exists(self) -> bool:
        with self.explaining("look for"):
            return bool(self.filesystem.exists(self.path))

    def files(self) -> list[str]:
        """The relative names of all files below this folder, sorted."""
        with self.explaining("list"):
            return sorted(found[len(self.path) + 1 :] for found in self.filesystem.find(self.path))

    def read_bytes(self) -> bytes:
        with self.explaining("read"):
            return bytes(self.filesystem.cat_file(self.path))

    def write_bytes(self, content: bytes) -> None:
        with self.explaining("write"):
            if not self.is_local:
                self.filesystem.pipe_file(self.path, content)
                return
            folder, name = os.path.split(self.path)
            os.makedirs(folder, exist_ok=True)
            partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex}.partial")
            try:
                with open(partial, "wb") as file:
                    file.write(content)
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
        self.write_bytes(parquet_bytes(table))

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
                for found in self.filesystem.find(self.path):  # `rm` would read brackets in a name as a pattern
                    self.filesystem.rm_file(found)


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def parse_parquet(content: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)


def require_format(stored: Any, newest: int, location: Location) -> None:
    """Refuse a stored document that has no format version, or one from a later release."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{location} has no format version, so topictree did not write it. Choose another folder.")
    if version > newest:
        raise InputError(f"{location} has format {version}, but this release reads up to {newest}. Upgrade topictree.")
