"""A file as the format readers see it: lines of text, whatever its encoding and line ends."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any

import chardet

from topictree.errors import Broken, Damaged
from topictree.pipeline.settings.corpus import ReadingSettings
from topictree.pipeline.sources.containers import HEAD_BYTES, Stream, seekable_copy
from topictree.pipeline.sources.delta import DeltaFile
from topictree.pipeline.sources.names import partition_keys
from topictree.pipeline.sources.records import Findings

_CHUNK = 1 << 18
_LINE_FEED = ord("\n")
_END_OF_FILE = b"\x1a"
"""Windows's `copy`, and some older exporters, end a file with this."""
_WESTERN = "cp1252"
_LATIN_ENCODINGS = (_WESTERN, "cp1250", "cp1254")
_OTHER_ENCODINGS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874", "gb18030", "big5", "cp932", "cp949")
_WESTERN_HEAD_START = 0.01
_CLEAR_LEAD = 1.5
_FEW_ACCENTS = 3
_CONTEXT = 30
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_IN_CONTEXT = re.compile(rb"[ -~]{0,%d}+(?:[\x80-\xff]+[ -~]{0,%d})+" % (_CONTEXT, _CONTEXT))
_LIKE_ANOTHER_SCRIPT = re.compile(rb"([\xb0-\xff])(?!\1)([\xb0-\xff])(?!\2)[\xb0-\xff]{2}")


def too_large(settings: ReadingSettings) -> str:
    return f"is larger than corpus.max_document_mb ({settings.max_document_mb:g}); check the format or raise the limit"


def detect_encoding(sample: bytes | bytearray) -> str:
    """Of text with bytes beyond ASCII. In doubt it is UTF-8, so that the lines that are not get refused.

    chardet sees only those bytes and their neighbours, since English around them would outvote them.
    """
    text, used = codecs.utf_8_decode(sample, "ignore", False)
    if 0 < len(text) - len(text.encode("ascii", "ignore")) >= used - len(text.encode()):
        return "utf-8"  # a few damaged lines do not make it another encoding
    evidence = b" " + b" ".join(_IN_CONTEXT.findall(sample))
    # Only the Latin script is written with lone bytes, and a few kinds of accent say too little for statistics.
    possible: tuple[str, ...] = _LATIN_ENCODINGS + _OTHER_ENCODINGS
    if not re.search(rb"[\x80-\xff]{2}", evidence):
        possible = _LATIN_ENCODINGS if sum(byte > 127 for byte in set(evidence)) > _FEW_ACCENTS else (_WESTERN,)
    ranked = chardet.detect_all(evidence, ignore_threshold=True, include_encodings=possible, compat_names=False)
    scores = {_WESTERN: 0.0, "utf-8": 0.0} | {guess["encoding"] or _WESTERN: guess["confidence"] for guess in ranked}
    scores[_WESTERN] += _WESTERN_HEAD_START
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    return best if best in _LATIN_ENCODINGS or scores[best] > _CLEAR_LEAD * scores[second] else "utf-8"


def _contradicts(line: bytes | bytearray, encoding: str) -> bool:
    """Any bytes are valid in a Windows code page, so a line that is plainly in another would become nonsense."""
    if encoding.startswith("cp125") and "\ufffd" not in line.decode(errors="replace"):
        return True
    is_foreign = encoding in _LATIN_ENCODINGS and _LIKE_ANOTHER_SCRIPT.search(line) is not None
    return is_foreign and detect_encoding(line[:HEAD_BYTES]) not in _LATIN_ENCODINGS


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
    in_table: DeltaFile | None = None
    line: int = 0
    """The number of the last line that was read."""
    detected: str | None = None
    """The encoding, where none is stated, once reading has met a byte beyond ASCII."""
    is_stretch: bool = False
    """Whether it is only some records from the middle of a file, after its header."""
    _remarked: set[str] = field(default_factory=set)

    @cached_property
    def _stated(self) -> str | None:
        """A byte-order mark outranks the setting. Despite its name, `json.detect_encoding` suits any text."""
        marked = json.detect_encoding(self.stream.head)
        return self.settings.encoding if marked == "utf-8" else marked.removesuffix("-sig")

    @property
    def encoding(self) -> str:
        return self._stated or self.detected or "utf-8"

    @cached_property
    def opening(self) -> str:
        """The first few thousand characters, good enough to recognise a format by."""
        head = self.stream.head
        encoding = self._stated or ("ascii" if head.isascii() else detect_encoding(head))
        text = head.decode(encoding, "replace").lstrip("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    @cached_property
    def partition(self) -> dict[str, Any]:
        return partition_keys(self.shown)

    def seekable(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self.random_access) if self.random_access else seekable_copy(self.stream)

    def remark(self, message: str) -> None:
        if message not in self._remarked:
            self._remarked.add(message)
            self.findings.remark(message, self.name)

    def lines(self) -> Iterator[str | Broken]:
        """Each line with its end as a line feed, or why it cannot be read."""
        limit, held, is_refused = self.settings.max_characters, bytearray(), False
        for chunk in self._bytes():
            codec = self._codec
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
            yield self._decode(held, self._codec)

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
        elif not self._stated:
            chunks = self._detecting(chunks)
        after_return = False
        try:
            for chunk in chunks:
                chunk = chunk.removeprefix(b"\n") if after_return else chunk
                after_return = chunk.endswith(b"\r")
                yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
        except UnicodeError as error:
            raise Damaged(self._undecodable) from error

    def _detecting(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """The same bytes. The encoding is settled where ASCII ends, however late that is."""
        before = b""
        for chunk in chunks:
            if not chunk.isascii() and (first := _NOT_ASCII.search(chunk)):
                try:
                    while len(chunk) < first.end() + HEAD_BYTES and (more := next(chunks, b"")):
                        chunk += more
                except Damaged:
                    yield chunk[: first.start()]
                    raise
                start = len(before) + first.start()
                self.detected = detect_encoding((before + chunk)[max(start - _CONTEXT, 0) : start + HEAD_BYTES])
                if self.detected != "utf-8":
                    self.remark(f"not UTF-8, so read as {self.detected}. If that is wrong, set corpus.encoding.")
                yield chunk
                yield from chunks
                return
            before = (before + chunk[-_CONTEXT:])[-_CONTEXT:]
            yield chunk

    def _decode(self, line: bytes | bytearray, codec: str) -> str | Broken:
        try:
            if codec == "utf-8" or not self.detected or line.isascii():
                return line.decode(codec).removeprefix("\ufeff")  # on any line, as files get concatenated
            if not _contradicts(line, codec):
                return line.decode(codec, "replace" if codec == _WESTERN else "strict")  # five bytes are unassigned
        except UnicodeError:
            pass
        return Broken(self._undecodable)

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
        return f"is not valid {self.encoding} text; save the file as UTF-8, or set corpus.encoding"
