"""Which format a file has, from its name and its first bytes, and what each format needs."""

import re
from collections.abc import Callable
from functools import partial

from topictree.pipeline.corpus.reading.fields import find_field
from topictree.pipeline.corpus.reading.formats import counts, json_records, parquet, plain, published, tables
from topictree.pipeline.corpus.reading.names import suffix
from topictree.pipeline.corpus.reading.open_file import OpenFile
from topictree.pipeline.corpus.reading.records import Damaged, Records
from topictree.pipeline.corpus.settings import FormatName

READERS: dict[FormatName, Callable[[OpenFile], Records]] = {
    "jsonl": json_records.read_json_lines,
    "json": json_records.read_json,
    "csv": partial(tables.read_table, tabs=False),
    "tsv": partial(tables.read_table, tabs=True),
    "parquet": parquet.read_parquet,
    "text": plain.read_text,
    "lines": plain.read_lines,
    "svmlight": counts.read_svmlight,
    "uci": counts.read_uci,
    "reuters": published.read_reuters,
    "wikitext": published.read_wikitext,
    "rcv1": published.read_rcv1,
}
NAMED_BY_USER = {"jsonl", "json", "csv", "tsv", "parquet"}
"""In these formats the file names its fields; the others have fixed ones."""

_BY_SUFFIX: dict[str, FormatName] = {
    **dict.fromkeys(("jsonl", "ndjson", "jl", "json"), "jsonl"),
    **dict.fromkeys(("tsv", "tab"), "tsv"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("svm", "svmlight", "libsvm", "feat"), "svmlight"),
    "csv": "csv",
    "sgm": "reuters",
}
_BY_CONTENT: list[tuple[FormatName, re.Pattern[str]]] = [
    ("jsonl", re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')),
    ("reuters", re.compile(r"\s*(<!DOCTYPE lewis|<REUTERS )")),
    ("rcv1", re.compile(r"\s*\.I \S+ *\n\.W *\n")),
    ("wikitext", re.compile(r"(\s*\n)? = [^=\n].* = +\n *\n")),
    ("uci", re.compile(r"\s*(\d+ *\n){3}\d+[ \t]\d+[ \t]\d+ *(\n|$)")),
]
_PAIR_LINE = re.compile(r"([^\s:]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[\d.]+([ \t]+\d+:[\d.]+)*")
_JSON_OVER_LINES = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\{[ \t]*\n|\{.*[,:\[][ \t]*\n\s*[\"\[])")
_ONE_LINE_WITH_A_LIST_OF_OBJECTS = re.compile(r'\s*\{(?=.*+\s*\Z).*?": ?\[ ?\{')
_BINARY = re.compile(r"\A(%PDF-|PK\x03\x04)|\0")


def detect_format(file: OpenFile) -> FormatName:
    name = file.settings.format if file.settings.format != "auto" else _BY_SUFFIX.get(suffix(file.name))
    if name == "parquet" or (file.settings.format == "auto" and file.stream.head.startswith(b"PAR1\x15")):
        return "parquet"
    opening = file.opening()
    if _BINARY.search(opening, 0, 512 if name is None else 8):
        raise Damaged("is not text; convert it, or choose the files to read with corpus.include")
    if name is None:
        name = next((known for known, start in _BY_CONTENT if start.match(opening)), None) or _plain(file, opening)
    if name == "jsonl" and file.settings.format == "auto":
        is_wrapped = suffix(file.name) == "json" and _ONE_LINE_WITH_A_LIST_OF_OBJECTS.match(opening)
        return "json" if is_wrapped or _JSON_OVER_LINES.match(opening) else name
    return name


def _plain(file: OpenFile, opening: str) -> FormatName:
    header = opening.partition("\n")[0].split("\t")
    if len(header) > 1 and any(find_field(field, header) for field in file.settings.text_fields):
        return "tsv"  # as Excel saves "Unicode text"
    if file.settings.index_vocabulary:  # without one, `10:30` is just text
        lines = (line.partition("#")[0].strip() for line in opening[:4096].split("\n"))
        first = next(filter(None, lines), "")
        if _PAIR_LINE.fullmatch(first) or _PAIR_LINE.fullmatch(first.rpartition(" ")[0]):
            return "svmlight"
    return "text"
