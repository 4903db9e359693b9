"""The train stage. It reads a prepared corpus and replaces `RUN/<model>`.

Memory follows the model, one shard and `cluster.cache_mb`, never the corpus.
"""

import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from topictree.errors import InputError
from topictree.models.rank import Rank
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.evaluation.stored import drop_stale_metrics
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run, fingerprint
from topictree.pipeline.staging import MANIFEST
from topictree.pipeline.storage import Location
from topictree.pipeline.summing import sum_over_shards
from topictree.pipeline.training.feed import ArrayCache, load_share
from topictree.pipeline.training.gang import run_gang
from topictree.pipeline.training.member import Member
from topictree.pipeline.training.outputs import Identity, ModelWriter
from topictree.pipeline.training.stored import MODEL_NAMES, ModelManifest, StoredModel
from topictree.pipeline.training.trainer import Fit, Trainer


@dataclass(frozen=True)
class TrainSummary:
    model: str
    model_id: str
    nodes_by_level: list[int]
    skipped: bool

    def as_text(self) -> str:
        levels = " + ".join(map(str, self.nodes_by_level))
        unchanged = " (up to date)" if self.skipped else ""
        return f"{self.model}: {sum(self.nodes_by_level)} nodes, by level {levels}{unchanged}."


def trainer_for(name: str) -> Trainer:
    if name not in MODEL_NAMES:
        raise InputError(f"There is no model {name!r}. Choose {' or '.join(MODEL_NAMES)}.")
    trainer: Trainer = import_module(f"topictree.pipeline.training.{name}").TRAINER
    return trainer


def models_for(corpus: Corpus) -> list[str]:
    """The models that a corpus can train."""
    return ["ntsntm", "treelad"] if corpus.manifest.label_count else ["ntsntm"]


def is_up_to_date(run: Run, name: str, corpus: Corpus) -> bool:
    model = StoredModel.find(run.folder, name)
    return model is not None and model.manifest.fingerprint == _fingerprint(run, name, corpus) and model.is_whole()


def train(
    run: Run, name: str, cluster: Cluster, progress: Progress, corpus_run: Location | None = None
) -> TrainSummary:
    """Train one model on the run's own corpus, or on that of `corpus_run`."""
    trainer = trainer_for(name)
    corpus = Corpus.open(corpus_run or run.folder)
    if not corpus.manifest.split_sizes.get("train"):
        raise InputError(f"{corpus.folder} has no training document with a known word. Check corpus.split_field.")
    skipped = is_up_to_date(run, name, corpus)
    if not skipped:
        _train_and_publish(run, name, trainer, corpus, corpus_run, cluster, progress)
    run.save_settings()
    tree = StoredModel.open(run.folder, name).tree()
    drop_stale_metrics(run.folder, name, tree.model_id)
    levels = Counter(node.level for node in tree.nodes)
    return TrainSummary(name, tree.model_id, [levels[level] for level in sorted(levels)], skipped)


def _train_and_publish(
    run: Run,
    name: str,
    trainer: Trainer,
    corpus: Corpus,
    corpus_run: Location | None,
    cluster: Cluster,
    progress: Progress,
) -> None:
    settings = run.settings
    fit = trainer.plan(corpus, settings, cluster, progress)
    staging = run.staging(name)
    staging.discard()
    writer = ModelWriter(staging.draft, corpus, trainer, settings.documents)

    with progress.step(f"Training {trainer.title}", trainer.unit) as step:
        task = partial(_fit_as_rank, fit, writer, settings.cluster.cache_mb)
        results = run_gang(cluster, task, settings.cluster, trainer.uses_gpu, step.update)
    identity = results[0]
    assert identity is not None

    place = partial(writer.write_documents, identity.model_id)
    node_tokens = sum_over_shards(place, corpus, cluster, progress, f"Placing documents in {trainer.title}")
    cluster.client.submit(writer.write_tree, identity.model_id, node_tokens, pure=False).result()

    manifest = ModelManifest(
        model=name,
        model_id=identity.model_id,
        weights_sha256=identity.weights_sha256,
        fingerprint=_fingerprint(run, name, corpus),
        corpus_fingerprint=corpus.manifest.fingerprint,
        corpus_run=None if corpus_run in (None, run.folder) else str(corpus_run),
        tokenizer=corpus.manifest.tokenizer,
        seed=settings.seed,
        settings=getattr(settings, name).model_dump(mode="json"),
        ranks=len(results),
        files=staging.draft.files(),
    )
    (staging.draft / MANIFEST).write_json(manifest.model_dump(mode="json"))
    staging.publish()


def _fit_as_rank(fit: Fit, writer: ModelWriter, cache_mb: int, member: Member) -> Identity | None:
    with tempfile.TemporaryDirectory(dir=member.local_directory) as folder:
        cache = ArrayCache(Path(folder), cache_mb * 2**20)
        training, validation = load_share(writer.corpus, member.group.rank, member.group.size, cache)
        model, history = fit(Rank(training, validation, member.group, member.device, cache, member.report))
    return writer.write_model(model, history) if member.group.rank == 0 else None


def _fingerprint(run: Run, name: str, corpus: Corpus) -> str:
    settings = run.settings.model_dump(mode="json", include={"seed", name, "documents"})
    return fingerprint(corpus.manifest.fingerprint, settings)
