"""`names.csv` in a model's folder: what the user calls its nodes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from topictree.errors import InputError
from topictree.models.exports import as_csv, unguarded
from topictree.models.tree import TopicTree
from topictree.pipeline.corpus.reading.side_files import read_columns
from topictree.pipeline.storage import Location

NAMES = "names.csv"
_ID = re.compile(r"(\d{1,9})([.,]0*)?")  # a spreadsheet may show 7 as 7.00


def with_names(tree: TopicTree, folder: Location) -> TopicTree:
    file = folder / NAMES
    if not file.exists():
        return tree
    names: dict[int, str] = {}
    for line, (node, name, model_id) in read_columns(file, ["id", "name"], ["model_id"]):
        if not name:
            continue
        # A spreadsheet spoils a hash that looks like a number, so only an intact one counts.
        if re.fullmatch(r"[0-9a-f]{16}", model_id) and model_id != tree.model_id:
            raise InputError(f"{file}, line {line}, names a node of another model, {model_id}. Move the file away.")
        found = _ID.fullmatch(node)
        if not found or int(found[1]) >= len(tree.nodes):
            raise InputError(f"{file}, line {line}, has the id {node!r}, but ids run from 0 to {len(tree.nodes) - 1}.")
        if names.setdefault(int(found[1]), unguarded(name)) != unguarded(name):
            raise InputError(f"{file}, line {line}, gives node {found[1]} a second name. Keep one.")
    return replace(tree, nodes=[replace(node, name=names.get(node.id)) for node in tree.nodes])


def write_names(tree: TopicTree, folder: Location, changes: Mapping[int, str | None]) -> None:
    """The tree's names with these changes, in which None takes a name away."""
    names = {node.id: node.name for node in tree.nodes} | dict(changes)
    rows = [[node, name] for node, name in names.items() if name]
    (folder / NAMES).write_bytes(as_csv(["id", "name"], rows).encode("utf-8-sig"))
