"""metrics.json: an entry for each model, which names the model that it describes."""

from typing import Any

from topictree.pipeline.report_file import mark_report_stale
from topictree.pipeline.storage import Location, require_format

FORMAT = 1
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


def drop_stale_metrics(run: Location, name: str, model_id: str) -> None:
    """The scores of a model that has been replaced must not pass for its successor's."""
    metrics = read_metrics(run)
    if name in metrics and metrics[name].get("model_id") != model_id:
        del metrics[name]
        write_metrics(run, metrics)
