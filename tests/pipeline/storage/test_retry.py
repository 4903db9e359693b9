"""Each store's own client against a server that refuses, stumbles or takes its time."""

import io
import os
import zipfile
from dataclasses import replace

import httpx2
import pytest
from azure.core.exceptions import ClientAuthenticationError, ResourceModifiedError, ServiceRequestError
from botocore.exceptions import ClientError
from fsspec.implementations.memory import MemoryFileSystem
from google.auth.exceptions import RefreshError
from s3fs.errors import translate_boto_error
from s3fs.utils import FileExpired

from tests.pipeline.corpora import read
from tests.pipeline.servers import MONDAY, options_for, serving
from topictree import InputError, TopicTreeError
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.retry import Fault, fault_of

pytestmark = pytest.mark.usefixtures("no_cloud")
LINE = b'{"text": "words"}\n'


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (403, InputError, "403 Forbidden. Check the credentials"),
        (404, InputError, "there is no such file"),
        (429, TopicTreeError, "429 Too Many Requests. .* tried for 0 s"),
        (503, TopicTreeError, "503 Service Unavailable. .* tried for 0 s"),
    ],
)
def test_a_web_servers_answer_reaches_the_user_from_a_worker(cluster, status, kind, message):
    with serving(lambda request: (status, {}, b"")) as site:
        file = replace(Location.of(f"{site}/a.jsonl?sig=hunter2"), retry_seconds=0)
        with pytest.raises(kind, match=f"Cannot read {site}/a.jsonl: {message}") as failure:
            cluster.call(Location.describe, file)
        assert isinstance(failure.value, InputError) == (kind is InputError)
        assert (failure.value.__cause__, failure.value.__context__) == (None, None)
        if status == 404:
            assert not file.exists()
        else:
            with pytest.raises(kind, match=message):
                file.exists()


def test_a_busy_web_server_is_asked_again():
    statuses = iter([429, 429, 503, 503])
    with serving(lambda request: (next(statuses, 200), {}, LINE)) as site:
        assert read(f"{site}/a.jsonl").texts == ["words"]


def test_a_download_is_limited_in_silence_and_not_in_length():
    with serving(lambda request: (200, {}, LINE)) as site:
        file = Location.of(f"{site}/a.jsonl")
        assert file.read_bytes() == LINE
    assert (file.filesystem._session.timeout.total, file.filesystem._session.timeout.sock_read) == (None, 300)


def test_the_environments_proxy_is_used(monkeypatch):
    asked = []
    with serving(lambda request: asked.append((request.command, request.path)) or (407, {}, b"")) as proxy:
        for name in ("no_proxy", "NO_PROXY", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", proxy)
        address = proxy.removeprefix("http://")
        with pytest.raises(InputError, match="Check the credentials"):
            replace(Location.of(f"https://{address}/a.jsonl"), retry_seconds=0).describe()
    assert set(asked) == {("CONNECT", address)}


def test_a_signed_archive_in_a_chain_is_read_with_its_own_options_and_never_shown():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", LINE)

    def answer(request):
        is_allowed = request.path == "/a.zip?sig=hunter2" and request.headers["X-Pass"] == "yes"
        start = int(request.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        return (206 if start else 200, {}, packed.getvalue()[start:]) if is_allowed else (403, {}, b"")

    with serving(answer) as site:
        url = f"zip://a.jsonl::{site}/a.zip?sig=hunter2"
        file = Location.of(url, {"http": {"headers": {"X-Pass": "yes"}}})
        assert (file.read_bytes(), (file / "corpus").exists()) == (LINE, False)
        with pytest.raises(InputError, match=f"Cannot open zip://a.jsonl::{site}/a.zip: 403 Forbidden"):
            read(url)


@pytest.mark.parametrize(
    ("url", "status", "body"),
    [
        ("s3://bucket/a", 400, b""),
        ("s3://key:hunter2@bucket/a", 400, b""),
        ("gs://bucket/a", 403, {"error": {"message": "Quota exceeded or no storage.objects.get access"}}),
        ("gs://bucket/a", 401, {"error": {"code": 401, "message": "Anonymous caller"}}),
        ("abfs://box/a", 403, b""),
        ("hf://datasets/me/set/a", 403, b""),
    ],
)
def test_refused_credentials_are_named_and_not_tried_again(url, status, body):
    with serving(lambda request: (status, {}, body)) as site, pytest.raises(InputError, match="expired") as failure:
        replace(Location.of(url, options_for(site)), retry_seconds=0).read_bytes()
    assert "hunter2" not in str(failure.value)


def from_gcs(status, message):
    from gcsfs.retry import validate_response  # it reads the environment as it is imported

    with pytest.raises(Exception, match=message) as raised:
        validate_response(status, message, "bucket/a")
    return raised.value


def from_s3(status, code):
    answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return translate_boto_error(ClientError(answer, "GetObject"))


def test_the_libraries_errors_are_told_apart():
    expected = {
        from_gcs(429, "Quota exceeded"): Fault.OUTAGE,
        from_gcs(503, "Backend"): Fault.OUTAGE,
        from_gcs(400, "Required"): Fault.BAD_REQUEST,
        from_gcs(400, "invalid name"): Fault.BAD_REQUEST,
        from_s3(400, "TokenRefreshRequired"): Fault.DENIED,
        from_s3(400, "InvalidToken"): Fault.DENIED,
        from_s3(400, "RequestTimeout"): Fault.OUTAGE,
        from_s3(412, "PreconditionFailed"): Fault.CHANGED,
        RefreshError("invalid_grant"): Fault.DENIED,
        ClientAuthenticationError("no token"): Fault.DENIED,
        ServiceRequestError("no connection"): Fault.OUTAGE,
        ResourceModifiedError("condition not met"): Fault.CHANGED,
        httpx2.ReadTimeout("timed out"): Fault.OUTAGE,
        FileExpired("bucket/a", "1"): Fault.CHANGED,
        ValueError("a bug"): None,
    }
    assert {error: fault_of(error) for error in expected} == expected


@pytest.mark.parametrize("end", ["success", "failed"])
def test_azures_copy_ends_before_its_source_is_deleted(end):
    events, statuses = [], iter(["pending", "pending", end])

    def answer(request):
        status = next(statuses) if request.command != "DELETE" else "deleted"
        events.append(status)
        headers = {"x-ms-copy-status": status, "x-ms-blob-type": "BlockBlob", "Last-Modified": MONDAY}
        return 200 if request.command == "HEAD" else 202, headers, b""

    with serving(answer) as site:
        folder = Location.of("abfs://box/run", options_for(site))
        if end == "success":
            (folder / "draft").move_to(folder / "result")
        else:
            with pytest.raises(TopicTreeError, match="ended as failed"):
                (folder / "draft").move_to(folder / "result")
    assert events == ["pending", "pending", end] + ["deleted"] * (end == "success")


class Stubborn(MemoryFileSystem):
    def rm_file(self, path):
        if path.endswith("b"):
            raise PermissionError(path)
        super().rm_file(path)
        if path.endswith("a"):
            raise FileNotFoundError(path)  # as if another had been quicker


def test_a_deletion_in_a_store_goes_on_past_failures(tmp_path):
    folder = Location.of(f"memory://{tmp_path.name}")
    for name in "abcd":
        (folder / name).write_bytes(b"")
    vars(folder)["_resolved"] = (Stubborn(), folder.path)
    with pytest.raises(InputError, match=r"Cannot delete memory://.*/b: "):
        folder.remove()
    assert folder.files() == ["b"]


def test_a_local_deletion_goes_on_past_failures(tmp_path, monkeypatch):
    def unlink(path, delete=os.unlink, **keywords):
        if os.path.basename(path) == first:
            raise PermissionError(path)  # permissions would not stop root
        delete(path, **keywords)

    folder = Location.of(str(tmp_path))
    for name in "abcd":
        (folder / name).write_bytes(b"")
    first = os.listdir(tmp_path)[0]
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink)
        with pytest.raises(InputError, match="Check its permissions"):
            folder.remove()
    assert folder.files() == [first]
