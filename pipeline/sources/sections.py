"""Text in which a record is all the lines from one kind of line up to the next."""

import re
from collections.abc import Callable, Iterator

from topictree.errors import Broken
from topictree.pipeline.settings.corpus import FormatName
from topictree.pipeline.sources.formats import Format
from topictree.pipeline.sources.open_file import OpenFile, too_large
from topictree.pipeline.sources.records import Records

IsStart = Callable[[str, str, str], bool]
"""Whether a line starts a record, given the line before it, itself and the line after it."""


def sections(file: OpenFile, is_start: IsStart) -> Iterator[tuple[int, str | Broken]]:
    """The text from each start to the next, and any before the first, with the number of its first line."""
    first, size = file.line + 1, 0
    held: list[str] = []
    problem: Broken | None = None
    for number, before, line, after in _with_neighbours(file):
        if isinstance(line, str) and is_start(before, line, after):
            if problem or "".join(held).strip():
                yield first, problem or "".join(held)
            first, size, held, problem = number, 0, [], None
        if isinstance(line, Broken):
            problem = line
        elif (size := size + len(line)) > file.settings.max_characters:
            problem = Broken(too_large(file.settings))
        else:
            held.append(line)
    if problem or "".join(held).strip():
        yield first, problem or "".join(held)


def _with_neighbours(file: OpenFile) -> Iterator[tuple[int, str, str | Broken, str]]:
    def text(line: str | Broken) -> str:
        return line if isinstance(line, str) else "unreadable"

    lines = file.lines()
    before, line = "", next(lines, None)
    while line is not None:
        number, after = file.line, next(lines, None)
        yield number, before, line, text(after or "")
        before, line = text(line), after


def in_sections(
    name: FormatName, read: Callable[[OpenFile], Records], is_start: IsStart, opening: str, *suffixes: str
) -> Format:
    def first_start(lines: list[str]) -> int | None:
        return next((at for at in range(1, len(lines) - 1) if is_start(*lines[at - 1 : at + 2])), None)

    return Format(name, read, suffixes, lambda file: re.match(opening, file.opening), divide=lambda _: (first_start, 0))
