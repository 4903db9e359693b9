"""metrics.json: an entry for each model, which names the model that it describes."""

from typing import Any

from topictree.models.tree import TopicTree
from topictree.pipeline.report_file import mark_report_stale
from topictree.pipeline.storage import Location, require_format

FORMAT = 2
_FILE = "metrics.json"

Metrics = dict[str, dict[str, Any]]
"""By model name. The format version is inside each entry, so that the file's keys are just the models."""


def read_metrics(run: Location) -> Metrics:
    file = run / _FILE
    stored = file.read_json() if file.exists() else {}
    for entry in stored.values() if isinstance(stored, dict) else [stored]:
        require_format(entry, FORMAT, file)
    return dict(stored)


def write_metrics(run: Location, metrics: Metrics) -> None:
    mark_report_stale(run)
    (run / _FILE).write_json(metrics)


def scores_of(run: Location, name: str, tree: TopicTree) -> dict[str, Any] | None:
    """The model's entry, if it is this very tree's. One of format 1 is of a tree that nobody has changed."""
    entry = read_metrics(run).get(name, {})
    is_own = entry.get("model_id") == tree.model_id and entry.get("tree_revision", tree.revision) == tree.revision
    return entry if is_own else None


def replace_scores(run: Location, name: str, entry: dict[str, Any] | None) -> None:
    """None removes them: the scores of a tree that has been replaced must not pass for its successor's."""
    metrics = read_metrics(run)
    if metrics.get(name) != entry:
        write_metrics(run, {model: own for model, own in (metrics | {name: entry}).items() if own is not None})
