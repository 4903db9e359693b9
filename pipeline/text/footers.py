"""Signatures, licences and footers: sentences and lines that many texts repeat beside what they have to say."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

_SENTENCE = re.compile(r"\S(?:[^\n.!?。©]++|[.!?](?!\s))*+[.!?。]?")
_WORDS = re.compile(r"\b(?:(?:19|20)\d\d|page \d+(?: of \d+)?)\b|(\w+)")
_MARKS_AS_SPACES = {code: code if chr(code).isalnum() or chr(code) == "_" else ord(" ") for code in range(128)}
_LEAST_TEXTS, _LEAST_SHARE = 5, 0.0025
_LEAST_WORDS_AT_THE_END, _LEAST_AT_THE_START, _LEAST_WITHIN = 3, 8, 15
"""Of a run of repeated sentences. A short one at the start is usually a title."""
_LEAST_SHARE_IN_RUNS, _MOST_ECHO = 0.6, 0.25
_LEAST_SHARE_OF_WORDS = 0.003
"""Less than this, all together, makes no topic, and is not worth reading the sources again."""


def wording_of(sentence: str) -> str:
    """Without case, marks, years and page numbers, in which notices differ. Other numbers may be all that is said."""
    lower = sentence.lower()
    if lower.isascii() and (plain := lower.translate(_MARKS_AS_SPACES)).replace(" ", "").isalpha():
        return " ".join(plain.split())  # the same, several times as fast
    return " ".join(filter(None, _WORDS.findall(lower)))


def hash_of(wording: str) -> str:
    """A stored model keeps only this, because signatures name people."""
    return hashlib.blake2b(wording.encode(), digest_size=8).hexdigest()


def without_footers(text: str, hashes: Collection[str]) -> str:
    return _SENTENCE.sub(lambda found: "" if hash_of(wording_of(found[0])) in hashes else found[0], text)


def find_footers(texts: Sequence[str], stop_words: Collection[str]) -> list[tuple[str, int]]:
    """Each as one text has it, with the number of texts that do, the commonest first."""
    copies = Counter(texts)
    cut = {text: [(own, one) for one in _SENTENCE.findall(text) if (own := wording_of(one))] for text in copies}
    # Copies of a whole text are no evidence, except of a placeholder such as `[deleted]`.
    uses, holders = Counter[str](), Counter[str]()
    for text, sentences in cut.items():
        for wording, sentence in dict(sentences).items():
            uses[wording] += copies[text]
            holders[wording] += copies[text] if _is_placeholder(sentence) else 1
    least = max(_LEAST_TEXTS, _LEAST_SHARE * len(texts))
    repeated = {wording for wording, count in holders.items() if count >= least}

    in_runs, echoes, spellings = Counter[str](), dict.fromkeys(repeated, 0.0), dict[str, str]()
    for text, sentences in cut.items():
        if not (found := dict(_in_runs(sentences, repeated))):
            continue
        # A sentence whose words come back in the rest of its texts is on their subject.
        rest = {word for wording, _ in sentences if wording not in repeated for word in wording.split()}
        for wording, sentence in found.items():
            words = [word for word in wording.split() if word[1:] and word not in stop_words]
            in_runs[wording] += copies[text]
            echoes[wording] += copies[text] * sum(word in rest for word in words) / max(len(words), 1)
            spellings.setdefault(wording, sentence.strip())
    footers = [
        wording
        for wording, count in in_runs.items()
        if count >= _LEAST_SHARE_IN_RUNS * uses[wording] and echoes[wording] <= _MOST_ECHO * count
    ]
    if sum(uses[own] * len(own) for own in footers) < _LEAST_SHARE_OF_WORDS * sum(map(len, texts)):
        return []
    return [(spellings[own], uses[own]) for own in sorted(footers, key=lambda own: (-uses[own], -len(own), own))]


def _in_runs(sentences: list[tuple[str, str]], repeated: set[str]) -> Iterator[tuple[str, str]]:
    """The repeated sentences that stand where boilerplate does, in a text that also says something else."""
    runs = [(is_repeated, list(run)) for is_repeated, run in groupby(sentences, lambda one: one[0] in repeated)]
    for place, (is_repeated, run) in enumerate(runs):
        least = _LEAST_WORDS_AT_THE_END if place == len(runs) - 1 else _LEAST_WITHIN if place else _LEAST_AT_THE_START
        words = sum(max(len(wording.split()), len(wording.encode()) // 9) for wording, _ in run)  # not all have spaces
        if is_repeated:
            yield from run if runs[1:] and words >= least else (one for one in run if _is_placeholder(one[1]))


def _is_placeholder(sentence: str) -> bool:
    return sentence.startswith("[") and sentence.rstrip(". \t\r").endswith("]") and "'" not in sentence
