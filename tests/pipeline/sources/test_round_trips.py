"""Whatever a library or a plain loop writes in each format, its reader gives back."""

import csv
import io
import json
from typing import get_args
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.corpora import read, seeded, write
from topictree import InputError
from topictree.pipeline.settings.corpus import FormatName
from topictree.pipeline.sources.reader import FORMATS

characters = st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff") | st.sampled_from(
    '"\n,;\t\\{]'
)
texts = st.text(characters, max_size=30).map(str.strip)
records = st.lists(st.fixed_dictionaries({"id": st.text("0123.x", min_size=1, max_size=5), "text": texts}), max_size=8)
sentences = st.lists(st.text("abcé&<", min_size=1, max_size=6), min_size=1, max_size=8).map(" ".join)
bags = st.lists(st.dictionaries(st.integers(0, 5), st.integers(1, 10**6)), min_size=1, max_size=8)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
WORDS = ["zero", "one", "two", "three", "four", "five"]


def pairs(result):
    return [{"id": document.id, "text": document.text} for document in result.documents]


@seeded
@given(records, encodings, st.booleans(), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_json_lines(tmp_path, rows, encoding, escaped, line_end):
    content = line_end.join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    assert pairs(read(write(tmp_path / "a.jsonl", content.encode(encoding)))) == rows


@seeded
@given(records, encodings, st.sampled_from([None, 0, 2]), st.sampled_from([0, 100_000]))
def test_json_array(tmp_path, rows, encoding, indent, padding):
    rows = [row | {"text": "é" * padding + row["text"]} for row in rows]  # so that records straddle chunks
    content = json.dumps(rows, ensure_ascii=False, indent=indent)
    assert pairs(read(write(tmp_path / "a.json", content.encode(encoding)))) == rows


@seeded
@given(records, encodings, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_tables(tmp_path, rows, encoding, delimiter, quoting):
    writer = csv.DictWriter(content := io.StringIO(), ["text", "id"], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    file = write(tmp_path / ("a.tsv" if delimiter == "\t" else "a.csv"), content.getvalue().encode(encoding))
    assert pairs(read(file)) == rows


@seeded
@given(st.lists(st.text('ab ",', max_size=8).map(lambda text: f"{text}x".strip()), max_size=8))
def test_unquoted_tsv_with_stray_quotes(tmp_path, cells):
    content = "id\ttext\n" + "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells))
    assert read(write(tmp_path / "a.tsv", content)).texts == cells


@seeded
@given(records, st.integers(1, 5))
def test_parquet(tmp_path, rows, group_size):
    table = pa.Table.from_pylist(rows, pa.schema({"id": pa.string(), "text": pa.string()}))
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group_size)
    assert pairs(read(tmp_path / "a.parquet")) == rows


@seeded
@given(st.lists(sentences, max_size=8), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_plain_text(tmp_path, lines, encoding):
    file = write(tmp_path / "a.txt", "\r\n".join(lines).encode(encoding))
    assert read(file, format="lines").texts == lines
    assert read(file, format="text").texts == ["\n".join(lines)]


@seeded
@given(bags, st.sampled_from([0, 1]), st.sampled_from(["", "3 ", "-1,7 qid:2 "]))
def test_index_count_lines(tmp_path, documents, first, prefix):
    documents = [*documents, {0: 1}]  # blank lines count as documents only before another
    lines = [prefix + " ".join(f"{word + first}:{count}" for word, count in bag.items()) for bag in documents]
    vocabulary = str(write(tmp_path / "words.txt", "\n".join(WORDS)))
    result = read(write(tmp_path / "a.svm", "\n".join(lines) + "\n\n"), vocabulary=vocabulary, first_index=first)
    assert [one.counts for one in result.documents] == [{WORDS[i]: n for i, n in bag.items()} for bag in documents]
    assert {",".join(one.labels) for one in result.documents} == {prefix.partition(" ")[0]}


@seeded
@given(bags)
def test_uci(tmp_path, documents):
    lines = [f"{number} {word + 1} {count}" for number, bag in enumerate(documents, 1) for word, count in bag.items()]
    file = write(tmp_path / "docword.txt", "\n".join(map(str, [len(documents), 6, len(lines), *lines])))
    result = read(file, format="uci", vocabulary=str(write(tmp_path / "words.txt", "\n".join(WORDS))))
    assert [one.counts for one in result.documents] == [{WORDS[i]: n for i, n in bag.items()} for bag in documents]
    assert [one.id for one in result.documents] == [str(number + 1) for number in range(len(documents))]


@seeded
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6))
def test_reuters(tmp_path, stories):
    content = '<!DOCTYPE lewis SYSTEM "lewis.dtd">\n' + "".join(
        f'<REUTERS NEWID="{number}">\n<TEXT>&#2;\n<TITLE>{escape(title)}</TITLE>\n'
        f"<BODY>{escape(body)}\n&#3;</BODY></TEXT>\n</REUTERS>\n"
        for number, (title, body) in enumerate(stories)
    )
    assert read(write(tmp_path / "stories", content)).texts == ["\n".join(story) for story in stories]


@seeded
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6))
def test_wikitext(tmp_path, articles):
    pages = [f" = {title} = \n \n {body} \n = k = \n x \n \n = = Part = = \n \n {body} \n" for title, body in articles]
    result = read(write(tmp_path / "wiki.tokens", "\ufeff \n" + " \n".join(pages)), keep_fields=["title"])
    assert result.texts == [page.strip() for page in pages]
    assert [one.kept["title"] for one in result.documents] == [title for title, _ in articles]


@seeded
@given(st.lists(st.lists(sentences, max_size=3).map("\n".join), min_size=1, max_size=6))
def test_rcv1(tmp_path, bodies):
    content = "".join(f".I {number}\n.W\n{body}\n\n" for number, body in enumerate(bodies, 2286))
    result = read(write(tmp_path / "tokens.dat", content))
    assert (result.texts, result.documents[0].id) == (bodies, "2286")


def test_every_name_in_the_registry_has_one_format():
    assert sorted(FORMATS) == sorted(get_args(FormatName))


FRAGMENTS = [
    *(b'{"text": "a"}', b'{"text":', b"[", b"]", b"{", b"}", b"null", b"1e999", b'"\\ud800"', b"id,text", b"text"),
    *(b"\n", b"\r", b"\t", b",", b'"', b" ", b"\0", b"\xff\xfe", b"\xe9", b"\x1f\x8b", b"PAR1", b"sep=", b'sep="\n'),
    *(b"1:2", b"1:inf", b"1\n", b"1 1 1\n", b"<REUTERS>", b"</REUTERS>", b" = A = \n", b".I 1\n", b".W\n"),
]


@pytest.mark.parametrize("kind", ["auto", *FORMATS])
@seeded
@given(content=st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=3), max_size=14).map(b"".join))
def test_any_bytes_give_documents_rejections_or_an_explanation(tmp_path, kind, content):
    vocabulary = str(write(tmp_path / "words.txt", "a\nb"))
    try:
        result = read(write(tmp_path / "data", content), format=kind, on_error="skip", vocabulary=vocabulary)
    except InputError as error:
        assert str(tmp_path / "data") in str(error)  # noqa: PT017
    else:
        pa.array([text for one in result.documents for text in (one.id, one.text)], pa.string()).validate(full=True)
