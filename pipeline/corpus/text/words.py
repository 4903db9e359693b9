"""What a word is. This is the definition; the fast path in `sequences.py` must agree with it."""

import unicodedata

import regex

MIN_LENGTH = 2
MAX_LENGTH = 64
"""Longer runs are encoded data, not words."""

# Soft hyphens, joiners and direction marks sit inside words. The zero-width space separates them.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]+", regex.V1)
_BETWEEN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{Nd}]+\p{M}*")
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&\p{L}]"
_SPACED = rf"[[\p{{L}}\p{{Nd}}]--{_UNSPACED}]"
_RUN = regex.compile(rf"({_UNSPACED}+)|({_SPACED}[{_SPACED}\p{{M}}]*)", regex.V1)
_LETTER = regex.compile(r"\p{L}")


def split_words(text: str) -> list[str]:
    """Lower-case runs of letters, marks and digits that hold a letter; character pairs for Chinese and Japanese.

    >>> split_words("Crème brûlée, 2 × 3D 東京都")
    ['crème', 'brûlée', '3d', '東京', '京都']
    """
    # Symbols go before normalising, which would spell ™ as letters and join them to the word before.
    text = unicodedata.normalize("NFKC", _BETWEEN_WORDS.sub(" ", _INVISIBLE.sub("", text)))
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
