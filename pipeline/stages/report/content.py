"""One model as the page's scripts read it. The parts that need documents or weights are made on the cluster."""

import re
from typing import Any

from topictree.models.tree.word_lists import DistinctWords, distinct_words
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.placing.fields import field_shares
from topictree.pipeline.placing.placed import typical_documents
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.settings.sections import ReportSettings
from topictree.pipeline.stages.report.inputs import ModelInputs, noting_absence

_WORDS_CHARTED = 10
_DOCUMENTS_FOR_A_NODE = 5
_DOCUMENTS_FOR_A_TREE = 10_000
_EXCERPT_LENGTH = 240
_RULED_LINE = re.compile(r"([-=_~*#])\1{3,}")


def model_content(model: ModelInputs, settings: ReportSettings, cluster: Cluster, progress: Progress) -> dict[str, Any]:
    """Nodes are stored by column, each a list in the tree's order, so that keys are not repeated.

    What cannot be made is added to `model.missing`.
    """
    nodes, manifest, missing = model.tree.nodes, model.stored.manifest, model.missing
    metrics = dict(model.metrics or {})
    coherence = {entry["id"]: entry.get("npmi") for entry in metrics.pop("by_node", [])}
    content: dict[str, Any] = {
        "name": manifest.model,
        "id": manifest.model_id,
        "corpus": manifest.corpus_fingerprint if model.corpus else None,
        "metrics": metrics or None,
        "history": model.history,
        "missing": missing,
        "fields": [],
        "nodes": {
            "id": [node.id for node in nodes],
            "parent": [node.parent for node in nodes],
            "name": [node.name for node in nodes],
            "label": [node.label for node in nodes],
            "share": [_brief(node.share, 5) for node in nodes],
            "words": [node.words for node in nodes],
            "weights": [[_brief(weight) for weight in node.weights[:_WORDS_CHARTED]] for node in nodes],
            "npmi": [_brief(coherence.get(node.id)) for node in nodes],
        },
    }
    with noting_absence("distinct words", missing):
        distinct = cluster.call(_distinct_words, model.stored)
        content["nodes"]["distinct"] = [[(word, _brief(ratio, 2)) for word, ratio in words] for words in distinct]
    with noting_absence("typical documents", missing):
        content["nodes"]["typical"], content["documents"] = _typical(model, settings, cluster, progress)
    with noting_absence("shares by kept field", missing):
        content["fields"] = field_shares(model.stored, model.tree, cluster, progress)
    return content


def _distinct_words(model: StoredModel) -> list[DistinctWords]:
    words, _ = model.verified_names()
    return distinct_words(
        model.unnamed_tree().shape.parents, model.word_probabilities(), words.to_pylist(), _WORDS_CHARTED
    )


def _typical(
    model: ModelInputs, settings: ReportSettings, cluster: Cluster, progress: Progress
) -> tuple[list[list[tuple[int, float | None]]], list[tuple[str, str]]]:
    """For each node its documents' numbers and weights, and each of those documents once."""
    affordable = min(_DOCUMENTS_FOR_A_NODE, max(1, _DOCUMENTS_FOR_A_TREE // len(model.tree.nodes)))
    count = affordable if settings.documents is None else settings.documents
    by_node: list[list[tuple[int, float | None]]] = [[] for _ in model.tree.nodes]
    numbers: dict[tuple[str, str], int] = {}
    for row in typical_documents(model.stored, model.corpus, cluster, progress, count).to_pylist() if count else []:
        document = (row["id"], _shortened(row["excerpt"] or "") if settings.excerpts else "")
        by_node[model.tree.rows[row["node_id"]]].append(
            (numbers.setdefault(document, len(numbers)), _brief(row["weight"], 2))
        )
    return by_node, list(numbers)


def _shortened(excerpt: str) -> str:
    text = _RULED_LINE.sub(r"\1\1\1", " ".join(excerpt.split()))
    if len(text) <= _EXCERPT_LENGTH:
        return text
    space = text.rfind(" ", _EXCERPT_LENGTH // 2, _EXCERPT_LENGTH)  # some scripts have none
    return f"{text[: _EXCERPT_LENGTH if space < 0 else space]}…"


def _brief(number: float | None, digits: int = 3) -> float | None:
    return None if number is None else float(f"{number:.{digits}g}")
