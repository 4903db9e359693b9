"""Topics in plain text or in a table: one on each line, unless a header says otherwise."""

import ast
import csv
import io
import re
from itertools import zip_longest

from topictree.errors import Broken
from topictree.pipeline.sources.formats.tables import sniff
from topictree.pipeline.stages.evaluate.topic_files.topic import (
    ID_NAMES,
    PARENT_NAMES,
    WORDS_NAMES,
    Topic,
    as_id,
    by_weight,
    plain_name,
    words_in,
)

Rows = list[list[str]]

_WORD_NAMES = ("word", "term", "token", "keyword")
_WEIGHT_NAMES = ("weight", "probability", "prob", "beta", "phi", "score", "count")
_HEADER_WITHIN_ROWS = 6
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_LEADING_NAME = re.compile(r"(?:topic)?[ _#]*(-?\d+)\s*:\s*|topic[ _#]*(-?\d+)(?:\s+|$)", re.IGNORECASE)
_NAME_ON_ITS_OWN_LINE = re.compile(r"^(topic[ _#]*-?\d+ *:)[ \t]*\n(?!topic[ _#]*-?\d)", re.IGNORECASE | re.MULTILINE)
_WEIGHT_IN_BRACKETS = re.compile(r" ?\(\d*\.\d+\)")


def topics_in_lines(text: str) -> list[Topic]:
    lines = [line.strip().rstrip(",") for line in text.splitlines() if line.strip()]
    if lines and all(line[0] + line[-1] in ("[]", "()") for line in lines):
        return [_printed_by_python(number, line) for number, line in enumerate(lines)]
    rows = _rows(_WEIGHT_IN_BRACKETS.sub("", _NAME_ON_ITS_OWN_LINE.sub(r"\1 ", text)))
    for index, header in enumerate(rows[:_HEADER_WITHIN_ROWS]):
        if topics := _under_header(header, [row for row in rows[index + 1 :] if row != header]):
            if all(sum(map(bool, above)) < sum(map(bool, header)) or " " in above[0] for above in rows[:index]):
                return topics
            raise Broken(f"has full rows above `{' '.join(header):.60}`, which may be a header or a topic")
    return _one_on_each_line([[cell for cell in row if cell] for row in rows])


def _printed_by_python(number: int, line: str) -> Topic:
    """A list of words or, from gensim, a topic's id with its words."""
    try:
        value = ast.literal_eval(line.replace("' '", "', '"))
    except (ValueError, SyntaxError, RecursionError):
        raise Broken(f"has `{line:.60}` where a topic's words should be") from None
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], int):
        return Topic(value[0], words_in(value[1]))
    return Topic(number, words_in(list(value) if isinstance(value, tuple) else value))


def _rows(text: str) -> Rows:
    """Without empty rows and comments."""
    lines = [line for line in io.StringIO(text) if not re.match(r'"?(#\s|sep=)', line)]
    if re.search(r'(^|[\t;|,])"', re.sub(r'"[^"]*"', "", "".join(lines)), re.MULTILINE):
        raise Broken("has a quote that is not closed")
    delimiter = sniff(lines)
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise Broken(f"is not a table: {error}") from error
    return [row for row in rows if any(row)]


def _under_header(header: list[str], rows: Rows) -> list[Topic] | None:
    """None if this is no header. A topic may well list `word` or `topic`, so the rows must bear the names out."""
    names = list(map(plain_name, header))
    columns = [list(column[1:]) for column in zip_longest(header, *rows, fillvalue="")]

    def column(wanted: tuple[str, ...]) -> list[str]:
        return next((columns[names.index(name)] for name in wanted if name in names), [])

    def numbered(stem: str) -> list[int]:
        """Nothing, if the rows hold such names too: then they are words."""
        fits = re.compile(rf"({stem})\d+").fullmatch
        found = [index for index, name in enumerate(names) if fits(name)]
        return [] if rows and all(fits(header[at]) and fits(columns[at][0]) for at in found) else found

    ids = [as_id(name) for name in column(ID_NAMES)]
    if (words := column(_WORD_NAMES + WORDS_NAMES)) and ids and 2 * len(set(ids)) <= len(ids):
        return _one_word_in_each_row(ids, words, column(_WEIGHT_NAMES))
    if len(of_topics := numbered("topic")) > 1:
        return [Topic(header[index], columns[index]) for index in of_topics]

    counting = [name for name in names if name and name not in ID_NAMES]
    is_counted = len(counting) > 1 and counting in (
        [str(first + step) for step in range(len(counting))] for first in (0, 1)
    )  # as pandas writes a list of lists
    ranks = [names.index(name) for name in counting] if is_counted else numbered("w|word|term|topword|keyword")
    if len(ranks) > 1:
        lists = [[columns[rank][row] for rank in ranks] for row in range(len(rows))]
    else:
        lists = [words_in(cell) for cell in column(WORDS_NAMES)]
        if 2 * sum(len(own) > 1 for own in lists) <= len(lists):
            return None
    parents = [as_id(name) if name else None for name in column(PARENT_NAMES)]
    return [Topic(ids[row] if ids else row, own, parents[row] if parents else None) for row, own in enumerate(lists)]


def _one_word_in_each_row(ids: list[int | str], words: list[str], weights: list[str]) -> list[Topic]:
    weighted: dict[int | str, list[tuple[str, float]]] = {}
    for name, word, weight in zip_longest(ids, words, weights, fillvalue="0"):
        if not _NUMBER.fullmatch(weight):
            raise Broken(f"has {weight!r} for the weight of {word!r}, which is not a number")
        weighted.setdefault(name, []).append((word, float(weight.replace(",", "."))))
    return [Topic(name, by_weight(own)) for name, own in weighted.items()]


def _one_on_each_line(rows: Rows) -> list[Topic]:
    """Numbers that start every line are an id and, from MALLET, a weight."""
    lines = [_name_and_cells(row) for row in rows]
    has_lead = [name is not None or bool(_NUMBER.fullmatch(cells[0])) for name, cells in lines]
    if len(lines) > 2 and all(has_lead[2:]) and not all(has_lead[:2]) and sum(has_lead) > 1:
        raise Broken(f"starts with `{' '.join(rows[0]):.60}`, which is neither a topic nor a known header")
    topics = []
    for index, (name, cells) in enumerate(lines):
        if name is None and all(has_lead):
            name, cells = as_id(cells[0]), cells[1:]
            if len(cells) > 1 and _NUMBER.fullmatch(cells[0]) and not cells[0].isdecimal():
                cells = cells[1:]
        topics.append(Topic(index if name is None else name, words_in(cells[0]) if len(cells) == 1 else cells))
    return topics


def _name_and_cells(row: list[str]) -> tuple[int | str | None, list[str]]:
    name = None
    if found := _LEADING_NAME.match(row[0]):
        name, row = as_id(found[1] or found[2]), [cell for cell in (row[0][found.end() :], *row[1:]) if cell]
    return name, (words_in(row[0]) if len(row) == 1 else row) or [""]
