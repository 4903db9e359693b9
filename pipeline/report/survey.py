"""What the report can learn without the cluster. It is all that the rest depends on, so it decides staleness."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import yaml

from topictree.errors import InputError
from topictree.models.fitted import History
from topictree.models.tree import TopicTree
from topictree.pipeline.configuration import render_config
from topictree.pipeline.corpus.provenance import Provenance
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.evaluation.stored import read_metrics
from topictree.pipeline.run import Run, fingerprint
from topictree.pipeline.training.stored import MODEL_NAMES, StoredModel

_SCORING_ADVICE = "Run `topictree evaluate RUN`, then `topictree report RUN`."


@contextmanager
def noting_absence(part: str, missing: list[str]) -> Iterator[None]:
    """A part that cannot be read is left out, with the reason, and the report goes on."""
    try:
        yield
    except InputError as error:
        missing.append(f"No {part}: {error}")


@dataclass
class ModelSurvey:
    stored: StoredModel
    tree: TopicTree
    corpus: Corpus | None = None
    metrics: dict[str, Any] | None = None
    history: History = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, stored: StoredModel) -> Self:
        survey = cls(stored, stored.unnamed_tree())
        with noting_absence("names", survey.missing):
            survey.tree = stored.tree()
        with noting_absence("excerpts or corpus summary", survey.missing):
            survey.corpus = stored.corpus(run)
        with noting_absence("scores", survey.missing):
            survey.metrics = _current_metrics(run, stored)
            if "by_node" not in survey.metrics:
                survey.missing.append(f"No scores for each node: metrics.json predates them. {_SCORING_ADVICE}")
        with noting_absence("training curves", survey.missing):
            survey.history = stored.history()
        return survey


@dataclass(frozen=True)
class Survey:
    models: list[ModelSurvey]
    corpora: dict[str, dict[str, Any]]
    """By fingerprint: a model may have been trained on another run's."""
    settings: dict[str, Any]
    missing: list[str]

    @classmethod
    def of(cls, run: Run) -> Self:
        models: list[ModelSurvey] = []
        missing: list[str] = []
        for name in MODEL_NAMES:
            with noting_absence(f"{name} tree", missing):
                if stored := StoredModel.find(run.folder, name):
                    models.append(ModelSurvey.of(run, stored))
        if not models:
            StoredModel.open_all(run.folder)[0].unnamed_tree()  # raises the reason
        corpora = {model.corpus.manifest.fingerprint: _describe(model.corpus) for model in models if model.corpus}
        if len(models) < len(MODEL_NAMES) and not missing and any(corpus["labels"] for corpus in corpora.values()):
            (absent,) = set(MODEL_NAMES) - {models[0].stored.manifest.model}
            missing.append(f"No {absent} tree: it is not trained. Run `topictree train RUN --model {absent}`.")
        return cls(models, corpora, _settings(run, models), missing)

    def fingerprint(self) -> str:
        models = [
            (model.stored.manifest.model_dump(), [node.name for node in model.tree.nodes], model.metrics, model.missing)
            for model in self.models
        ]
        return fingerprint(models, self.corpora, self.settings, self.missing)


def _current_metrics(run: Run, model: StoredModel) -> dict[str, Any]:
    entry = read_metrics(run.folder).get(model.manifest.model)
    if entry is None or entry.get("model_id") != model.manifest.model_id:
        state = "has not been scored" if entry is None else "is newer than metrics.json"
        raise InputError(f"this model {state}. {_SCORING_ADVICE}")
    return entry


def _describe(corpus: Corpus) -> dict[str, Any]:
    manifest = corpus.manifest
    described = {
        "documents": corpus.rows,
        "splits": manifest.split_sizes,
        "words": manifest.vocabulary_size,
        "labels": manifest.label_count,
        "keptFields": manifest.kept_fields,
    }
    if provenance := Provenance.read(corpus.folder):
        described |= {"sources": provenance.sources, "prepared": asdict(provenance.summary)}
    return described


def _settings(run: Run, models: list[ModelSurvey]) -> dict[str, Any]:
    """As config.yaml has them, and so without credentials; but for each model, those that it was trained with."""
    stored: dict[str, Any] = yaml.safe_load(render_config(run.settings, run.given))
    for name in ("format", *MODEL_NAMES):
        del stored[name]
    return stored | {model.stored.manifest.model: model.stored.manifest.settings for model in models}
