"""The files that settings name: vocabularies, stop words and labels."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from topictree.errors import Broken, InputError
from topictree.pipeline.settings.corpus import CorpusSettings, ReadingSettings
from topictree.pipeline.sources.containers import Stream
from topictree.pipeline.sources.fields import find_field
from topictree.pipeline.sources.formats.tables import read_table
from topictree.pipeline.sources.open_file import OpenFile
from topictree.pipeline.sources.records import Findings
from topictree.pipeline.storage.location import Location

_WORD_AND_COUNT = re.compile(r"(\S+)[ \t]+\d+")


def locate_side_files(settings: CorpusSettings, options: Mapping[str, Any]) -> dict[str, Location]:
    """By their names in the settings. Relative paths are resolved here, in the client."""
    names = [settings.vocabulary, settings.stop_words_file]
    for reading in settings.all_readings:
        names += [reading.index_vocabulary, reading.label_file]
    return {name: Location.of(name, options) for name in names if name}


def read_words(file: Location) -> list[str]:
    """One a line. Where every line is a word and its count, as some vocabularies are published, the counts go."""
    lines = [line for _, line in _lines(file)]
    counted = [_WORD_AND_COUNT.fullmatch(line) for line in lines]
    return [found[1] for found in counted if found] if all(counted) else lines


def read_vocabulary(file: Location) -> list[str]:
    words, seen = read_words(file), set()
    if not words:
        raise InputError(f"The vocabulary {file} is empty. Put one word on each line.")
    for word in words:
        if word in seen:
            raise InputError(f"The vocabulary {file} lists {word!r} twice. Remove one.")
        seen.add(word)
    return words


def read_index_vocabulary(file: Location) -> list[str]:
    """Here a word's place matters, and a blank line may or may not hold one."""
    for expected, (number, _) in enumerate(_lines(file), 1):
        if number != expected:
            raise InputError(
                f"{file}, line {expected}, is blank, so the words after it could have either of two indices. "
                "Delete the line, or put a placeholder word on it."
            )
    return read_vocabulary(file)


def read_labels(file: Location) -> dict[str, tuple[str, ...]]:
    """Each id's labels, from lines of `label id`, with or without a final 1."""
    labels: dict[str, tuple[str, ...]] = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # few combinations occur, so ids share them
    for number, line in _lines(file):
        cells = line.split("\t") if "\t" in line else line.split()
        if len(cells) < 2 or cells[2:] not in ([], ["1"]):
            raise InputError(f"{file}, line {number}, is not `label id 1`. Correct it, or check corpus.label_file.")
        own = (*labels.get(cells[1], ()), cells[0])
        labels[cells[1]] = shared.setdefault(own, own)
    return labels


def read_columns(location: Location, required: list[str], optional: list[str]) -> list[tuple[int, list[str]]]:
    """Each row's line number and its cells in these columns, of a table whose header names them in any case."""
    complaint = f"{location} should be a table with the header `{','.join(required)}`."
    with opened_text(location, ReadingSettings(text_field=required[0], id_field=required[-1])) as file:
        try:
            records = list(read_table(file, tabs=False))
        except InputError:
            raise InputError(complaint) from None
    rows = []
    for line, fields in records:
        if isinstance(fields, Broken):
            raise InputError(f"{location}, line {line}, {str(fields).partition(';')[0]}.")
        paths = [find_field(name, fields) for name in (*required, *optional)]
        if not all(paths[: len(required)]):
            raise InputError(complaint)
        rows.append((line, [str(fields[path[0]]).strip() if path else "" for path in paths]))
    return rows


def read_text(location: Location, advice: str) -> str:
    with opened_text(location, ReadingSettings()) as file:
        if "\0" in file.opening:
            raise Broken(f"is not text. {advice}")
        return "".join(file.chunks())


def _lines(location: Location) -> Iterator[tuple[int, str]]:
    with opened_text(location, ReadingSettings()) as file:
        for line in file.lines():
            if isinstance(line, Broken):
                raise line
            if stripped := line.strip():
                yield file.line, stripped


@contextmanager
def opened_text(location: Location, settings: ReadingSettings) -> Iterator[OpenFile]:
    with location.open() as content:
        try:
            stream = Stream(content.read).decompressed()
            yield OpenFile("", str(location), stream, settings, Findings(), lambda name: [])
        except Broken as problem:
            raise InputError(f"{location} {str(problem).removesuffix(', or set corpus.encoding')}.") from problem
