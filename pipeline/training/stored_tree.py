"""tree.json and nodes.parquet. A tree.json that was changed by hand is used only once `train` has taken it whole."""

from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from topictree.errors import Cure, InputError, Training
from topictree.models.shape import Shape
from topictree.models.tree import FORMAT, TopicTree
from topictree.pipeline.node_names import NAMES
from topictree.pipeline.storage import Location, require_format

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
    }
)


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
            for node in nodes:
                _refuse_other_edits(
                    node, asdict(adopted[node["id"]]) if node["id"] in adopted.rows else {"label": None}
                )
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
            tree = TopicTree.from_json(self._stored())
        except (AttributeError, KeyError, TypeError):
            return None
        known = self.revision or (self._adopted().revision if self._table.exists() else tree.revision)
        return tree if tree.revision == known else None

    def _adopted(self) -> TopicTree:
        return TopicTree.from_json({"model_id": self.model_id, "nodes": self._table.read_table().to_pylist()})


def _refuse_other_edits(node: dict[str, Any], adopted: dict[str, Any]) -> None:
    """They would be lost in silence, as all but the shape is worked out again."""
    for key, before in (adopted | {"name": None}).items():
        if key in ("label", "words", "weights", "name") and node.get(key, before) != before:
            raise ValueError(
                f"changes the {key} of node {node['id']}, but only `id`, `parent` and `topics` can be changed; "
                f"names belong in {NAMES}"
            )
