"""A file as the format readers see it: lines of text, whatever its encoding and line ends."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from topictree.pipeline.corpus.reading.containers import Stream
from topictree.pipeline.corpus.reading.records import Broken, Damaged, Findings
from topictree.pipeline.corpus.settings import ReadingSettings

_CHUNK = 1 << 18
_LINE = re.compile(r".*\n|.+")


def too_large(settings: ReadingSettings) -> str:
    return f"is larger than corpus.max_document_mb ({settings.max_document_mb:g}); check the format or raise the limit"


def encoding_of(head: bytes, settings: ReadingSettings) -> str:
    """A byte-order mark outranks the setting. Despite its name, `json.detect_encoding` suits any text."""
    detected = json.detect_encoding(head)
    return (settings.encoding or "utf-8") if detected == "utf-8" else detected.removesuffix("-sig")


@dataclass
class OpenFile:
    name: str
    """Relative to the folder that holds all sources."""
    shown: str
    """For messages."""
    stream: Stream
    settings: ReadingSettings
    findings: Findings
    word_list: Callable[[str], list[str]]
    """Reads a file that a setting names."""
    random_access: IO[bytes] | None = None
    """The same content, where it is neither compressed nor in an archive."""
    rows: range | None = None
    """The rows to read, of a Parquet file that is divided among parts."""
    line: int = 0
    """The number of the last line that was read."""
    _remarked: set[str] = field(default_factory=set)

    @property
    def encoding(self) -> str:
        return encoding_of(self.stream.head, self.settings)

    def opening(self) -> str:
        """The first few thousand characters, good enough to recognise a format by."""
        text = self.stream.head.decode(self.encoding, "replace").lstrip("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def remark(self, message: str) -> None:
        if message not in self._remarked:
            self._remarked.add(message)
            self.findings.remark(message, self.name)

    def lines(self) -> Iterator[str | Broken]:
        """Each line with its end as a line feed, or why it cannot be read."""
        limit, readline = self.settings.max_characters, self._text().readline
        try:
            while line := readline(limit + 1):
                self.line += 1
                if len(line) > limit and line[-1] != "\n":
                    del line
                    yield Broken(too_large(self.settings))
                    while (rest := readline(_CHUNK)) and rest[-1] != "\n":
                        pass
                else:
                    yield line if line.isascii() else self._repaired(line)
        except UnicodeError as error:
            raise Damaged(self._undecodable) from error

    def chunks(self) -> Iterator[str]:
        """For formats whose lines may be as long as the file. The reader counts the lines."""
        text = self._text()
        try:
            while chunk := text.read(_CHUNK):
                if not chunk.isascii():
                    lines = [self._repaired(line) for line in _LINE.findall(chunk + text.readline(_CHUNK))]
                    if any(isinstance(line, Broken) for line in lines):
                        raise Damaged(self._undecodable)
                    chunk = "".join(map(str, lines))
                yield chunk
        except UnicodeError as error:
            raise Damaged(self._undecodable) from error

    def _text(self) -> IO[str]:
        errors = "strict" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        text = io.TextIOWrapper(self.stream, self.encoding, errors)  # type: ignore[type-var]
        text._CHUNK_SIZE = _CHUNK  # type: ignore[attr-defined]
        return text

    @property
    def _undecodable(self) -> str:
        return f"is not valid {self.encoding} text; set corpus.encoding if the file has another encoding"

    def _repaired(self, line: str) -> str | Broken:
        line = line.removeprefix("\ufeff")  # on any line, as files get concatenated
        try:
            line.encode()
        except UnicodeEncodeError:
            if self.settings.encoding:
                return Broken(self._undecodable)
            self.remark("not UTF-8, so read as Windows-1252. If that is wrong, set corpus.encoding.")
            return line.encode(errors="surrogateescape").decode("cp1252", "replace")
        return line
