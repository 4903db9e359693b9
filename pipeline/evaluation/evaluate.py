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
    metrics = read_metrics(run.folder)
    skipped = True
    current = _models_with_their_corpus(run, progress)
    for model, corpus in current:
        name = model.manifest.model
        if metrics.get(name, {}).get("model_id") == model.manifest.model_id:
            continue
        skipped = False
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
    if not skipped:
        write_metrics(run.folder, metrics)
    run.save_settings()
    return EvaluateSummary({model.manifest.model: metrics[model.manifest.model] for model, _ in current}, skipped)


def _models_with_their_corpus(run: Run, progress: Progress) -> list[tuple[StoredModel, Corpus]]:
    """A model whose corpus has since been prepared differently is left out, and is an error if it is the only one."""
    current, complaints = [], []
    for model in StoredModel.open_all(run.folder):
        name, elsewhere = model.manifest.model, model.manifest.corpus_run
        corpus = Corpus.open(run.folder if elsewhere is None else run.locate(elsewhere))
        if corpus.manifest.fingerprint == model.manifest.corpus_fingerprint:
            current.append((model, corpus))
        else:
            complaints.append(
                f"{model.folder} was trained before {corpus.folder} was prepared differently, so it cannot be scored. "
                f"Run `topictree train {run.folder} --model {name}` again."
            )
    if not current:
        raise InputError(complaints[0])
    for complaint in complaints:
        progress.note(complaint)
    return current
