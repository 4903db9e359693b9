"""Plain text: a document for each file, for each line, or for each section as three published corpora mark them."""

import html
import re
from typing import Any

from topictree.errors import Broken
from topictree.pipeline.sources.formats import Format, at_any_line
from topictree.pipeline.sources.open_file import OpenFile, too_large
from topictree.pipeline.sources.records import EMPTY, Records
from topictree.pipeline.sources.sections import in_sections, sections

_ARTICLE_TITLE = re.compile(r" ?= ([^=].*?) =\s*")
_RCV1_RECORD = re.compile(r"\.I\s+(\S+)\s+\.W\s(.*)", re.DOTALL)
_CONTROL = re.compile(r"&#(\d|[12]\d|3[01]|127);|[\x00-\x08\x0b-\x1f\x7f]")
_REUTERS_CATEGORIES = {"labels": "TOPICS", "places": "PLACES", "people": "PEOPLE", "orgs": "ORGS"}


def read_text(file: OpenFile) -> Records:
    chunks, size = [], 0
    for chunk in file.chunks():
        size += len(chunk)
        if size > file.settings.max_characters:
            yield 1, Broken(too_large(file.settings))
            return
        chunks.append(chunk)
    if not size:
        file.remark(EMPTY)
    yield 1, {"id": file.name, "text": "".join(chunks), "file": file.name}


def read_lines(file: OpenFile) -> Records:
    for line in file.lines():
        if isinstance(line, Broken):
            yield file.line, line
        elif line.strip():
            yield file.line, {"text": line, "file": file.name}


def _starts_story(before: str, line: str, after: str) -> bool:
    return line.lstrip().startswith("<REUTERS")


def _starts_article(before: str, line: str, after: str) -> bool:
    """Formulas leave lines that look like titles, but not between blank lines."""
    return not before.strip() and not after.strip() and _ARTICLE_TITLE.fullmatch(line) is not None


def _starts_rcv1_record(before: str, line: str, after: str) -> bool:
    return line.startswith(".I ")


def read_reuters(file: OpenFile) -> Records:
    for line, text in sections(file, _starts_story):
        if isinstance(text, Broken):
            yield line, text
        elif text.lstrip().startswith("<REUTERS") and "</REUTERS>" in text:
            yield line, _story(text)
        elif not re.fullmatch(r"\s*<!DOCTYPE[^>]*>\s*", text):
            yield line, Broken("is not a whole story, from <REUTERS> to </REUTERS>")


def _story(sgml: str) -> dict[str, Any]:
    def element(name: str) -> str:
        _, _, rest = sgml.partition(f"<{name}")
        return rest.partition(">")[2].partition(f"</{name}>")[0]

    def clean(text: str) -> str:
        return html.unescape(_CONTROL.sub(" ", re.sub(r"<[^<>]*>", " ", text))).strip()

    attributes = dict(re.findall(r"""(\w+)=["']([^"']*)""", sgml.partition(">")[0]))
    modapte = attributes.get("LEWISSPLIT", "").lower()
    if attributes.get("TOPICS") != "YES" or modapte not in ("train", "test"):
        modapte = "unused"
    title, body = clean(element("TITLE")), clean(element("BODY"))
    if not title and not body:  # stories of TYPE="UNPROC" have no structure
        body = clean(element("TEXT"))
    return {
        "id": attributes.get("NEWID"),
        "text": f"{title}\n{body}".strip(),
        # The stories that ModApte leaves out must not enter its test set.
        "split": "test" if modapte == "test" else "train",
        "modapte": modapte,
        "title": title,
        "body": body,
        "date": clean(element("DATE")),
        **{field: re.findall(r"<D>([^<]*)</D>", element(name)) for field, name in _REUTERS_CATEGORIES.items()},
    }


def read_wikitext(file: OpenFile) -> Records:
    for line, text in sections(file, _starts_article):
        if isinstance(text, Broken):
            yield line, text
        elif title := _ARTICLE_TITLE.fullmatch(text.partition("\n")[0]):
            yield line, {"text": text, "title": title[1]}
        else:
            yield line, Broken("comes before the first article's ` = Title = ` line")


def read_rcv1(file: OpenFile) -> Records:
    for line, text in sections(file, _starts_rcv1_record):
        if isinstance(text, Broken):
            yield line, text
        elif record := _RCV1_RECORD.fullmatch(text + "\n"):
            yield line, {"id": record[1], "text": record[2]}
        else:
            yield line, Broken("is not a record of `.I id`, `.W` and lines of tokens")


FORMATS = [
    Format("text", read_text, is_one_document=True),
    Format("lines", read_lines, divide=at_any_line),
    in_sections("reuters", read_reuters, _starts_story, r"\s*(<!DOCTYPE lewis|<REUTERS )", "sgm"),
    in_sections("rcv1", read_rcv1, _starts_rcv1_record, r"\s*\.I \S+ *\n\.W *\n"),
    in_sections("wikitext", read_wikitext, _starts_article, r"(\s*\n)? = [^=\n].* = +\n *\n"),
]
