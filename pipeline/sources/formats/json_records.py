"""JSON Lines, and JSON arrays or objects laid out in any way."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from topictree.errors import Broken, Damaged
from topictree.pipeline.settings.corpus import FormatName, ReadingSettings
from topictree.pipeline.sources.fields import find_field, wanted_fields
from topictree.pipeline.sources.formats import Format, at_any_line
from topictree.pipeline.sources.names import suffix
from topictree.pipeline.sources.open_file import OpenFile, too_large
from topictree.pipeline.sources.records import Numeral, Records

_FAST = msgspec.json.Decoder(float_hook=Numeral)
_SHALLOW = msgspec.json.Decoder(dict[str, msgspec.Raw])
# Also takes what other programs write although JSON forbids it: NaN, raw tabs and half a surrogate pair.
_LENIENT = json.JSONDecoder(parse_float=Numeral, strict=False)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_SPACE = re.compile(r"\S")
_TOO_DEEP = "is nested too deeply, by about a thousand levels or more"
_LONGEST_LITERAL = 16
_FEW_VALUES = 1 << 19
_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_OVER_LINES = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\{[ \t]*\n|\{.*[,:\[][ \t]*\n\s*[\"\[])")
_ONE_LINE_WITH_A_LIST_OF_OBJECTS = re.compile(r'\s*\{(?=.*+\s*\Z).*?": ?\[ ?\{')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")


def read_json_lines(file: OpenFile) -> Records:
    for line in file.lines():
        if isinstance(line, Broken):
            yield file.line, line
            continue
        if len(line) > _FEW_VALUES and _count_values(line) > _max_values(file.settings):
            yield file.line, _crowded_record(line.encode(), file.settings)
            continue
        try:
            value = _FAST.decode(line)
        except (ValueError, RecursionError):
            if not (stripped := line.strip().strip("\x1a")):
                continue
            value = _decode_leniently(stripped)
        yield file.line, value if type(value) is dict else _not_an_object(value)


def _count_values(text: str) -> int:
    """At most, since these marks may be within strings."""
    return sum(map(text.count, ",[{"))


def _max_values(settings: ReadingSettings) -> int:
    """A value of three characters can take a hundred bytes once it is decoded."""
    return max(settings.max_characters // 16, _FEW_VALUES)


def _crowded_record(content: bytes, settings: ReadingSettings) -> dict[str, Any] | Broken:
    """Of a record with too many values to hold, only the fields that the settings name."""
    limit = _max_values(settings)

    def pruned(value: Any, fields: list[str]) -> Any:
        start = bytes(memoryview(value)[:1])
        if start == b"{" and all(fields):
            members, below = _SHALLOW.decode(value), dict[str, list[str]]()
            for key, inner in filter(None, (find_field(field, members) for field in fields)):
                below.setdefault(key, []).append(".".join(inner))
            return {key: pruned(members[key], inner) for key, inner in below.items()}
        if start != b'"' and _count_values(str(value, "utf-8")) > limit:
            raise ValueError
        return _FAST.decode(value)

    with suppress(ValueError, RecursionError):
        record = pruned(content.lstrip(), wanted_fields(settings)) if content.count(b'":') <= limit // 2 else None
        if type(record) is dict and any(find_field(field, record) for field in settings.text_fields):
            return record
    return Broken(f"has more than {limit:,} values, and so {too_large(settings)}")


def _decode_leniently(line: str) -> Any:
    try:
        return _without_surrogates(_LENIENT.decode(line))
    except json.JSONDecodeError as error:
        return Broken(f"is not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})")
    except ValueError:
        return Broken("has a number with thousands of digits")
    except RecursionError:
        return Broken(_TOO_DEEP)


def _not_an_object(value: Any) -> Broken:
    return value if isinstance(value, Broken) else Broken("is not a JSON object with named fields")


def _without_surrogates(value: Any) -> Any:
    if type(value) is str:
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [_without_surrogates(inner) for inner in value]
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(inner) for key, inner in value.items()}
    return value


def read_json(file: OpenFile) -> Records:
    """After a syntax error there is no telling where the next record starts, so the rest of the file is lost."""
    text = _Window(file)
    while first := text.peek():
        if first != "[":
            line, record = text.take_record()
            yield from ((line, inner) for inner in _unwrapped(record, file))
            continue
        text.at += 1
        while text.peek() != "]":
            yield text.take_record()
            if text.peek() not in (",", "]"):
                raise text.damaged("is truncated, or lacks a comma or the closing bracket")
            text.at += text.peek() == ","
        text.at += 1


def _unwrapped(record: dict[str, Any] | Broken, file: OpenFile) -> list[dict[str, Any] | Broken]:
    """Web services wrap their records, as in `{"count": 2, "results": [...]}`."""

    def has_text(value: Any) -> bool:
        return isinstance(value, dict) and any(find_field(field, value) for field in file.settings.text_fields)

    if isinstance(record, dict) and not has_text(record):
        lists = [value for value in record.values() if isinstance(value, list) and any(map(has_text, value))]
        if len(lists) == 1:
            return [value if type(value) is dict else _not_an_object(value) for value in lists[0]]
    return [record]


class _Window:
    """The part of a JSON file that holds the current record."""

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._chunks: Iterator[str] = file.chunks()
        self._text = ""
        self.at = self._counted_to = 0

    def peek(self) -> str:
        """The next character that is not a space; nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self.at)):
            self.at = len(self._text)
            if not self._extend():
                return ""
        self.at = found.start()
        return found[0]

    def take_record(self) -> tuple[int, dict[str, Any] | Broken]:
        self.peek()
        while True:
            try:
                value, end = _LENIENT.raw_decode(self._text, self.at)
                if _SURROGATE_ESCAPE.search(self._text, self.at, end):
                    value = _without_surrogates(value)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_LITERAL
                if unfinished and len(self._text) - self.at > self._file.settings.max_characters:
                    raise self.damaged(too_large(self._file.settings)) from error
                if unfinished and self._extend():
                    if len(self._text) < _FEW_VALUES or _count_values(self._text) <= _max_values(self._file.settings):
                        continue
                    value, end = self._take_crowded()
                    break
                raise self.damaged(
                    f"starts a record that is not valid JSON ({error.msg.removesuffix(' at')})"
                ) from error
            except (RecursionError, ValueError) as error:
                raise self.damaged(_TOO_DEEP if isinstance(error, RecursionError) else "has a huge number") from error
            if len(self._text) - end > _LONGEST_LITERAL or type(value) is dict or not self._extend():
                break  # otherwise a number may go on in the next chunk
        line, size, self.at = self._count_lines() + 1, end - self.at, end
        if size > self._file.settings.max_characters:
            return line, Broken(too_large(self._file.settings))
        return line, value if type(value) is dict else _not_an_object(value)

    def _take_crowded(self) -> tuple[Any, int]:
        """The record at the start, and its end. msgspec finds that without building any values."""
        settings = self._file.settings
        while True:
            content = self._text.encode()
            try:
                msgspec.json.decode(content, type=msgspec.Raw)
            except (ValueError, RecursionError) as error:
                if after := _TRAILING.search(str(error)):
                    content = content[: int(after[1]) - 1]
                elif "truncated" in str(error) and len(self._text) <= settings.max_characters and self._extend():
                    continue
                else:
                    raise self.damaged(f"starts a record that is not valid JSON, or {too_large(settings)}") from error
            text = content.decode()
            is_crowded = _count_values(text) > _max_values(settings)  # or else the records after it were
            return _crowded_record(content, settings) if is_crowded else _FAST.decode(content), len(text)

    def damaged(self, reason: str) -> Damaged:
        self._count_lines()
        return Damaged(f"{reason}, and nothing after this can be read")

    def _count_lines(self) -> int:
        self._file.line += self._text.count("\n", self._counted_to, self.at)
        self._counted_to = self.at
        return self._file.line

    def _extend(self) -> bool:
        """Doubles what is held, so that a long record is parsed only a few times, but adds few enough values."""
        self._count_lines()
        held, settings = len(self._text) - self.at, self._file.settings
        more, size, values = [], 0, 0
        for chunk in self._chunks:
            more.append(chunk)
            size += len(chunk)
            values += _count_values(chunk) if held > _FEW_VALUES // 2 else 0
            if size >= min(held, settings.max_characters - held) or values > _max_values(settings):
                break
        if more:
            self._text, self.at, self._counted_to = "".join([self._text[self.at :], *more]), 0, 0
        return bool(more)


def _layout(file: OpenFile) -> FormatName:
    is_wrapped = suffix(file.name) == "json" and _ONE_LINE_WITH_A_LIST_OF_OBJECTS.match(file.opening)
    return "json" if is_wrapped or _OVER_LINES.match(file.opening) else "jsonl"


FORMATS = [
    Format(
        "jsonl",
        read_json_lines,
        ("jsonl", "ndjson", "jl", "json"),
        recognises=lambda file: _START.match(file.opening),
        variant=_layout,
        names_its_fields=True,
        divide=at_any_line,
    ),
    Format("json", read_json, names_its_fields=True),
]
