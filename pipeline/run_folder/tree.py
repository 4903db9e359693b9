"""A model's tree.json, nodes.parquet and names.csv. A changed tree.json is used only once `train` has adopted it."""

import hashlib
import re
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import pyarrow as pa

from topictree.errors import Cure, InputError, Training
from topictree.models.tree.exports import as_csv, unguarded
from topictree.models.tree.shape import Shape
from topictree.models.tree.tree import FORMAT, Node, TopicTree
from topictree.pipeline.sources.side_files import read_columns
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.manifests import require_format

NAMES = "names.csv"
_ID = re.compile(r"(\d{1,10})([.,]0*)?")  # a spreadsheet may show 7 as 7.00
_NODE_KEYS = {field.name for field in fields(Node)}
_NODE_SCHEMA = pa.schema(
    {
        "model_id": pa.string(),
        "id": pa.int32(),
        "parent": pa.int32(),
        "level": pa.int32(),
        "label": pa.string(),
        "share": pa.float64(),
        "words": pa.list_(pa.string()),
        "weights": pa.list_(pa.float64()),
        "topics": pa.list_(pa.int32()),
        "stability": pa.float64(),
        "title": pa.string(),
        "terms": pa.list_(pa.string()),
        "documents": pa.int64(),
    }
)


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


def write_tree(tree: TopicTree, folder: Location) -> None:
    (folder / "tree.json").write_json(tree.to_json())
    nodes = [{"model_id": tree.model_id, **asdict(node)} for node in tree.nodes]
    (folder / "nodes.parquet").write_table(pa.Table.from_pylist(nodes, _NODE_SCHEMA))


@dataclass(frozen=True)
class StoredTree:
    folder: Location
    model_id: str
    revision: str | None
    """That of the tree in which the documents were placed. A manifest of format 1 leaves it to nodes.parquet."""
    training: Training

    def read(self) -> TopicTree:
        if tree := self._unchanged():
            return tree
        self.wanted_shape()
        raise InputError(
            f"{self._file} has been changed since the documents were placed in it.",
            Cure("To adopt it, run {} as before; the weights are kept.", self.training),
        )

    def is_changed(self) -> bool:
        try:
            return self._unchanged() is None
        except InputError:
            return True

    def wanted_shape(self) -> Shape | None:
        """As tree.json has it now. Without that file, as it was last adopted, if that is known."""
        if not self._file.exists():
            return self._adopted().shape if self._table.exists() else None
        if tree := self._unchanged():
            return tree.shape
        adopted, nodes = self._adopted(), self._stored().get("nodes")
        try:
            if not isinstance(nodes, list) or not all(isinstance(node, dict) for node in nodes):
                raise ValueError("must have a list of objects under `nodes`")
            shape = Shape.of_nodes(nodes, sum(len(node.topics) for node in adopted.nodes))
            _refuse_other_edits(nodes, shape, adopted)
        except ValueError as problem:
            raise InputError(f"{self._file} {problem}. Correct it, or delete it and train the model again.") from None
        return shape

    @property
    def _file(self) -> Location:
        return self.folder / "tree.json"

    @property
    def _table(self) -> Location:
        return self.folder / "nodes.parquet"

    def _stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = self._file.read_json()
        require_format(stored, FORMAT, self._file)
        if stored.get("model_id") != self.model_id:
            raise InputError(f"{self._file} is another model's. Delete it and train the model again.")
        return stored

    def _unchanged(self) -> TopicTree | None:
        try:
            tree = TopicTree.from_json(stored := self._stored())
        except (AttributeError, KeyError, TypeError):
            return None
        known = self.revision or (self._adopted().revision if self._table.exists() else tree.revision)
        has_more = any(node[key] is not None for node in stored["nodes"] for key in node.keys() - _NODE_KEYS)
        return tree if tree.revision == known and not has_more else None

    def _adopted(self) -> TopicTree:
        return TopicTree.from_json({"model_id": self.model_id, "nodes": self._table.read_table().to_pylist()})


def _refuse_other_edits(nodes: list[dict[str, Any]], shape: Shape, adopted: TopicTree) -> None:
    """They would be lost in silence, as all but the shape is worked out again."""
    rule = "only `id`, `parent` and `topics` can be changed"
    topics_of = dict(zip(shape.ids, shape.topics, strict=True))
    by_first_topic = {node.topics[0]: node for node in adopted.nodes if node.topics}
    for node in nodes:
        own, before = topics_of[node["id"]], dict.fromkeys(["name", *sorted(node.keys() - _NODE_KEYS)])
        if not own:
            before["label"] = None
        elif kin := by_first_topic.get(own[0]):  # whatever its id has become
            if own == kin.topics:
                before |= {key: getattr(kin, key) for key in ("words", "weights", "share", "label", "stability")}
            elif kin.label or node.get("label") not in [other.label for other in adopted.nodes]:
                before["label"] = kin.label  # a merged node has its first label, and other words
        if key := next((key for key, value in before.items() if node.get(key, value) != value), None):
            raise ValueError(f"changes the {key} of node {node['id']}, but {rule}; names belong in {NAMES}")
    was = adopted.shape
    if (shape.ids, shape.parents.tolist(), shape.topics) == (was.ids, was.parents.tolist(), was.topics):
        raise ValueError(f"has been changed, though not in its shape, and {rule}")
