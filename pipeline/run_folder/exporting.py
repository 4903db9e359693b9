"""Write a tree to a file for other programs, in place of nothing but an earlier export."""

import csv
import os
import re
from dataclasses import replace

from topictree.errors import Cure, InputError, Option
from topictree.models.tree.exports import EXPORTS
from topictree.models.tree.tree import TopicTree
from topictree.pipeline.storage.location import Location

OVERWRITE = Cure("Add {} to replace it, or choose another name.", Option("overwrite", True))
_OPENINGS = {
    "json": re.compile(r'\{\n "format": \d+,\n "model_id": "\w+",\n'),
    "csv": re.compile(r'\ufeff"id","parent","level",.*"model_id"\r\n'),
    "dot": re.compile(r"digraph topics \{\n"),
}
_RUN_FILES = ("tree.json", "manifest.json", "history.json", "metrics.json", "provenance.json", "config.yaml")
_RUN_TABLES = (".parquet", ".safetensors")


def export_tree(tree: TopicTree, file: Location, kind: str | None = None, overwrite: bool = False) -> None:
    """Without `kind`, the file's ending decides."""
    kind = kind or str(file).rpartition(".")[2].lower().replace("gv", "dot")
    if kind not in EXPORTS:
        raise InputError(f"The name {file} does not say which format to write. End it in .json, .csv or .dot.")
    refuse_run_file(file)
    if not overwrite and file.exists():
        with file.open() as content:
            earlier = content.read(64 << 20).decode(errors="replace")
        if earlier and not _OPENINGS[kind].match(earlier):
            raise InputError(f"{file} exists, and is not an export as topictree wrote it.", OVERWRITE)
        if kind == "csv" and _has_other_names(earlier, tree):
            raise InputError(f"{file} has names for nodes that this tree leaves unnamed.", OVERWRITE)
    # Without a byte-order mark, Excel misreads UTF-8.
    file.write_bytes(EXPORTS[kind](tree).encode("utf-8-sig" if kind == "csv" else "utf-8"))


def refuse_run_file(file: Location) -> None:
    """Not even on request: no export could serve in its place."""
    folder, _, name = (os.path.realpath(file.url) if file.is_local else file.url).rpartition("/")
    folder = folder.removesuffix("/shards").removesuffix("/documents")
    if name in _RUN_FILES or name.endswith(_RUN_TABLES):
        marks = ("config.yaml", "vocabulary.parquet")
        if any((replace(file, url=folder) / mark).exists() for mark in marks):
            raise InputError(f"{file} is one of a run's own files. Choose another name.")


def _has_other_names(table: str, tree: TopicTree) -> bool:
    """People fill in the column of names."""
    named = {str(node.id) for node in tree.nodes if node.name}
    rows = csv.DictReader(table.removeprefix("\ufeff").splitlines(keepends=True))
    return any(row.get("name") and row["id"] not in named for row in rows)
