"""Notice text in a language whose stop words were not dropped."""

from collections.abc import Sequence

import pyarrow as pa

from topictree.pipeline.corpus.settings import CorpusSettings

KEPT_STOP_WORDS = "Stop words seem to be in the vocabulary"
"""How the note starts."""
_COMMONEST = 50
_TELLING = 10
"""Of the commonest words. Some lists have a few that are also English."""


def stop_word_notes(vocabulary: pa.Table, settings: CorpusSettings) -> list[str]:
    """For a vocabulary that has its commonest words first. Whoever chose stop words is told nothing."""
    if settings.tokenizer != "words" or list(settings.stop_words) != ["auto"] or settings.stop_words_file:
        return []
    language, code, found = _best_list(vocabulary["word"][:_COMMONEST].to_pylist())
    if len(found) < _TELLING:
        return []
    return [
        f"{KEPT_STOP_WORDS}: {', '.join(found[:4])} and others are on the {language.title()} list, and only English "
        f"ones are dropped by default. Set corpus.stop_words to {code}, or to [en, {code}] for both languages."
    ]


def _best_list(words: Sequence[str]) -> tuple[str, str, list[str]]:
    import stop_words

    matches = []
    for code, language in sorted(stop_words.LANGUAGE_MAPPING.items()):
        if code != "en" and language in stop_words.AVAILABLE_LANGUAGES:
            listed = set(stop_words.get_stop_words(language))
            matches.append((language, code, [word for word in words if word in listed]))
    return max(matches, key=lambda match: len(match[2]))
