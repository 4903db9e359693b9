"""The train stage. It reads a prepared corpus and replaces `RUN/<model>`.

Memory follows the model, one shard and `cluster.cache_mb`, never the corpus.
"""

import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from topictree.errors import InputError
from topictree.models.rank import Rank
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.evaluation.stored import drop_stale_metrics
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.staging import MANIFEST, Staging
from topictree.pipeline.storage import Location
from topictree.pipeline.summing import sum_over_shards
from topictree.pipeline.training.feed import ArrayCache, load_share
from topictree.pipeline.training.gang import run_gang
from topictree.pipeline.training.member import Member
from topictree.pipeline.training.order import Order
from topictree.pipeline.training.outputs import Identity, ModelWriter
from topictree.pipeline.training.stored import ModelManifest, StoredModel, unknown_share_of
from topictree.pipeline.training.trainer import Fit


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


def train(
    run: Run,
    name: str,
    cluster: Cluster,
    progress: Progress,
    corpus_run: Location | None = None,
    init_from: Location | None = None,
) -> TrainSummary:
    """Train one model on the run's own corpus, or on that of `corpus_run`."""
    corpus = Corpus.open(corpus_run or run.folder)
    if not corpus.manifest.split_sizes.get("train"):
        raise InputError(f"{corpus.folder} has no training document with a known word. Check corpus.split_field.")
    order = Order(run, name, corpus, None if corpus_run == run.folder else corpus_run, init_from)
    staging = run.staging(name)
    skipped = order.is_filled()
    if not skipped:
        _train_and_publish(order, staging, cluster, progress)
    run.save_settings()
    tree = StoredModel.open(run.folder, name).unnamed_tree()
    drop_stale_metrics(run.folder, name, tree.model_id)
    levels = Counter(node.level for node in tree.nodes)
    return TrainSummary(name, tree.model_id, [levels[level] for level in sorted(levels)], skipped)


def _train_and_publish(order: Order, staging: Staging, cluster: Cluster, progress: Progress) -> None:
    settings, corpus, trainer = order.run.settings, order.corpus, order.trainer
    fit, init_from = order.plan(cluster, progress)
    staging.discard()
    writer = ModelWriter(staging.draft, corpus, trainer, settings.documents)

    with progress.step(f"Training {trainer.title}", trainer.unit) as step:
        task = partial(_fit_as_rank, fit, writer, settings.cluster.cache_mb)
        results = run_gang(cluster, task, settings.cluster, trainer.uses_gpu, step.update)
    identity = results[0]
    assert identity is not None

    place = partial(writer.write_documents, identity)
    node_tokens = sum_over_shards(place, corpus, cluster, progress, f"Placing documents in {trainer.title}")
    cluster.call(partial(writer.write_tree, identity), node_tokens)

    manifest = ModelManifest(
        model=order.name,
        model_id=identity.model_id,
        weights_sha256=identity.weights_sha256,
        corpus_fingerprint=corpus.manifest.fingerprint,
        corpus_run=order.corpus_url,
        tokenizer=corpus.manifest.tokenizer,
        seed=settings.seed,
        settings=order.settings.model_dump(mode="json"),
        document_settings=settings.documents.model_dump(mode="json"),
        init_from=init_from,
        ranks=len(results),
        unknown_share=unknown_share_of(corpus),
        files=staging.draft.files(),
    )
    (staging.draft / MANIFEST).write_json(manifest.model_dump(mode="json"))
    old = StoredModel.find(order.run.folder, order.name)
    if old and (retired := old.make_way_for(identity.model_id)):
        progress.note(f"The new model has other nodes, so your names are now in {retired}.")
    staging.publish()


def _fit_as_rank(fit: Fit, writer: ModelWriter, cache_mb: int, member: Member) -> Identity | None:
    with tempfile.TemporaryDirectory(dir=member.local_directory) as folder:
        cache = ArrayCache(Path(folder), cache_mb * 2**20)
        training, validation = load_share(writer.corpus, member.group.rank, member.group.size, cache)
        model, history = fit(Rank(training, validation, member.group, member.device, cache, member.report))
    return writer.write_model(model, history) if member.group.rank == 0 else None
