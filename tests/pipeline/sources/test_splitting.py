"""A file that is divided among workers reads exactly as it does whole."""

import csv
import io

import pyarrow as pa
import pytest

from tests.pipeline.corpora import jsonl, make_records, read, write
from topictree import InputError
from topictree.pipeline.settings.corpus import CorpusSettings
from topictree.pipeline.sources.inputs import Inputs
from topictree.pipeline.storage.location import parquet_bytes

TEXTS = [record["text"] + " café" for record in make_records(600)]
PART_BYTES = 20_000


def table(delimiter: str, texts) -> str:
    writer = csv.writer(content := io.StringIO(), delimiter=delimiter)
    writer.writerows([["Export"], [], ["year", "text"], *([2020, text] for text in texts)])
    return "\ufeff" + content.getvalue()


FILES = {
    "a.jsonl": jsonl({"text": text} for text in TEXTS)
    .replace('"word1 ', "\n", 30)
    .replace("word7 ", '"}\n\n{"text": "'),
    "a.csv": table(",", [text.replace("word1 ", '\n"x", y\n') for text in TEXTS]),
    "windows.csv": table(";", TEXTS)[1:].encode("cp1252"),
    "late.csv": table(",", [text[:-5] for text in TEXTS] + ["привет, мир"])[1:].encode("cp1251"),
    "a.tsv": table("\t", [text.replace("word1 ", "\n") for text in TEXTS]),
    "a.parquet": parquet_bytes(pa.table({"text": TEXTS})),
    "a.svm": "".join(f"{number % 3} 1:{number + 1} 2:1\n\n" for number in range(6000)),
    "zero.svm": "# Column indices are zero-based\n#\n" + "".join(f"1 0:{number + 1} 1:1\n" for number in range(6000)),
    "a.feat": "".join(f"1:{number + 1} 2:1\n" + "\n" * (number % 9) for number in range(6000)),
    "a.sgm": "".join(f"<REUTERS>\n<TEXT>{text}</TEXT>\n</REUTERS>\n" for text in TEXTS),
    "a.tokens": "".join(f" \n = Title = \n \n {text} \n = k = \n x \n" for text in TEXTS),
    "a.dat": "".join(f".I {number}\n.W\n{text}\n\n" for number, text in enumerate(TEXTS)),
}


def count_parts(file, cluster, **chosen) -> int:
    return len(Inputs.find([str(file)], CorpusSettings(**chosen), {}).parts(cluster, PART_BYTES))


@pytest.mark.parametrize("name", FILES)
def test_divided_file_has_the_same_ids_lines_and_rejections(tmp_path, cluster, name):
    file = write(tmp_path / name, FILES[name])
    chosen = {"on_error": "skip", "vocabulary": str(write(tmp_path / "words", "a\nb"))}
    assert count_parts(file, cluster, **chosen) > 2
    whole = read(file, **chosen)
    assert len(whole.documents) > 500
    assert read(file, cluster=cluster, part_bytes=PART_BYTES, **chosen) == whole


def test_cell_that_looks_like_rows_is_never_cut(tmp_path, cluster):
    texts = [*TEXTS[:50], "2021,not a row\n" * 4000 + "end", *TEXTS[:50]]
    file = write(tmp_path / "a.csv", table(",", texts))
    assert read(file, cluster=cluster, part_bytes=PART_BYTES).texts == texts


def test_parts_that_suggest_different_encodings_are_read_as_one(tmp_path, cluster):
    content = jsonl({"text": text} for text in TEXTS)
    file = write(tmp_path / "a.jsonl", content.encode() + content.encode("cp1252"))
    divided = read(file, cluster=cluster, part_bytes=PART_BYTES, on_error="skip")
    assert (divided.texts, len(divided.rejections)) == (TEXTS, len(TEXTS))


def test_line_longer_than_a_part_and_utf16(tmp_path, cluster):
    texts = ["first", "long " * 30_000 + "end", "last"]
    content = jsonl({"text": text} for text in texts)
    for encoding in ("utf-8", "utf-16"):
        file = write(tmp_path / "a.jsonl", content.encode(encoding))
        assert read(file, cluster=cluster, part_bytes=PART_BYTES).texts == texts


def test_error_from_a_worker_names_the_line_in_the_whole_file(tmp_path, prepared):
    file = write(tmp_path / "a.jsonl", jsonl({"text": text} for text in TEXTS) + "\n{oops\n")
    with pytest.raises(InputError, match=r"a\.jsonl, line 602, is not valid JSON"):
        prepared(file, part_bytes=PART_BYTES)
