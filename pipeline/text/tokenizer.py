"""The one tokenizer of training and inference, and its stored form."""

import pkgutil
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import Stemmer

from topictree.errors import InputError
from topictree.pipeline.settings.corpus import CorpusSettings
from topictree.pipeline.text.words import cut_text, split_words, stop_words_of

FORMAT = 2


@dataclass(frozen=True)
class Tokenizer:
    """Holds the stop words themselves, so that a stored model depends on no list that may change."""

    name: str = "words"
    strip_patterns: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    stemmer: str | None = None
    chunk_words: int | None = None
    phrases: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: CorpusSettings, more_stop_words: Iterable[str] = (), wanted: Collection[str] = ()) -> Self:
        """`wanted` words, those of a given vocabulary, are never stop words."""
        stop_words: set[str] = set()
        for language in settings.stop_words:
            if language.lower() != "none" and (language != "auto" or settings.tokenizer == "words"):
                stop_words |= stop_words_of("en" if language == "auto" else language)
        for entry in (*settings.extra_stop_words, *more_stop_words):
            stop_words.update(split_words(entry) if settings.tokenizer == "words" else [entry])
        stop_words.difference_update(wanted)
        lists = tuple(settings.strip_patterns), tuple(sorted(stop_words))
        return cls(settings.tokenizer, *lists, settings.stemmer, settings.chunk_words)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        if stored["format"] > FORMAT:
            raise InputError("This tokenizer was stored by a later release. Upgrade topictree.")
        lists = tuple(stored["strip_patterns"]), tuple(stored["stop_words"])
        return cls(
            stored["name"], *lists, stored["stemmer"], stored.get("chunk_words"), tuple(stored.get("phrases", ()))
        )

    def to_stored(self) -> dict[str, Any]:
        lists = {"strip_patterns": list(self.strip_patterns), "stop_words": list(self.stop_words)}
        newer = {"chunk_words": self.chunk_words, "phrases": list(self.phrases)}
        newer = {name: value for name, value in newer.items() if value}
        # The oldest format that can say it, since fingerprints are made from this.
        return {"format": FORMAT if newer else 1, "name": self.name, **lists, "stemmer": self.stemmer, **newer}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # not what is cached

    def strip(self, text: str) -> str:
        """The text that tokens and excerpts are made from."""
        for pattern in self.strip_patterns:
            text = re.sub(pattern, " ", text, flags=re.MULTILINE)
        return text.strip()

    def parts(self, stripped: str) -> list[str]:
        return [stripped] if self.chunk_words is None else cut_text(stripped, self.chunk_words, self.name)

    def tokens(self, stripped: str) -> list[str]:
        """For many texts, `Sequences.of` gives the same much faster."""
        words = self._single_words(stripped)
        return self._with_phrases(words) if self.phrases else words

    @cached_property
    def phrase_words(self) -> dict[tuple[str, ...], str]:
        """Each phrase by its words. Of several with the same words, the first counts."""
        spelt = ((tuple(self._single_words(phrase)), phrase) for phrase in reversed(self.phrases))
        return {words: phrase for words, phrase in spelt if len(words) > 1}

    def _single_words(self, stripped: str) -> list[str]:
        stop_words = self._stop_set
        words = [word for word in self.splitter(stripped) if word not in stop_words]
        return words if self.stemmer is None else self._stem(words)

    def _with_phrases(self, words: list[str]) -> list[str]:
        """From left to right, the longest first."""
        joined, at, longest = [], 0, max(map(len, self.phrase_words), default=0)
        while at < len(words):
            pieces = (tuple(words[at : at + length]) for length in range(longest, 1, -1))
            piece = next(filter(self.phrase_words.__contains__, pieces), ())
            joined.append(self.phrase_words[piece] if piece else words[at])
            at += len(piece) or 1
        return joined

    def require_packages(self) -> None:
        """Fail now if the user's tokenizer or the stemmer cannot be loaded."""
        _ = self.splitter, self.stemmer and self._stem

    @cached_property
    def splitter(self) -> Callable[[str], list[str]]:
        if self.name == "words":
            return split_words
        if self.name == "whitespace":
            return lambda text: text.replace("\0", " ").split()
        return _users_splitter(self.name)

    @cached_property
    def _stop_set(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    @cached_property
    def _stem(self) -> Callable[[list[str]], list[str]]:
        try:
            stemmer = Stemmer.Stemmer(str(self.stemmer).lower(), 0)
        except KeyError:
            known = ", ".join(Stemmer.algorithms())
            raise InputError(f"corpus.stemmer cannot be {self.stemmer!r}. Choose from {known}.") from None
        return lambda words: [stem or word for word, stem in zip(words, stemmer.stemWords(words), strict=True)]


def _users_splitter(path: str) -> Callable[[str], list[str]]:
    try:
        function = pkgutil.resolve_name(path)
    except Exception as error:
        raise InputError(
            f"corpus.tokenizer {path} cannot be imported: {error}. "
            "Install its module, or put it on PYTHONPATH, here and on every worker."
        ) from error

    def split(text: str) -> list[str]:
        try:
            result = function(text)
            tokens = [result] if isinstance(result, str) else list(result)
        except Exception as error:
            raise InputError(f"corpus.tokenizer {path} raised {error!r} on {text[:40]!r}. Correct it.") from error
        if isinstance(result, str) or not all(isinstance(token, str) for token in tokens):
            raise InputError(f"corpus.tokenizer {path} gave {result!r:.60}. Make it return a list of strings.")
        return [token for token in tokens if token]

    return split
