"""Read a file of topics: JSON, a table, or text with a topic on each line."""

import json
import re
from typing import Any

from topictree.errors import Broken, InputError
from topictree.models.tree import tree
from topictree.models.tree.word_lists import WordLists
from topictree.pipeline.sources.side_files import read_text
from topictree.pipeline.stages.evaluate.topic_files.from_lines import topics_in_lines
from topictree.pipeline.stages.evaluate.topic_files.topic import (
    ID_NAMES,
    PARENT_NAMES,
    WORDS_NAMES,
    Topic,
    as_id,
    as_word_lists,
    plain_name,
    words_in,
)
from topictree.pipeline.storage.location import Location

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')


def read_word_lists(location: Location) -> WordLists:
    text = read_text(location, "Save the topics as plain text, CSV or JSON")
    try:
        is_json = _JSON_START.match(text) or location.url.lower().endswith(".json")
        return as_word_lists(_topics_in_json(_parse_json(text)) if is_json else topics_in_lines(text))
    except Broken as problem:
        raise InputError(f"{location} {problem}. docs/metrics.md shows the layouts that are read.") from problem


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise Broken("is nested too deeply to be a list of topics") from error
    except ValueError as error:
        try:
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        except (ValueError, RecursionError):
            raise Broken(f"is not valid JSON: {error}") from error


def _topics_in_json(value: Any) -> list[Topic]:
    """A list or an object of topics, each a list of words or an object that has one."""
    if isinstance(value, dict):
        if "model_id" in value and isinstance(version := value.get("format"), int) and version > tree.FORMAT:
            raise Broken(f"has format {version}, but this release reads up to {tree.FORMAT}. Upgrade topictree")
        value = next((value[key] for key in ("nodes", "topics") if isinstance(value.get(key), list | dict)), value)
        value = [value] if isinstance(value, dict) and "words" in value else value
    if not isinstance(value, list | dict):
        raise Broken("holds neither a list nor an object of topics")
    named = value.items() if isinstance(value, dict) else enumerate(value)
    return [topic for name, entry in named for topic in _branch(as_id(name), entry, None)]


def _branch(name: int | str, entry: Any, parent: int | str | None) -> list[Topic]:
    """A topic, and any that it lists as its `children`."""
    if isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], int):  # gensim's `show_topics`
        return [Topic(entry[0], words_in(entry[1]))]
    fields = {plain_name(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    words = _first(fields, WORDS_NAMES)
    if not isinstance(words, str | list | dict):
        return [Topic(name, words_in(entry), parent)]
    own, above = _first(fields, ID_NAMES), _first(fields, PARENT_NAMES)
    topics = [Topic(name if own is None else as_id(own), words_in(words), parent if above is None else as_id(above))]
    children = fields.get("children")
    for index, child in enumerate(children if isinstance(children, list) else []):
        if isinstance(child, dict):
            topics += _branch(f"{topics[0].id}/{index}", child, topics[0].id)
    return topics


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if name in fields), None)
