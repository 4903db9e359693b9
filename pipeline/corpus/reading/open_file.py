"""A file as the format readers see it: lines of text, whatever its encoding and line ends."""

import codecs
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from topictree.pipeline.corpus.reading.containers import Stream
from topictree.pipeline.corpus.reading.records import Broken, Damaged, Findings
from topictree.pipeline.corpus.settings import ReadingSettings

_CHUNK = 1 << 18
_LINE_FEED = ord("\n")
_END_OF_FILE = b"\x1a"
"""Windows's `copy`, and some older exporters, end a file with this."""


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

    @cached_property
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
        limit, codec = self.settings.max_characters, self._codec
        held, is_refused = bytearray(), False
        for chunk in self._bytes():
            for piece in io.BytesIO(chunk):
                is_whole = piece[-1] == _LINE_FEED
                if is_refused:
                    is_refused = not is_whole
                elif len(held) + len(piece) > limit + is_whole:
                    self.line += 1
                    held, is_refused = bytearray(), not is_whole
                    yield Broken(too_large(self.settings))  # before its end, which may never come
                elif not is_whole:
                    held += piece
                else:
                    self.line += 1
                    line = self._decode(held + piece if held else piece, codec)
                    held.clear()
                    yield line
        if held := held.removesuffix(_END_OF_FILE):
            self.line += 1
            yield self._decode(held, codec)

    def chunks(self) -> Iterator[str]:
        """For formats whose lines may be as long as the file. The reader counts the lines."""
        held = bytearray()
        for chunk in self._bytes():
            # No encoding has these bytes within a character.
            if end := chunk.rfind(b"\n") + 1 or max(chunk.rfind(b" "), chunk.rfind(b'"')) + 1:
                yield self._decode_lines(held + chunk[:end])
                held.clear()
            held += chunk[end:]
            if len(held) > self.settings.max_characters:
                raise Damaged(too_large(self.settings))
        if held := held.removesuffix(_END_OF_FILE):
            yield self._decode_lines(held)

    @property
    def is_like_ascii(self) -> bool:
        """Whether lines can be told apart before they are decoded."""
        return "\n".encode(self.encoding) == b"\n"

    @property
    def _codec(self) -> str:
        return self.encoding if self.is_like_ascii else "utf-8"

    def _bytes(self) -> Iterator[bytes]:
        """In `_codec`, and with line feeds for line ends."""
        chunks: Iterator[bytes] = iter(lambda: self.stream.read(_CHUNK), b"")
        if not self.is_like_ascii:
            chunks = map(str.encode, codecs.iterdecode(chunks, self.encoding))
        after_return = False
        try:
            for chunk in chunks:
                chunk = chunk.removeprefix(b"\n") if after_return else chunk
                after_return = chunk.endswith(b"\r")
                yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
        except UnicodeError as error:
            raise Damaged(self._undecodable) from error

    def _decode(self, line: bytes | bytearray, codec: str) -> str | Broken:
        try:
            return line.decode(codec).removeprefix("\ufeff")  # on any line, as files get concatenated
        except UnicodeError:
            if self.settings.encoding:
                return Broken(self._undecodable)
            self.remark("not UTF-8, so read as Windows-1252. If that is wrong, set corpus.encoding.")
            return line.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")

    def _decode_lines(self, content: bytearray) -> str:
        codec = self._codec
        if codec == "utf-8" and content.isascii():
            return content.decode()
        lines = [self._decode(line, codec) for line in content.splitlines(keepends=True)]
        if any(isinstance(line, Broken) for line in lines):
            raise Damaged(self._undecodable)
        return "".join(map(str, lines))

    @property
    def _undecodable(self) -> str:
        return f"is not valid {self.encoding} text; set corpus.encoding if the file has another encoding"
