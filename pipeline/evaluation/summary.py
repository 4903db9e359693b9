"""What the evaluate stage returns and prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from topictree.models.text import printable
from topictree.pipeline.evaluation.conventions import describe_reference
from topictree.pipeline.evaluation.stored import Metrics

_HEADINGS = {
    "nodes": "topics",
    "npmi": "NPMI",
    "npmi_smoothed": "smoothed",
    "clnpmi": "CLNPMI",
    "topic_uniqueness": "TU",
    "overlap_rate": "OR",
    "perplexity": "perplexity",
}
_LABEL_HEADINGS = {
    "lrap": "LRAP",
    "precision_at_1": "P@1",
    "precision_at_5": "P@5",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
}
_MISSING_WORDS_SHOWN = 8


@dataclass(frozen=True)
class EvaluateSummary:
    metrics: Metrics
    skipped: bool

    def as_text(self) -> str:
        lines = list(_table(self.metrics, _HEADINGS))
        references = dict.fromkeys(describe_reference(entry["reference"]) for entry in self.metrics.values())
        lines += [f"Word pairs were counted {reference}." for reference in references]
        for name, entry in self.metrics.items():
            if missing := entry["missing_words"]:
                shown = ", ".join(missing[:_MISSING_WORDS_SHOWN]) + ", ..." * (len(missing) > _MISSING_WORDS_SHOWN)
                lines.append(f"{name}: the reference lacks {len(missing):,} of the top words, which score 0: {shown}")
            if labels := entry.get("labels"):
                lines += ["", f"Labels that {name} predicts for {labels['documents']:,} {labels['split']} documents:"]
                lines += _table({by: labels[by] for by in ("model", "classifier") if labels[by]}, _LABEL_HEADINGS)
        return "\n".join(map(printable, lines))


def _table(entries: Mapping[str, Mapping[str, Any]], headings: dict[str, str]) -> Iterator[str]:
    keys = [key for key in headings if any(key in entry for entry in entries.values())]
    rows = [["", *(headings[key] for key in keys)]]
    rows += [[name, *(_figure(entry.get(key)) for key in keys)] for name, entry in entries.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield name.ljust(widths[0]) + "".join(map(str.rjust, cells, (width + 3 for width in widths[1:])))


def _figure(value: float | None) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else f"{value:.3f}" if value <= 1 else f"{value:,.1f}"
