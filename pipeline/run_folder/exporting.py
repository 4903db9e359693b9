"""Write a tree to a file for other programs, in place of nothing but an earlier export."""

import csv
import os
import re
from dataclasses import replace

from topictree.errors import Cure, InputError, Option
from topictree.models.tree.exports import EXPORTS
from topictree.models.tree.tree import TopicTree
from topictree.pipeline.run_folder.model import MODEL_NAMES
from topictree.pipeline.run_folder.run import CONFIG
from topictree.pipeline.run_folder.summaries import METRICS_FILE
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.manifests import MANIFEST

OVERWRITE = Cure("Add {} to replace it, or choose another name.", Option("overwrite", True))
_OPENINGS = {
    "json": re.compile(r'\{\n "format": \d+,\n "model_id": "\w+",\n'),
    "csv": re.compile(r'\ufeff"id","parent","level",.*"model_id"\r\n'),
    "dot": re.compile(r"digraph topics \{\n"),
}
_RESULT_FILES = ("tree.json", "manifest.json", "history.json", "provenance.json")
_RESULT_TABLES = (".parquet", ".safetensors")


def export_tree(tree: TopicTree, file: Location, kind: str | None = None, overwrite: bool = False) -> None:
    """Without `kind`, the file's ending decides."""
    kind = kind or file.ending.replace("gv", "dot")
    if kind not in EXPORTS:
        raise InputError(
            f"The name {file} does not say which format to write. End it in .json, .csv, .dot, .svg, .png or .pdf."
        )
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
    above = replace(file, url=folder.removesuffix("/shards").removesuffix("/documents"))
    if name in (CONFIG, METRICS_FILE):
        results = [above / result for result in ("corpus", *MODEL_NAMES)]
    else:
        results = [above] if name in _RESULT_FILES or name.endswith(_RESULT_TABLES) else []
    if any((result / MANIFEST).exists() and (result / "vocabulary.parquet").exists() for result in results):
        raise InputError(f"{file} is one of a run's own files. Choose another name.")


def _has_other_names(table: str, tree: TopicTree) -> bool:
    """People fill in the column of names."""
    named = {str(node.id) for node in tree.nodes if node.name}
    rows = csv.DictReader(table.removeprefix("\ufeff").splitlines(keepends=True))
    return any(row.get("name") and row["id"] not in named for row in rows)
