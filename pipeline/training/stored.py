"""A trained model's folder, which holds all that is needed to place new documents."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from topictree.errors import InputError
from topictree.models import tree
from topictree.models.fitted import History
from topictree.models.tree import TopicTree
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.run import Run
from topictree.pipeline.staging import Staging
from topictree.pipeline.storage import Location, require_format

FORMAT = 1
MODEL_NAMES = ("ntsntm", "treelad")
WEIGHTS = "model.safetensors"
TREE = "tree.json"
HISTORY = "history.json"


class ModelManifest(BaseModel, frozen=True, protected_namespaces=()):
    format: int = FORMAT
    model: str
    model_id: str
    weights_sha256: str
    corpus_fingerprint: str
    corpus_run: str | None
    """The run folder whose shards it was trained on, if not its own."""
    tokenizer: dict[str, Any]
    seed: int
    settings: dict[str, Any]
    document_settings: dict[str, Any]
    init_from: str | None
    """The id of the model from which training started, if any."""
    ranks: int
    files: list[str]


@dataclass(frozen=True)
class StoredModel:
    folder: Location
    manifest: ModelManifest

    @classmethod
    def open(cls, run: Location, name: str) -> Self:
        model = cls.find(run, name)
        if model is None:
            raise InputError(f"{run} holds no {name} model. Run `topictree train {run} --model {name}` first.")
        return model

    @classmethod
    def open_all(cls, run: Location) -> list[Self]:
        models = [model for name in MODEL_NAMES if (model := cls.find(run, name))]
        if not models:
            raise InputError(f"{run} holds no trained model. Check the path, or run `topictree train {run}` first.")
        return models

    @classmethod
    def find(cls, run: Location, name: str) -> Self | None:
        staging = Staging(run, name)
        manifest = staging.read_manifest(ModelManifest, FORMAT)
        return None if manifest is None else cls(staging.result, manifest)

    def corpus(self, run: Run) -> Corpus:
        """The corpus that it was trained on. Raises if that is gone, or has since been prepared differently."""
        elsewhere = self.manifest.corpus_run
        corpus = Corpus.open(run.folder if elsewhere is None else run.locate(elsewhere))
        if corpus.manifest.fingerprint != self.manifest.corpus_fingerprint:
            raise InputError(
                f"{self.folder} was trained before {corpus.folder} was prepared differently. Delete it, "
                f"or run `topictree train {run.folder} --model {self.manifest.model}` again."
            )
        return corpus

    def missing_files(self) -> set[str]:
        return set(self.manifest.files) - set(self.folder.files())

    def arrays(self) -> dict[str, NDArray[Any]]:
        return read_arrays(self.folder, self.manifest.weights_sha256)

    def history(self) -> History:
        file = self.folder / HISTORY
        stored = file.read_json()
        require_format(stored, FORMAT, file)
        return list(stored["history"])

    def words(self) -> list[str]:
        return list((self.folder / "vocabulary.parquet").read_table()["word"].to_pylist())

    def tree(self) -> TopicTree:
        file = self.folder / TREE
        stored = file.read_json()
        require_format(stored, tree.FORMAT, file)
        try:
            return TopicTree.from_json(stored)
        except (KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged. Delete it and train the model again.") from error


def read_arrays(folder: Location, sha256: str) -> dict[str, NDArray[Any]]:
    file = folder / WEIGHTS
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{file} is cut short, damaged or overwritten. Copy it again, or train the model again.")
    return safetensors.numpy.load(content)
