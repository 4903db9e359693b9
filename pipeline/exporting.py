"""Write a tree to a file for other programs."""

from dataclasses import replace

from topictree.errors import InputError
from topictree.models.exports import EXPORTS
from topictree.models.tree import TopicTree
from topictree.pipeline.storage import Location


def export_tree(tree: TopicTree, file: Location, kind: str | None = None) -> None:
    """Without `kind`, the file's ending decides."""
    kind = kind or str(file).rpartition(".")[2].lower().replace("gv", "dot")
    if kind not in EXPORTS:
        raise InputError(f"The name {file} does not say which format to write. End it in .json, .csv or .dot.")
    folder, _, name = file.url.rpartition("/")
    is_in_run = any((replace(file, url=folder) / own).exists() for own in ("config.yaml", "model.safetensors"))
    if name in ("tree.json", "manifest.json", "history.json", "metrics.json") and is_in_run:
        raise InputError(f"{file} is one of a run's own files. Choose another name.")
    # Without a byte-order mark, Excel misreads UTF-8.
    file.write_bytes(EXPORTS[kind](tree).encode("utf-8-sig" if kind == "csv" else "utf-8"))
