import pickle

import pytest

from topictree import InputError
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.manifests import require_format
from topictree.pipeline.storage.stores import without_credentials


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path):
    location = Location.of(
        str(tmp_path / "run [1]") if request.param == "local" else f"memory://{tmp_path.name}/run [1]"
    )
    yield location
    location.remove()


def test_files_are_written_listed_moved_and_removed(folder):
    (folder / "a/b.json").write_json({"word": "café"})
    (folder / "c").write_bytes(b"0123456789")
    (folder / "a/b.json").move_to(folder / "d/e.json")
    assert folder.files() == ["c", "d/e.json"]
    assert (folder / "d/e.json").read_json() == {"word": "café"}
    assert folder.read_many([(folder / "c").path] * 2, [(1, 3), (8, 10)]) == [b"12", b"89"]
    (folder / "d").remove()
    (folder / "never-there").remove()
    assert folder.files() == ["c"]


def test_removing_a_name_with_brackets_spares_what_it_would_match(tmp_path):
    for name in ("run[1]", "run1"):
        (Location.of(str(tmp_path / name)) / "file").write_bytes(b"")
    Location.of(str(tmp_path / "run[1]")).remove()
    assert [path.name for path in tmp_path.iterdir()] == ["run1"]


def test_failed_write_leaves_the_earlier_file(folder):
    def write_half():
        with (folder / "file").create() as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (folder / "file").write_bytes(b"whole")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (folder.files(), (folder / "file").read_bytes()) == (["file"], b"whole")


def test_missing_and_damaged_files_are_named(folder):
    with pytest.raises(InputError, match=r"Cannot read .*/missing: there is no such file"):
        folder.read_many([(folder / "missing").path])
    (folder / "bad").write_bytes(b"{")
    for read in ((folder / "bad").read_json, (folder / "bad").read_table):
        with pytest.raises(InputError, match="/bad is damaged"):
            read()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
        ("ftp://me:p@ss@host:21/a@b", "ftp://host:21/a@b"),
        ("https://token@host/a.csv?signature=secret", "https://host/a.csv"),
        ("abfs://container@account.example/a", "abfs://container@account.example/a"),
        ("https://host:8000/a@b.csv", "https://host:8000/a@b.csv"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
        ("abfs://box/a.csv?sv=1&sig=secret", "abfs://box/a.csv"),
        ("s3://bucket/year=202?/day=1/a", "s3://bucket/year=202?/day=1/a"),
        ("https://host:8000?sig=a@b", "https://host:8000"),
        ("zip://a?.csv::https://me:pw@host/a.zip?sig=a@b::c", "zip://a?.csv::https://host/a.zip"),
        ("zip://a::simplecache::ftp://me:p::w@host/a.zip", "zip://a::simplecache::ftp://host/a.zip"),
        ("simplecache::gs://bucket/a?X-Goog-Signature=secret", "simplecache::gs://bucket/a"),
        ("/data/a:b@c", "/data/a:b@c"),
    ],
)
def test_credentials_are_removed_from_urls(url, shown):
    assert without_credentials(url) == shown


def test_location_travels_with_its_options_and_never_shows_them():
    location = Location.of("memory://user:hunter2@bucket/run", {"secret": "hunter2"})
    assert pickle.loads(pickle.dumps(location)).options == {"secret": "hunter2"}
    assert "hunter2" not in f"{location} {location!r}"


def test_each_store_gets_only_its_own_options():
    options = {"key": "k", "headers": {"A": "b"}, "s3": {"anon": True}, "https": {"timeout": 5}}
    assert Location.of("s3://bucket", options).options == {"key": "k", "headers": {"A": "b"}, "anon": True}
    assert Location.of("https://127.0.0.1/a", options).options == {"headers": {"A": "b"}, "timeout": 5}


def test_unknown_protocol_and_later_format_are_refused(folder):
    with pytest.raises(InputError, match="Cannot open nonsense://a"):
        Location.of("nonsense://a").exists()
    with pytest.raises(InputError, match="Upgrade topictree"):
        require_format({"format": 2}, 1, folder)
