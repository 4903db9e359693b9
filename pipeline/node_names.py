"""`names.csv` in a model's folder: what the user calls its nodes."""

import hashlib
import re
from collections.abc import Container, Mapping
from dataclasses import replace

from topictree.errors import InputError
from topictree.models.exports import as_csv, unguarded
from topictree.models.tree import TopicTree
from topictree.pipeline.corpus.reading.side_files import read_columns
from topictree.pipeline.storage import Location

NAMES = "names.csv"
_ID = re.compile(r"(\d{1,10})([.,]0*)?")  # a spreadsheet may show 7 as 7.00


def with_names(tree: TopicTree, folder: Location) -> TopicTree:
    names = read_names(folder, tree.model_id, tree.rows)
    return replace(tree, nodes=[replace(node, name=names.get(node.id)) for node in tree.nodes])


def read_names(folder: Location, own_model_id: str, ids: Container[int]) -> dict[int, str]:
    file, names = folder / NAMES, dict[int, str]()
    for line, (node, name, model_id) in read_columns(file, ["id", "name"], ["model_id"]) if file.exists() else ():
        if not name:
            continue
        # A spreadsheet spoils a hash that looks like a number, so only an intact one counts.
        if re.fullmatch(r"[0-9a-f]{16}", model_id) and model_id != own_model_id:
            raise InputError(f"{file}, line {line}, names a node of another model, {model_id}. Move the file away.")
        found = _ID.fullmatch(node)
        if not found or int(found[1]) not in ids:
            raise InputError(f"{file}, line {line}, has the id {node!r}, which no node of the tree has.")
        if names.setdefault(int(found[1]), unguarded(name)) != unguarded(name):
            raise InputError(f"{file}, line {line}, gives node {found[1]} a second name. Keep one.")
    return names


def write_names(tree: TopicTree, folder: Location, changes: Mapping[int, str | None]) -> None:
    """The tree's names with these changes, in which None takes a name away."""
    if (folder / NAMES).exists() and (folder / NAMES).read_bytes() != _as_file(tree, {}):
        set_names_aside(folder)  # it may hold columns and rows of the user's own
    (folder / NAMES).write_bytes(_as_file(tree, changes))


def set_names_aside(folder: Location) -> Location | None:
    """Copy the file to a name of its own, which is returned if there was one."""
    if not (folder / NAMES).exists():
        return None
    content = (folder / NAMES).read_bytes()
    kept = folder / f"names-{hashlib.sha256(content).hexdigest()[:8]}.csv"
    kept.write_bytes(content)
    return kept


def _as_file(tree: TopicTree, changes: Mapping[int, str | None]) -> bytes:
    names = {node.id: node.name for node in tree.nodes} | dict(changes)
    rows = [[node, name, tree.model_id] for node, name in names.items() if name]
    return as_csv(["id", "name", "model_id"], rows).encode("utf-8-sig")
