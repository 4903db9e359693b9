"""Read a file of topics: JSON, a table, or text with a topic on each line."""

import json
import re

from topictree.errors import InputError
from topictree.models.word_lists import WordLists
from topictree.pipeline.corpus.reading.records import Broken
from topictree.pipeline.corpus.reading.side_files import opened_text
from topictree.pipeline.corpus.settings import ReadingSettings
from topictree.pipeline.evaluation.topic_files.from_json import topics_in_json
from topictree.pipeline.evaluation.topic_files.from_lines import topics_in_lines
from topictree.pipeline.evaluation.topic_files.topic import as_word_lists
from topictree.pipeline.storage import Location

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')


def read_word_lists(location: Location) -> WordLists:
    with opened_text(location, ReadingSettings()) as file:
        text = "".join(file.chunks())
        if "\0" in text:
            raise Broken("is not text. Save the topics as plain text, CSV or JSON")
        try:
            is_json = _JSON_START.match(text) or location.url.lower().endswith(".json")
            return as_word_lists(topics_in_json(_parse_json(text)) if is_json else topics_in_lines(text))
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
