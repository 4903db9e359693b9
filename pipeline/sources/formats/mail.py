"""Mail, as a file for each message or as a mailbox. Each message has its own encodings, so these read bytes."""

import codecs
import email
import email.policy
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage
from typing import Any

from topictree.errors import Broken
from topictree.pipeline.sources.fields import canonical, wanted_fields
from topictree.pipeline.sources.formats import FirstStart, Format
from topictree.pipeline.sources.names import is_in_a_maildir
from topictree.pipeline.sources.open_file import OpenFile, detect_encoding, too_large
from topictree.pipeline.sources.records import Records
from topictree.pipeline.text.cleaning import without_markup

_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From \S.{0,300}? \d?\d:\d\d[ :].{0,40}\s*")
"""Prose may start a line with `From` too, but has no time of day there."""
_ESCAPED_SEPARATOR = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEADER = re.compile(r"^([\w-]+):", re.MULTILINE)
_OF_MAIL = {"mime-version", "message-id", "received", "return-path", "delivered-to", "content-type"}
_OWN_FIELDS = {"id", "labels", "split", "counts"}
_MOST_PARTS, _MOST_HEADER_BYTES = 2000, 1 << 18
_CHUNK = 1 << 16


def read_message(file: OpenFile) -> Records:
    content = io.BufferedReader(file.stream).read(file.settings.max_characters + 1)
    if content.strip():
        fields = _fields(content, file, _wanted(file))
        yield 1, fields if isinstance(fields, Broken) else fields | {"id": file.name}


def read_mailbox(file: OpenFile) -> Records:
    wanted = _wanted(file)
    for line, content in _messages(file):
        if content.strip():
            yield line, _fields(_ESCAPED_SEPARATOR.sub(rb"\1", content), file, wanted)


def _messages(file: OpenFile) -> Iterator[tuple[int, bytes]]:
    """Of one that is too large, only enough to show it."""
    lines = io.TextIOWrapper(io.BufferedReader(file.stream), "latin-1")  # for any line ends; it keeps every byte
    held, first, is_whole = bytearray(), file.line + 1, True
    while line := lines.readline(_CHUNK).encode("latin-1"):
        if is_whole and _SEPARATOR.fullmatch(line):
            yield first, bytes(held) if len(held) <= file.settings.max_characters else b""
            held, first = bytearray(), file.line + 1
        elif len(held) <= file.settings.max_characters:
            held += line
            if len(held) > file.settings.max_characters:
                yield first, bytes(held)  # before its end, which may never come
        file.line += (is_whole := line.endswith(b"\n"))
    yield first, bytes(held) if len(held) <= file.settings.max_characters else b""


def _wanted(file: OpenFile) -> set[str]:
    return set(map(canonical, wanted_fields(file.settings)))


def _fields(content: bytes, file: OpenFile, wanted: set[str]) -> dict[str, Any] | Broken:
    if len(content) > file.settings.max_characters:
        return Broken(too_large(file.settings))
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if len(content) > _MOST_HEADER_BYTES and not re.search(rb"\n\r?\n", content[:_MOST_HEADER_BYTES]):
        return Broken(f"has more than {_MOST_HEADER_BYTES >> 10} KiB of headers")
    if content.lower().count(b"\ncontent-type:") > _MOST_PARTS:
        return Broken(f"has more than {_MOST_PARTS:,} parts")
    try:
        message = email.message_from_bytes(content, policy=email.policy.default)
        if not message.keys():
            return Broken("is not a mail message, as it has no headers; check corpus.format")
        subject, body = _header(message, "subject"), _body(message, file)
        # Decoding a header is slow, so the others are only listed.
        names = (name for name in map(str.lower, message.keys()) if name not in _OWN_FIELDS)
        headers = {name: _header(message, name) if canonical(name) in wanted else None for name in names}
    except (RecursionError, ValueError, IndexError, AttributeError) as error:
        return Broken(f"is a mail message that cannot be decoded ({error!r})")
    return headers | {"text": f"{subject}\n{body}".strip(), "subject": subject, "body": body, "file": file.name}


def _header(message: EmailMessage, name: str) -> str:
    header = message.get(name, "")
    if moment := getattr(header, "datetime", None):
        return str(moment.isoformat())
    return str(header).encode(errors="replace").decode()


def _body(message: EmailMessage, file: OpenFile) -> str:
    """The plain version if there is one, and no attachment."""
    for kind in ("plain", "html"):
        part = message.get_body((kind,))
        if part is not None and (transfer := part.get("content-transfer-encoding")):
            part.replace_header("content-transfer-encoding", transfer.strip())  # or it would not be decoded
        content = None if part is None else part.get_payload(decode=True)
        if part is not None and isinstance(content, bytes) and content.strip():
            text = _decoded(content, part.get_content_charset() or file.settings.encoding).replace("\r\n", "\n")
            return (without_markup(text) if kind == "html" else text).strip()
    return ""


def _decoded(content: bytes, stated: str | None) -> str:
    """Mail often names no charset, or a narrower one than it uses."""
    with suppress(LookupError, UnicodeError):
        return content.decode(stated or "utf-8")
    return content.decode(detect_encoding(content[:_CHUNK]), "replace")


def _is_message(file: OpenFile) -> bool:
    """Usenet's posts look alike, but have always been read as text."""
    names = {name.lower() for name in _HEADER.findall(file.opening.partition("\n\n")[0])}
    if not _HEADER.match(file.opening) or "from" not in names or names & {"newsgroups", "lines", "nntp-posting-host"}:
        return False
    return is_in_a_maildir(file.shown) or (bool(names & _OF_MAIL) and bool(names & {"to", "date"}))


def _is_mailbox(file: OpenFile) -> bool:
    first, _, rest = file.opening.partition("\n")
    return bool(_SEPARATOR.fullmatch(first.encode()) and _HEADER.match(rest))


def _divide(file: OpenFile) -> tuple[FirstStart, int]:
    return lambda lines: next((at for at, line in enumerate(lines) if _SEPARATOR.fullmatch(line.encode())), None), 0


FORMATS = [
    Format("eml", read_message, ("eml",), _is_message, is_one_document=True),
    Format("mbox", read_mailbox, ("mbox", "mbx"), _is_mailbox, divide=_divide),
]
