"""Plain text: a document for each file or for each line."""

from topictree.pipeline.corpus.reading.open_file import OpenFile, too_large
from topictree.pipeline.corpus.reading.records import Broken, Records


def read_text(file: OpenFile) -> Records:
    chunks, size = [], 0
    for chunk in file.chunks():
        size += len(chunk)
        if size > file.settings.max_characters:
            yield 1, Broken(too_large(file.settings))
            return
        chunks.append(chunk)
    yield 1, {"id": file.name, "text": "".join(chunks), "file": file.name}


def read_lines(file: OpenFile) -> Records:
    for line in file.lines():
        if isinstance(line, Broken):
            yield file.line, line
        elif line.strip():
            yield file.line, {"text": line, "file": file.name}
