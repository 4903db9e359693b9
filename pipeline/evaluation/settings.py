"""Settings of the evaluate stage."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from topictree.models.metrics import TOP_SIZES
from topictree.models.settings import Section
from topictree.models.tree import WORDS_KEPT
from topictree.pipeline.corpus.settings import Texts


class EvaluateSettings(Section):
    reference: Texts = Field([])
    """Where words are counted together: another prepared run, or raw sources. By default the model's own corpus."""
    split: Literal["all", "train", "validation", "test"] = "all"
    """The part of a prepared reference that is counted."""
    cooccurrence: Literal["document", "window"] = "document"
    """Two words co-occur when one document holds both, or one sliding window over the raw text."""
    window_size: int = Field(10, ge=2, lt=2**31)
    """Tokens in a sliding window."""
    window_rule: Literal["gensim", "exact"] = "gensim"
    """`gensim` forgets a word when any of its tokens leaves the window, as `c_npmi` does; `exact`, when all have."""
    top_words: list[Annotated[int, Field(ge=2, le=WORDS_KEPT)]] = Field(list(TOP_SIZES), min_length=1)
    """Scores of top words are means over lists of these lengths."""
    perplexity_documents: int | None = Field(20_000, ge=1)
    """Perplexity is taken on about this many held-out documents, always the same ones. `null` takes all."""

    @field_validator("top_words", mode="before")
    @classmethod
    def _one_or_many_sizes(cls, sizes: Any) -> Any:
        return sizes.split(",") if isinstance(sizes, str) else [sizes] if isinstance(sizes, int) else sizes

    @field_validator("top_words")
    @classmethod
    def _ascending(cls, sizes: list[int]) -> list[int]:
        return sorted(set(sizes))
