"""What infer tells the user."""

from dataclasses import dataclass

from topictree.models.text import printable
from topictree.pipeline.corpus.summary import counted

_STALE_MARGIN = 0.1


@dataclass(frozen=True)
class InferSummary:
    """Each record read is one of the documents, or rejected, filtered out, or outside the sample."""

    model: str
    model_id: str
    documents: int
    empty: int
    """Documents with no known word. They keep their rows."""
    rejected: int
    filtered: int
    outside_sample: int
    tokens: int
    unknown_tokens: int
    unknown_share: float
    training_unknown_share: float | None
    notes: list[str]
    resumed_parts: int = 0
    """Parts that an earlier, stopped run had already read or placed."""
    skipped: bool = False

    @property
    def is_stale(self) -> bool:
        before = self.training_unknown_share
        return before is not None and self.unknown_share > before + _STALE_MARGIN

    def unknown_words(self) -> str:
        trained = self.training_unknown_share
        before = "" if trained is None else f", against {trained:.1%} in training"
        stale = " The model may be stale: train it on documents like these." if self.is_stale else ""
        return f"Unknown words are {self.unknown_share:.1%} of tokens{before}.{stale}"

    def as_text(self) -> str:
        left_out = {"rejected": self.rejected, "filtered out": self.filtered, "outside the sample": self.outside_sample}
        others = "".join(f", {count:,} {name}" for name, count in left_out.items() if count)
        lines = [
            *(["The results are up to date."] if self.skipped else []),
            f"Placed {counted(self.documents, 'document')} in {self.model} ({self.empty:,} empty){others}.",
            self.unknown_words(),
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n".join(map(printable, lines))
