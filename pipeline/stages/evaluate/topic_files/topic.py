"""What every layout yields, and the checks that they share."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from topictree.errors import Broken
from topictree.models.core.arrays import levels_of
from topictree.models.tree.word_lists import WordLists
from topictree.pipeline.sources.values import composed

ID_NAMES = ("id", "topicid", "topic", "topicnumber", "node", "nodeid")
WORDS_NAMES = ("words", "topwords", "keywords", "terms", "topterms", "representation")
PARENT_NAMES = ("parent", "parentid")

_GENSIM_TERM = re.compile(r'[\d.e-]+\*"(.*?)"(?= \+ |$)')


class Topic(NamedTuple):
    id: int | str
    words: list[str]
    parent: int | str | None = None


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def as_id(name: Any) -> int | str:
    """pandas writes 3.0 in a column of integers that has a gap."""
    whole = re.fullmatch(r"(0|-?[1-9]\d{0,17})(?:[.,]0+)?", str(name))
    return int(whole[1]) if whole else str(name)


def by_weight(weighted: Iterable[tuple[str, float]]) -> list[str]:
    return [word for word, _ in sorted(weighted, key=lambda pair: -pair[1])]


def words_in(value: Any) -> list[str]:
    """From a line of words, a list of words or of pairs with a weight, or an object of weights."""
    if isinstance(value, str):
        return _words_in_line(value.strip())
    if isinstance(value, dict) and all(isinstance(weight, int | float) for weight in value.values()):
        return by_weight(value.items())
    if isinstance(value, list):
        parts = [entry if isinstance(entry, list | tuple) else [entry] for entry in value]
        texts = [[part for part in own if isinstance(part, str)] for own in parts]
        if all(len(own) == 1 for own in texts):
            return [own[0] for own in texts]
    raise Broken(f"has {value!r:.60} where a topic's words should be")


def _words_in_line(line: str) -> list[str]:
    if line.startswith("[") and line.endswith("]"):  # as pandas writes a list
        with suppress(ValueError, SyntaxError, RecursionError):
            return words_in(ast.literal_eval(line.replace("' '", "', '")))
    return _GENSIM_TERM.findall(line) or (re.split(r"[,;|]", line) if re.search(r"[,;|]", line) else line.split())


def as_word_lists(topics: list[Topic]) -> WordLists:
    if not topics:
        raise Broken("holds no topics")
    words = [list(dict.fromkeys(filter(None, (composed(word.strip()) for word in own.words)))) for own in topics]
    ids = [topic.id for topic in topics]
    index_of: dict[int | str | None, int] = {name: index for index, name in enumerate(ids)}
    if len(index_of) < len(ids):
        raise Broken(f"has several topics with the id {Counter(ids).most_common(1)[0][0]!r}")
    for topic, own in zip(topics, words, strict=True):
        if len(own) < 2:
            raise Broken(f"has fewer than two words for topic {topic.id!r}: {own}")
        if topic.parent not in index_of and topic.parent not in (None, -1):
            raise Broken(f"lacks topic {topic.parent!r}, the parent of topic {topic.id!r}")
    parents = np.array([-1 if topic.parent is None else index_of.get(topic.parent, -1) for topic in topics])
    try:
        levels_of(parents)
    except ValueError:
        raise Broken("has a topic that is its own ancestor") from None
    return WordLists(ids, words, parents)
