"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from topictree.errors import InputError
from topictree.pipeline.corpus.reading.fields import canonical, find_field, listed, wanted_fields
from topictree.pipeline.corpus.reading.open_file import OpenFile, too_large
from topictree.pipeline.corpus.reading.records import Broken, Numeral, Records
from topictree.pipeline.corpus.settings import ReadingSettings

BAD_QUOTE = "has a quote that is not closed or not doubled; if quotes are text, set corpus.quotes=false"

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN_LINES = 100
_HEADER_BELOW_TITLE_LINES = 5
_ROWS_THAT_PROVE_A_BOUNDARY = 8
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?)?")

csv.field_size_limit(2**31 - 1)  # records have a limit of their own


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    quotes: bool | None
    """None where stray quotes are expected."""
    lines: int
    """How many lines precede the first row."""


def read_table(file: OpenFile, tabs: bool) -> Records:
    lines = file.lines()
    opening = list(islice(lines, 1))
    while opening and len(opening) < _HEADER_WITHIN_LINES and not _header_in(opening[-1], file.settings):
        if (line := next(lines, None)) is None:
            break
        opening.append(line)
    if all(isinstance(line, str) and not line.strip() for line in opening) and len(opening) < _HEADER_WITHIN_LINES:
        return
    if (found := _header_in(opening[-1], file.settings)) and _filled(found[0]) == 1:
        for line in islice(lines, _HEADER_BELOW_TITLE_LINES):
            opening.append(line)
            if isinstance(line, Broken):
                break  # its end may never come
    header = find_header(file, opening, tabs)
    _refuse_repeated_columns(file, header.names)
    settings = file.settings
    typed = {path[0] for field in settings.kept_columns.values() if (path := find_field(field, header.names))}
    first_line = file.line - len(opening) + header.lines + 1
    for number, cells in Rows(header, opening[header.lines :], lines, settings, first_line):
        if isinstance(cells, Broken):
            yield number, cells
        elif cells != header.names:  # tables get concatenated, headers and all
            fields: dict[str, Any] = dict(zip(header.names, cells, strict=True))
            for name in typed:
                fields[name] = Numeral(fields[name]) if _NUMBER.fullmatch(fields[name]) else fields[name] or None
            yield number, fields


def find_header(file: OpenFile, opening: list[str | Broken], tabs: bool) -> Header:
    """The first line that names a text field. Whatever is above it is a title."""
    settings = file.settings
    texts = [line if isinstance(line, str) else "" for line in opening[:_HEADER_WITHIN_LINES]]
    hint = _SEPARATOR_HINT.fullmatch(texts[0]) if texts else None
    delimiters = settings.delimiter or (hint[1] if hint else "\t,;|" if tabs else _DELIMITERS)

    def header(names: list[str], delimiter: str, lines: int) -> Header:
        if len(names) == 1 and not settings.delimiter:
            delimiter = _NO_DELIMITER
        quotes = True if settings.quotes is None and delimiter != "\t" and not tabs else settings.quotes
        return Header(names, delimiter, quotes, lines)

    rows = [(number, line) for number, line in enumerate(texts, 1) if line.strip() and (number > 1 or not hint)]
    if settings.columns:
        fitting = (d for _, line in rows for d in delimiters if len(_cells(line, d)) == len(settings.columns))
        return header(settings.columns, next(fitting, delimiters[0]), 1 if hint else 0)
    for number, line in rows:
        if found := _header_in(line, settings, delimiters):
            names, delimiter = found
            below = texts[number : number + _HEADER_BELOW_TITLE_LINES]
            if _filled(names) == 1 and any(_is_wider_header(other, settings, delimiters) for other in below):
                continue  # a title that is also the text column's name
            if any(_filled(_cells(above, delimiter)) >= _filled(names) > 1 for at, above in rows if at < number):
                file.remark(
                    f"line {number} was taken for the header, and the full rows above it for titles. "
                    "If that is wrong, set corpus.text_field, or corpus.columns if there is no header."
                )
            return header(names, delimiter, number)
    if opening and isinstance(opening[0], Broken):
        raise InputError(f"{file.shown}, line 1, {opening[0]}.")
    names = _likely_header([line for _, line in rows], delimiters)
    raise InputError(
        f"{file.shown} has no column {' or '.join(map(repr, settings.text_fields))}. Set corpus.text_field to one of "
        f"its columns ({listed(names)}), or set corpus.delimiter, or corpus.columns if it has no header."
    )


def _likely_header(lines: list[str], delimiters: str) -> list[str]:
    """The first row of several cells that is as wide as the next. Prose has commas too, but not so regularly."""
    for start, line in enumerate(lines[: _HEADER_BELOW_TITLE_LINES + 1]):
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            names, below = _cells(line, delimiter), next(csv.reader(lines[start + 1 :], delimiter=delimiter), None)
            if _filled(names) > 1 and len(below or names) == len(names):
                return names
    return max((_cells(line, delimiter) for line in lines[:1] for delimiter in delimiters), key=len, default=[])


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def _header_in(line: str | Broken, settings: ReadingSettings, delimiters: str = "") -> tuple[list[str], str] | None:
    if isinstance(line, Broken):
        return None
    wanted = {canonical(field) for field in settings.text_fields}
    readings = [(_cells(line, delimiter), delimiter) for delimiter in delimiters or settings.delimiter or _DELIMITERS]
    naming_text = [(names, delimiter) for names, delimiter in readings if wanted.intersection(map(canonical, names))]
    return max(naming_text, key=lambda reading: len(reading[0]), default=None)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_wider_header(line: str, settings: ReadingSettings, delimiters: str) -> bool:
    """Prose in a table of one column may hold the column's name too, but has spaces after its commas."""
    found = _header_in(line, settings, delimiters)
    return found is not None and _filled(found[0]) > 1 and f"{found[1]} " not in line


def _refuse_repeated_columns(file: OpenFile, names: list[str]) -> None:
    for field in wanted_fields(file.settings):
        spelling = str.casefold if field in names else canonical  # databases export both `id` and `_id`
        if (path := find_field(field, names)) and sum(spelling(name) == spelling(path[0]) for name in names) > 1:
            raise InputError(f"{file.shown} has two columns that {field!r} could mean. Rename one.")


def first_row_boundary(lines: list[str], header: Header, settings: ReadingSettings) -> int | None:
    """A likely start of a row among lines from a file's middle, which may begin within a quoted cell."""
    good = 0
    for number, cells in Rows(header, lines, iter(()), settings, first_line=0):
        if good >= _ROWS_THAT_PROVE_A_BOUNDARY:
            return number
        good = 0 if isinstance(cells, Broken) else good + 1
    return None


class Rows:
    """The cells of each row that is not blank. After a broken row, reading goes on at its second line."""

    def __init__(
        self,
        header: Header,
        first: Iterable[str | Broken],
        rest: Iterator[str | Broken],
        settings: ReadingSettings,
        first_line: int,
    ) -> None:
        self._header, self._settings, self._rest = header, settings, rest
        self._waiting = deque(first)
        self._number = first_line
        self._width = len(header.names)
        self._named_width = max((place for place, name in enumerate(header.names, 1) if name), default=0)

    def __iter__(self) -> Iterator[tuple[int, list[str] | Broken]]:
        while (line := self._next()) is not None:
            taken = [line]
            cells = line if isinstance(line, Broken) else self._row(line, taken)
            if isinstance(cells, Broken) or any(cells):
                yield self._number, cells
            self._number += len(taken)

    def _next(self) -> str | Broken | None:
        return self._waiting.popleft() if self._waiting else next(self._rest, None)

    def _row(self, line: str, taken: list[str | Broken]) -> list[str] | Broken:
        if '"' not in line or self._header.quotes is False:
            return self._fitted(line.split(self._header.delimiter))
        literal = self._fitted(line.split(self._header.delimiter)) if self._header.quotes is None else None
        reader = csv.reader(
            self._continuation(line, taken, isinstance(literal, list)),
            delimiter=self._header.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            cells = self._fitted(next(reader))
            if isinstance(cells, list) or not isinstance(literal, list):
                return cells
        except csv.Error:
            cells = Broken(BAD_QUOTE)
        except Broken as problem:
            cells = problem
        self._waiting.extendleft(reversed(taken[1:]))
        del taken[1:]
        return literal if isinstance(literal, list) else cells

    def _continuation(self, line: str, taken: list[str | Broken], is_whole_row: bool) -> Iterator[str]:
        yield line
        size = len(line)
        while (more := self._next()) is not None:
            taken.append(more)
            if isinstance(more, Broken):
                raise more
            if is_whole_row and more.count(self._header.delimiter) == self._width - 1 and self._width > 1:
                return  # two whole rows: the quote that seems to join them is a stray one
            size += len(more)
            if size > self._settings.max_characters:
                raise Broken(f"has a quote that is not closed, or {too_large(self._settings)}")
            yield more

    def _fitted(self, cells: list[str]) -> list[str] | Broken:
        cells = [cell.strip() for cell in cells]
        if len(cells) == self._width or not any(cells):
            return cells
        if len(cells) >= self._named_width and not any(cells[self._width :]):
            return (cells + [""] * self._width)[: self._width]
        return Broken(
            f"does not have the header's {self._width} cells, but {len(cells)}; check its quotes and corpus.delimiter"
        )
