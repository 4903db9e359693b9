"""The evaluate stage. It reads the trees and their corpus, and writes metrics.json.

Memory follows one shard and the pairs of words that the trees ask for.
"""

from dataclasses import dataclass

from topictree.errors import InputError
from topictree.models.metrics import TOP_SIZES, pairs_needed, score_tree
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.evaluation.counting import count_reference
from topictree.pipeline.evaluation.stored import FORMAT, Metrics, read_metrics, write_metrics
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.training.stored import StoredModel

_HEADINGS = {"npmi": "NPMI", "clnpmi": "CLNPMI", "topic_uniqueness": "TU", "overlap_rate": "OR"}


@dataclass(frozen=True)
class EvaluateSummary:
    metrics: Metrics
    skipped: bool

    def as_text(self) -> str:
        rows = [["", *_HEADINGS.values()]]
        for name, entry in self.metrics.items():
            rows.append([name, *("-" if entry[key] is None else f"{entry[key]:.3f}" for key in _HEADINGS)])
        return "\n".join(f"{row[0]:<8}" + "".join(f"{cell:>8}" for cell in row[1:]) for row in rows)


def evaluate(run: Run, cluster: Cluster, progress: Progress) -> EvaluateSummary:
    """Score each of the run's models on the corpus that it was trained on."""
    earlier = read_metrics(run.folder)
    metrics: Metrics = {}
    for model, corpus in _models_with_their_corpus(run, progress):
        name = model.manifest.model
        if earlier.get(name, {}).get("model_id") == model.manifest.model_id:
            metrics[name] = earlier[name]
            continue
        tree = model.tree()
        reference = count_reference(corpus, pairs_needed(tree), cluster, progress)
        metrics[name] = {
            "format": FORMAT,
            "model_id": tree.model_id,
            "nodes": len(tree.nodes),
            **score_tree(tree, reference),
            "reference": {
                "corpus_fingerprint": corpus.manifest.fingerprint,
                "split": "all",
                "documents": reference.documents,
                "cooccurrence": "document",
                "top_words": list(TOP_SIZES),
            },
        }
    if metrics != earlier:
        write_metrics(run.folder, metrics)
    run.save_settings()
    return EvaluateSummary(metrics, skipped=metrics == earlier)


def _models_with_their_corpus(run: Run, progress: Progress) -> list[tuple[StoredModel, Corpus]]:
    """A model that has lost its corpus is left out, and is an error if it is the only one."""
    current, complaints = [], []
    for model in StoredModel.open_all(run.folder):
        try:
            current.append((model, model.corpus(run)))
        except InputError as complaint:
            complaints.append(complaint)
    if not current:
        raise complaints[0]
    for error in complaints:
        progress.note(f"Not scored: {error}")
    return current
