"""What prepare tells the user."""

from dataclasses import dataclass

from topictree.models.text import printable


@dataclass(frozen=True)
class PrepareSummary:
    """Each record read is one of the documents, or rejected, filtered out, or outside the sample."""

    records: int
    documents: int
    empty: int
    """Documents with no word of the vocabulary. They keep their rows."""
    rejected: int
    """Broken records and dropped repeats, as rejected.parquet lists them."""
    filtered: int
    outside_sample: int
    repeated_ids: int
    """Documents whose id an earlier one has."""
    split_sizes: dict[str, int]
    """Not counting empty documents."""
    tokens: int
    unknown_tokens: int
    vocabulary_size: int
    label_count: int
    shards: int
    formats: dict[str, int]
    """Files of each format."""
    notes: list[str]
    untrained_labels: int = 0
    """Labels that no training document with a known word has."""
    resumed_parts: int = 0
    """Parts of the input that an earlier, stopped run had already read."""
    skipped: bool = False

    @property
    def unknown_share(self) -> float:
        return self.unknown_tokens / max(self.tokens + self.unknown_tokens, 1)

    def as_text(self) -> str:
        left_out = {"filtered out": self.filtered, "outside the sample": self.outside_sample}
        others = "".join(f", {count:,} {name}" for name, count in left_out.items() if count)
        splits = ", ".join(f"{size:,} {split}" for split, size in self.split_sizes.items())
        lines = [
            *(["The corpus is up to date."] if self.skipped else []),
            f"Read {counted(self.records, 'record')}: {counted(self.documents, 'document')} "
            f"({splits}, {self.empty:,} empty), {self.rejected:,} rejected{others}.",
            f"Kept {counted(self.vocabulary_size, 'word')}, covering {1 - self.unknown_share:.0%} of tokens, "
            f"and {counted(self.label_count, 'label')}, in {counted(self.shards, 'shard')}.",
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n".join(map(printable, lines))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
