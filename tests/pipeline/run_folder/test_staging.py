import pytest
from pydantic import BaseModel

from tests.pipeline.runs import contents
from topictree.errors import TopicTreeError
from topictree.pipeline.run_folder.staging import Staging
from topictree.pipeline.storage.location import Location

OLD = {"manifest.json": b'{"format": 1, "weights_sha256": "old"}', "a": b"old"}
OLD |= {"documents/00001.parquet": b"old", "documents/00002.parquet": b"old"}
NEW = {"manifest.json": b"new", "a": b"new", "documents/00001.parquet": b"new", "z": b"new"}


@pytest.fixture
def staging(tmp_path):
    staging = Staging(Location.of(str(tmp_path)), "stage")
    for folder, files in ((staging.result, OLD), (staging.draft, NEW)):
        for name, content in files.items():
            (folder / name).write_bytes(content)
    return staging


def test_a_draft_changes_nothing_until_it_is_published(staging, tmp_path):
    staging.finish_publishing()
    assert contents(tmp_path / "stage") == OLD
    staging.publish()
    assert contents(tmp_path) == {f"stage/{name}": content for name, content in NEW.items()}


def test_a_broken_publication_shows_no_manifest_and_can_be_finished(staging, tmp_path):
    obstacle = tmp_path / "stage/z"
    (obstacle / "z").mkdir(parents=True)
    with pytest.raises(TopicTreeError, match="stage/z"):
        staging.publish()
    with pytest.raises(TopicTreeError, match="being replaced"):
        staging.read_manifest(BaseModel, 1)
    (obstacle / "z").rmdir()
    obstacle.rmdir()
    staging.finish_publishing()
    assert contents(tmp_path / "stage") == NEW
