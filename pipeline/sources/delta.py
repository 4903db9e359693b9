"""The current version of a Delta Lake table: its Parquet files, and what its log adds to each."""

import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from topictree.errors import InputError
from topictree.pipeline.storage.location import Location

LOG = "_delta_log"
_WHOLE_CHECKPOINT = re.compile(r"\d{20}(?=\.checkpoint(\.[0-9a-f-]{36})?\.(parquet|json)$)")
_IN_THE_LOG = re.compile(r"(\d{20}\.|_sidecars/\w)[\w.-]+")
_DELETIONS = re.compile(r"(\w+/)?deletion_vector_[\w-]+\.bin")
_STORED_NAME = "delta.columnMapping.physicalName"


@dataclass(frozen=True)
class DeltaFile:
    version: str
    """The table's. A commit may change what a file means, and leave the file alone."""
    names: Mapping[str, str]
    """Of the table's columns, by the name under which its files store each."""
    partition: Mapping[str, pa.Scalar]
    """The columns that only the log holds."""
    deleted: bytes
    """A bit for each row."""

    def schema_of(self, stored: pa.Schema) -> pa.Schema:
        return self.as_in_table(pa.RecordBatch.from_pylist([], stored)).schema

    def stored(self, columns: Collection[str], schema: pa.Schema) -> list[str]:
        return [name for name in schema.names if self.names.get(name) in columns]

    def as_in_table(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {self.names[name]: batch[name] for name in batch.schema.names if name in self.names}
        return pa.record_batch(columns | {name: pa.repeat(value, len(batch)) for name, value in self.partition.items()})

    def is_deleted(self, row: int) -> bool:
        return row // 8 < len(self.deleted) and bool(self.deleted[row // 8] >> row % 8 & 1)


def current_files(folder: Location) -> dict[str, DeltaFile]:
    """By their paths within the folder."""
    try:
        import deltalake
    except ImportError:
        raise InputError(
            f"{folder} is a Delta Lake table, which needs a package that is not installed. "
            "Run `pip install 'topictree[delta]'`."
        ) from None
    log = _since_the_last_checkpoint((folder / LOG).files())
    present = set(folder.files())  # after the log, so that it has all that a commit meanwhile has added
    # deltalake reads a copy, because it would reach a store with other credentials and retries than fsspec's.
    with tempfile.TemporaryDirectory(prefix="topictree-") as copy:
        needed = [*(f"{LOG}/{name}" for name in log), *filter(_DELETIONS.fullmatch, present)]
        folder.side_by_side(lambda name: (Location(copy) / name).write_bytes((folder / name).read_bytes()), needed)
        try:
            files = _files_of(deltalake.DeltaTable(copy))
        except Exception as error:  # each layer of the library has its own
            reason = str(error).replace(Path(copy).resolve().as_uri(), "").strip().partition("\n")[0].rstrip(".")
            raise InputError(f"{folder} is a Delta Lake table whose log cannot be read: {reason}.") from None
    if missing := sorted(files.keys() - present):
        raise InputError(
            f"{folder} is a Delta Lake table that lacks its file {missing[0]}. "
            "Copy the whole table, or export it as Parquet."
        )
    return files


def _since_the_last_checkpoint(log: list[str]) -> list[str]:
    first = max((found[0] for name in log if (found := _WHOLE_CHECKPOINT.match(name))), default="")
    return [name for name in log if name >= first and _IN_THE_LOG.fullmatch(name)]


def _files_of(table: Any) -> dict[str, DeltaFile]:
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    names = {(one.metadata[_STORED_NAME] if is_mapped else one.name): one.name for one in table.schema().fields}
    deleted = {
        unquote(uri.as_py()).removeprefix(unquote(table.table_uri)): _bits(kept.values)
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }
    actions, version = pa.table(table.get_add_actions()), f"{table.metadata().id} {table.version()}"
    paths = [unquote(path) for path in actions["path"].to_pylist()]
    partitions = actions["partition"] if "partition" in actions.column_names else [{}] * len(paths)
    files = {
        path: DeltaFile(version, names, {names.get(name, name): own[name] for name in own}, deleted.pop(path, b""))
        for path, own in zip(paths, partitions, strict=True)
    }
    if deleted:
        raise ValueError(f"rows are deleted from {min(deleted)}, which is not in it")
    return files


def _bits(is_kept: pa.Array) -> bytes:
    return np.packbits(~is_kept.to_numpy(zero_copy_only=False), bitorder="little").tobytes()
