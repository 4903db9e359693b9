"""A trained model's folder, which holds all that is needed to place new documents."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from topictree.errors import InputError
from topictree.models import tree
from topictree.models.tree import TopicTree
from topictree.pipeline.staging import MANIFEST, Staging
from topictree.pipeline.storage import Location, require_format

FORMAT = 1
MODEL_NAMES = ("ntsntm", "treelad")
WEIGHTS = "model.safetensors"
TREE = "tree.json"


class ModelManifest(BaseModel, frozen=True, protected_namespaces=()):
    format: int = FORMAT
    model: str
    model_id: str
    weights_sha256: str
    fingerprint: str
    """Of the corpus, the seed and the settings that made this folder."""
    corpus_fingerprint: str
    corpus_run: str | None
    """The run folder whose shards it was trained on, if not its own."""
    tokenizer: dict[str, Any]
    seed: int
    settings: dict[str, Any]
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
        staging.finish_publishing()
        file = staging.result / MANIFEST
        if not file.exists():
            return None
        stored = file.read_json()
        require_format(stored, FORMAT, file)
        try:
            return cls(staging.result, ModelManifest.model_validate(stored))
        except ValidationError as error:
            raise InputError(f"{file} is damaged. Delete it and train the model again.") from error

    def is_whole(self) -> bool:
        return set(self.manifest.files) <= set(self.folder.files())

    def tree(self) -> TopicTree:
        file = self.folder / TREE
        stored = file.read_json()
        require_format(stored, tree.FORMAT, file)
        try:
            return TopicTree.from_json(stored)
        except (KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged. Delete it and train the model again.") from error
