"""Which format a file has, from its name and its first bytes."""

import pkgutil
import re
from importlib import import_module

from topictree.pipeline.corpus.reading import formats
from topictree.pipeline.corpus.reading.formats import Format
from topictree.pipeline.corpus.reading.names import suffix
from topictree.pipeline.corpus.reading.open_file import OpenFile
from topictree.pipeline.corpus.reading.records import Damaged

FORMATS: dict[str, Format] = {
    kind.name: kind
    for module in pkgutil.iter_modules(formats.__path__, f"{formats.__name__}.")
    for kind in import_module(module.name).FORMATS
}
_BY_SUFFIX = {ending: kind for kind in FORMATS.values() for ending in kind.suffixes}
_BINARY = re.compile(r"\A(%PDF-|PK\x03\x04)|\0")


def detect_format(file: OpenFile) -> Format:
    chosen = FORMATS.get(file.settings.format)
    marked = (kind for kind in FORMATS.values() if kind.magic and file.stream.head.startswith(kind.magic))
    found = chosen or next(marked, None) or _BY_SUFFIX.get(suffix(file.name))
    if found and found.magic:
        return found
    if _BINARY.search(file.opening, 0, 8 if found else 512):
        raise Damaged("is not text; convert it, or choose the files to read with corpus.include")
    alike = (kind for kind in FORMATS.values() if kind.recognises and kind.recognises(file))
    found = found or next(alike, FORMATS["text"])
    return FORMATS[found.variant(file)] if found.variant and not chosen else found


def is_compressed_format(name: str) -> bool:
    return (kind := _BY_SUFFIX.get(suffix(name))) is not None and kind.magic is not None
