"""What a word is, and which are stop words. This is the definition; the fast path in `sequences.py` must agree."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import regex

from topictree.errors import InputError
from topictree.pipeline.settings.corpus import CorpusSettings

MIN_LENGTH = 2
MAX_LENGTH = 64
"""Longer runs are encoded data, not words."""

# Soft hyphens, joiners and direction marks sit inside words. The zero-width space separates them.
INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]+", regex.V1)
_BETWEEN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{Nd}]+\p{M}*")
UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&\p{L}]"
SPACED = rf"[[\p{{L}}\p{{Nd}}]--{UNSPACED}]"
_RUN = regex.compile(rf"({UNSPACED}+)|({SPACED}[{SPACED}\p{{M}}]*)", regex.V1)
_UNSPACED_PAIR = regex.compile(rf"{UNSPACED}{{2}}", regex.V1)
_BETWEEN_SPACES = re.compile(r"\S+")
_RUNNING_WORD = regex.compile(rf"\S(?:(?!{UNSPACED}{{2}})\S)*+", regex.V1)
_LETTER = regex.compile(r"\p{L}")
# The published English lists also drop words that name topics, such as "computer", "bill", "fire" and "research".
_ENGLISH = """
    about above across after afterwards again against ago ain all almost alone along already also although always am
    amid among amongst an and another any anybody anyhow anyone anything anyway anywhere are aren around as at away
    be became because become becomes becoming been before beforehand behind being below beneath beside besides between
    beyond both but by came can cannot come comes could couldn despite did didn do does doesn doing don done down during
    each eg eight either else elsewhere enough especially et etc even ever every everybody everyone everything
    everywhere except few five for four from further furthermore get gets getting go goes going gone got had hadn has
    hasn have haven having he hence her here hereafter hereby herein hers herself him himself his how however ie if in
    indeed instead into is isn it its itself just least less lest let like ll made make makes many may maybe me
    meanwhile might mine more moreover most mostly much must mustn my myself namely needn neither never nevertheless
    next nine no nobody none nonetheless nor not nothing now nowhere of off often oh ok on once one ones only onto or
    other others otherwise ought our ours ourselves out over own per perhaps please quite rather re really
    respectively said same say saying says seem seemed seems seven several shall shan she should shouldn since six so
    some somebody somehow someone something sometimes somewhat somewhere still such ten than that the their theirs them
    themselves then there thereafter thereby therefore therein thereof these they this those though three through
    throughout thus till to together too toward towards two under unless unlike until unto up upon us use used uses
    using ve very via was wasn we well went were weren what whatever when whenever where whereas whereby wherein
    wherever whether which whichever while whilst who whoever whom whose why will with within without won would wouldn
    yes yet you your yours yourself yourselves
"""
COMMONEST = 50
TELLING = 10
"""Of the commonest words. Some lists have a few that are also English."""


def split_words(text: str) -> list[str]:
    """Lower-case runs of letters, marks and digits that hold a letter; character pairs for Chinese and Japanese.

    >>> split_words("Crème brûlée, 2 × 3D 東京都")
    ['crème', 'brûlée', '3d', '東京', '京都']
    """
    # Symbols go before normalising, which would spell ™ as letters and join them to the word before.
    text = unicodedata.normalize("NFKC", _BETWEEN_WORDS.sub(" ", INVISIBLE.sub("", text)))
    words: list[str] = []
    for unspaced, spaced in _RUN.findall(text):
        if unspaced:
            words += [unspaced[i : i + 2] for i in range(max(len(unspaced) - 1, 1))]
        elif MIN_LENGTH <= len(word := _lower(spaced)) <= MAX_LENGTH and _LETTER.search(word):
            words.append(word)
    return words


def _lower(word: str) -> str:
    # Lower-casing the Turkish İ leaves its dot behind as a mark.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", word).lower().replace("i\u0307", "i"))


def cut_text(text: str, most_words: int, tokenizer: str) -> list[str]:
    """The fewest parts of at most that many words, which differ in length by no more than one.

    A word is what lies between spaces or, unless the text is already tokens, a pair of Chinese or Japanese characters.

    >>> cut_text("One, two, three and four.", 4, "words"), cut_text("我们研究历史", 3, "words")
    (['One, two,', 'three and four.'], ['我们研', '研究历史'])
    """
    if len(text) <= most_words:
        return [text]
    word = _BETWEEN_SPACES if tokenizer == "whitespace" or text.isascii() else _RUNNING_WORD
    starts = np.fromiter((match.start() for match in word.finditer(text)), np.int32)
    count = -(-len(starts) // most_words)
    cuts = [0, *(int(starts[len(starts) * number // count]) for number in range(1, count)), len(text)]
    # `split_words` makes pairs that overlap, so the pair across a cut is kept only if the parts overlap too.
    return [
        text[start : end + bool(tokenizer == "words" and _UNSPACED_PAIR.match(text, end - 1))].rstrip()
        for start, end in pairwise(cuts)
    ]


def stop_words_of(language: str) -> set[str]:
    """For a language's English name or two-letter code, spelt as `split_words` spells them."""
    language = language.lower()
    if language in ("en", "english"):
        return set(_ENGLISH.split())
    import stop_words

    try:
        entries = stop_words.get_stop_words({"no": "nb"}.get(language, language))
    except stop_words.StopWordError:
        known = ", ".join(sorted(stop_words.LANGUAGE_MAPPING))
        raise InputError(
            f"corpus.stop_words has no list for {language!r}. Choose from {known}, "
            "or give your own words in corpus.extra_stop_words or corpus.stop_words_file."
        ) from None
    # The words of a listed phrase need not be stop words on their own.
    return {words[0] for words in map(split_words, entries) if len(words) == 1}


def stop_word_notes(vocabulary: pa.Table, settings: CorpusSettings) -> list[str]:
    """For a vocabulary that has its commonest words first. Whoever chose stop words is told nothing."""
    if settings.tokenizer != "words" or list(settings.stop_words) != ["auto"] or settings.stop_words_file:
        return []
    language, code, found = best_stop_list(vocabulary["word"][:COMMONEST].to_pylist())
    if len(found) < TELLING:
        return []
    return [
        f"Stop words seem to be in the vocabulary: {', '.join(found[:4])} and others are on the "
        f"{language.title()} list, and only English ones are dropped by default. Set corpus.stop_words to {code}, "
        f"or to [en, {code}] for both languages."
    ]


def best_stop_list(words: Sequence[str]) -> tuple[str, str, list[str]]:
    import stop_words

    matches = []
    for code, language in sorted(stop_words.LANGUAGE_MAPPING.items()):
        if code != "en" and language in stop_words.AVAILABLE_LANGUAGES:
            listed = set(stop_words.get_stop_words(language))
            matches.append((language, code, [word for word in words if word in listed]))
    return max(matches, key=lambda match: len(match[2]))
