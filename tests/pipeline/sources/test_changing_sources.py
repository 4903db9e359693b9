"""Sources that change between being found and being read, or while they are read."""

import os

import pytest

from tests.pipeline.corpora import jsonl, write
from tests.pipeline.failures import Notes
from tests.pipeline.runs import contents
from tests.pipeline.servers import MONDAY, TUESDAY, options_for, serving
from topictree import TopicTreeError
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.settings.corpus import CorpusSettings
from topictree.pipeline.sources.inputs import Inputs
from topictree.pipeline.sources.records import Findings
from topictree.pipeline.stages.prepare.prepare import prepare
from topictree.pipeline.storage.location import Location

OLD, NEW = (jsonl({"text": f"{word} {word}{n % 7}"} for n in range(6000)).encode() for word in ("old", "new"))
CHANGED = "changed while it was being read"


def documents(source, options=None, part_bytes=1 << 24, **settings):
    """The source is found at once, and read as the result is."""
    inputs = Inputs.find([str(source)], CorpusSettings(**settings), options or {})
    parts = inputs.parts(InProcess(), part_bytes)
    return (document for part in parts for document in inputs.reading.documents(part, Findings()))


CHANGES = {
    "replaced": lambda file: os.replace(write(file.with_name("next"), NEW), file),
    "rewritten": lambda file: file.write_bytes(NEW),
    "appended": lambda file: file.write_bytes(OLD + NEW),
    "cut": lambda file: file.write_bytes(OLD[:100_001]),
    "deleted": lambda file: file.unlink(),
}


@pytest.mark.parametrize("part_bytes", [20_000, 1 << 24], ids=["divided", "whole"])
@pytest.mark.parametrize("on_error", ["fail", "skip"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_local_file_that_changes_stops_the_reading(tmp_path, change, on_error, part_bytes):
    os.utime(file := write(tmp_path / "a.jsonl", OLD), (5, 5))
    reading = documents(file, part_bytes=part_bytes, on_error=on_error)
    assert next(reading).text == "old old0"
    CHANGES[change](file)
    with pytest.raises(TopicTreeError, match=f"a.jsonl {CHANGED}"):
        list(reading)


def test_a_side_file_that_changes_stops_the_reading(tmp_path):
    labels = write(tmp_path / "labels.txt", "red a.jsonl:1\n")
    reading = documents(write(tmp_path / "a.jsonl", OLD), label_file=str(labels))
    labels.write_text("green a.jsonl:1\n")
    with pytest.raises(TopicTreeError, match=f"labels.txt {CHANGED}"):
        next(reading)


def test_small_files_that_are_fetched_together_are_checked(tmp_path):
    folder = Location.of(f"memory://{tmp_path.name}")
    for name in "abc":
        (folder / f"{name}.txt").write_bytes(b"old")
    reading = documents(folder.url)
    (folder / "b.txt").write_bytes(b"newer")
    with pytest.raises(TopicTreeError, match=f"b.txt {CHANGED}"):
        next(reading)


def test_a_file_without_a_version_is_read_in_one_go(tmp_path):
    (file := Location.of(f"memory://{tmp_path.name}/a.jsonl")).write_bytes(OLD)
    reading = documents(file.url, part_bytes=20_000)
    next(reading)
    file.write_bytes(NEW)
    assert {document.text[:3] for document in reading} == {"old"}


def test_parts_of_a_stopped_run_never_join_a_later_version(tmp_path):
    class Meddling(InProcess):
        def gather(self, task, items, on_done=lambda item: None):
            return super().gather(task, items, lambda item: hasattr(item, "cutoff") and file.write_bytes(NEW))

    os.utime(file := write(tmp_path / "a.jsonl", OLD), (5, 5))
    run = Run.open(str(tmp_path / "run"), overrides=["corpus.tokenizer=whitespace"])
    with pytest.raises(TopicTreeError, match=CHANGED):
        prepare(run, [str(file)], Meddling(), Notes(), 20_000)
    assert prepare(run, [str(file)], InProcess(), Notes(), 20_000).resumed_parts == 0
    assert {word[:3] for word in (run.folder / "corpus/vocabulary.parquet").read_table()["word"].to_pylist()} == {"new"}


def test_a_web_file_is_known_by_its_time_and_not_by_its_signature(tmp_path):
    def is_skipped(query):
        url = f"{site.replace('://', '://me:hunter2@')}/a.jsonl?{query}"
        return prepare(Run.open(str(tmp_path)), [url], InProcess(), Notes()).skipped

    state = [{"Last-Modified": MONDAY}, OLD]
    with serving(lambda request: (200, *state)) as site:
        assert not is_skipped("part=1&X-Amz-Date=1&X-Amz-Signature=hunter2")
        assert is_skipped("part=1&X-Amz-Date=2&X-Amz-Signature=hunter3")
        assert not is_skipped("part=2&X-Amz-Date=2&X-Amz-Signature=hunter3")
        reading = documents(f"{site}/a.jsonl")
        assert next(reading).id == "a.jsonl:1"
        state[:] = {"Last-Modified": TUESDAY}, NEW
        with pytest.raises(TopicTreeError, match=CHANGED):
            list(reading)
        assert not is_skipped("part=2&X-Amz-Date=2&X-Amz-Signature=hunter3")
    assert not [name for name, content in contents(tmp_path).items() if b"hunter" in content or b"part=" in content]


def test_a_fresh_signature_on_a_side_file_changes_nothing(tmp_path):
    def is_skipped(signature):
        run = Run.open(str(tmp_path / "run"), overrides=[f"corpus.stop_words_file={site}/stop.txt?sig={signature}"])
        return prepare(run, [str(source)], InProcess(), Notes()).skipped

    source = write(tmp_path / "a.jsonl", OLD)
    with serving(lambda request: (200, {"ETag": '"1"'}, b"old\n")) as site:
        assert [is_skipped("first"), is_skipped("second")] == [False, True]


def test_a_query_of_any_protocol_stays_out_of_ids(tmp_path):
    (file := Location.of(f"memory://{tmp_path.name}/a.jsonl?sv=1&sig=hunter/2")).write_bytes(OLD)
    assert next(documents(file.url)).id == "a.jsonl:1"


@pytest.mark.usefixtures("no_cloud")
def test_a_file_on_hugging_face_is_known_by_its_blob():
    def answer(request):
        entry = {"type": "file", "path": "a.jsonl", "size": len(OLD), "oid": blob}
        if "/commits/" in request.path:
            return 200, {}, [{"id": "1", "authors": [], "date": "2024-01-01T00:00:00.000Z", "title": "", "message": ""}]
        if "/resolve/" in request.path:
            return 200, {}, OLD
        return 200, {}, [entry] if "/tree/" in request.path or "/paths-info/" in request.path else {"id": "me/set"}

    def versions(url):
        return [file.version for file in Inputs.find([url], CorpusSettings(), options_for(site)).sources[0].files]

    with serving(answer) as site:
        urls = [f"hf://datasets/me/set{name}" for name in ("/a.jsonl", "/*.jsonl", "")]
        for url in urls:
            for blob in ("first", "second"):
                assert versions(url) == [blob]
        assert len(list(documents(urls[0], options_for(site)))) == 6000
        reading, blob = documents(urls[0], options_for(site)), "third"
        with pytest.raises(TopicTreeError, match=CHANGED):
            list(reading)
