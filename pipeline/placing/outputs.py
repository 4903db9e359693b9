"""Write a model's folder. These functions run on workers, so that no document reaches the client."""

import hashlib
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from topictree.models.tree.fitted import FittedModel, History
from topictree.models.tree.shape import Shape
from topictree.models.tree.tree import TopicTree
from topictree.pipeline.placing.placement import Placer
from topictree.pipeline.run_folder.corpus import Corpus, Shard
from topictree.pipeline.run_folder.model import (
    HISTORY,
    WEIGHTS,
    WEIGHTS_FORMAT,
    StoredModel,
    load_model,
    model_id_of,
    read_arrays,
)
from topictree.pipeline.run_folder.tree import write_tree
from topictree.pipeline.settings.sections import DocumentSettings
from topictree.pipeline.storage.location import Location


@dataclass(frozen=True)
class Identity:
    model_id: str
    weights_sha256: str


@dataclass(frozen=True)
class ModelWriter:
    folder: Location
    corpus: Corpus
    name: str
    settings: DocumentSettings

    def write_model(self, model: FittedModel, history: History) -> Identity:
        arrays = {name: np.array(array, order="C", copy=None) for name, array in model.to_arrays().items()}
        weights = safetensors.numpy.save(arrays, metadata={"topictree_format": str(WEIGHTS_FORMAT)})
        (self.folder / WEIGHTS).write_bytes(weights)
        (self.folder / HISTORY).write_json({"format": WEIGHTS_FORMAT, "history": history})
        vocabulary, labels = self.corpus.vocabulary(), self.corpus.labels()
        (self.folder / "vocabulary.parquet").write_table(vocabulary)
        (self.folder / "labels.parquet").write_table(labels)
        checksum = hashlib.sha256(weights).hexdigest()
        return Identity(model_id_of(checksum, vocabulary["word"], labels["label"]), checksum)

    def copy_model(self, model: StoredModel) -> Identity:
        """Byte for byte, so that it keeps its id, and with that the user's names."""
        for name in (WEIGHTS, HISTORY, "vocabulary.parquet", "labels.parquet"):
            (self.folder / name).write_bytes((model.folder / name).read_bytes())
        return Identity(model.manifest.model_id, model.manifest.weights_sha256)

    def holds(self, identity: Identity) -> bool:
        """Whether all that `write_model` wrote is still sound. A file that cannot be read raises an InputError."""
        read_arrays(self.folder, identity.weights_sha256)
        (self.folder / HISTORY).read_json()
        words, labels = ((self.folder / f"{name}.parquet").read_table() for name in ("vocabulary", "labels"))
        return model_id_of(identity.weights_sha256, words["word"], labels["label"]) == identity.model_id

    def write_documents(self, identity: Identity, shape: Shape | None, shard: Shard) -> NDArray[np.float64]:
        """Returns how many of the shard's tokens each topic explains. Without `shape`, the tree is the model's own."""
        model, kept_fields = self._stored_model(identity), self.corpus.manifest.kept_fields
        labels, shape = self.corpus.labels()["label"].combine_chunks(), shape or Shape.of_model(model.topics())
        placer = Placer(model, identity.model_id, shape, labels, kept_fields, self.settings)
        placed = placer.place(self.corpus.read_shard(shard), self.corpus.has_parts)
        (self.folder / "documents" / shard.name).write_table(placed.documents)
        if placed.parts is not None:
            (self.folder / "parts" / shard.name).write_table(placed.parts)
        return placed.topic_tokens

    def write_tree(self, identity: Identity, shape: Shape | None, topic_tokens: NDArray[np.float64]) -> str:
        """Returns its revision."""
        words, labels = self.corpus.vocabulary()["word"].to_pylist(), self.corpus.labels()["label"].to_pylist()
        topics, shares = self._stored_model(identity).topics(), (topic_tokens / topic_tokens.sum()).tolist()
        tree = TopicTree.from_topics(identity.model_id, topics, shares, words, labels, shape)
        write_tree(tree, self.folder)
        return tree.revision

    def _stored_model(self, identity: Identity) -> FittedModel:
        """Results come from the model as it was stored, so that they equal what it gives when reloaded."""
        return load_model(self.name, read_arrays(self.folder, identity.weights_sha256))
