"""From a URL and its options to an fsspec file system, without showing or spreading the credentials."""

import re
import time
from collections.abc import Mapping
from tarfile import TarError
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import fsspec
from fsspec.asyn import sync
from fsspec.core import split_protocol
from fsspec.implementations.local import LocalFileSystem

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.storage.retry import retrying_store, with_retries

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "az": "azure"}
"""For each protocol of an object store, the extra that installs its package."""
_PACKAGES = {"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs"}
_VERSION_KEYS = (
    *("ETag", "etag", "md5Hash", "generation", "blob_id", "sha", "CRC", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "modificationTime"),
)
_NEXT_LINK = re.compile(r"(?=::(?:\w+::)*\w+://|::/)")
_SIGNATURE = re.compile(r"([\w-]*signature|sig|(access_)?token)=", re.IGNORECASE)
_SIGNING_PARAMETER = re.compile(
    r"(x-(amz|goog)-[\w-]+|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|s[eprstv]|s(ip|pr|rt)|sk\w{1,3})=",
    re.IGNORECASE,
)
_SECONDS_OF_SILENCE = 300


class File(NamedTuple):
    path: str
    """As its filesystem spells it."""
    size: int
    """-1 where the store does not say."""
    version: str
    """Changes when the file does. Empty where the store cannot tell."""

    @classmethod
    def of(cls, path: str, info: Mapping[str, Any]) -> Self:
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key) not in (None, "")), "")
        return cls(path, -1 if info.get("size") is None else info["size"], version)

    def is_same_as(self, other: "File") -> bool:
        """Some stores quote an ETag in a header and not in a listing."""
        return (self.size, self.version.strip('"')) == (other.size, other.version.strip('"'))


def without_credentials(url: str) -> str:
    """A URL that is safe to print or store: no `user:password@`, and no query string, which may hold a signature."""
    return "".join(without_query(_without_user(link)) if "://" in link else link for link in _NEXT_LINK.split(url))


def without_query(url: str) -> str:
    """Outside the web, a `?` that no `name=` follows is a wildcard."""
    return re.sub(r"\?.*" if re.search(r"https?://", url) else r"\?[\w.%&-]+=.*", "", url, flags=re.DOTALL)


def without_signature(url: str) -> str:
    """Says which file is meant, whoever signed for it and when. The rest of its query is not fit to be shown."""
    path, _, query = _without_user(url).partition("?")
    if not any(map(_SIGNATURE.match, pairs := query.split("&"))):
        return _without_user(url)
    kept = [pair for pair in pairs if not (_SIGNATURE.match(pair) or _SIGNING_PARAMETER.match(pair))]
    return f"{path}?{'&'.join(kept)}" if kept else path


def _without_user(url: str) -> str:
    # A password may hold a slash, and a port is no password.
    url = re.sub(r"(?<=://)[^/@:?\[]*:(?!\d+[/?])([^/]*|[^@]*)@", "", url, count=1)
    return re.sub(r"(https?://)[^/?]*@", r"\1", url, count=1)


def first_link(url: str) -> tuple[str, str]:
    """Of a chain such as `zip://a.csv::s3://bucket/b.zip`, the part that names the file, and the rest."""
    found = _NEXT_LINK.search(url, url.find("://")) if "://" in url else None
    return (url[: found.start()], url[found.start() :]) if found else (url, "")


def options_for(url: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Options under a protocol's name are for its URLs alone. A web server is never handed a bucket's keys."""
    known, (outer, *inner) = fsspec.available_protocols(), _protocols_of(url)
    own = {name: dict(value) for name, value in options.items() if name in known and isinstance(value, Mapping)}
    shared = {name: value for name, value in options.items() if name not in own}
    if outer in ("http", "https"):
        shared = {name: value for name, value in shared.items() if name == "headers"}
    return shared | own.get(outer, {}) | {name: own[name] for name in inner if name in own}


def _protocols_of(url: str) -> list[str]:
    return re.findall(r"(?:^|(?<=::))([\w+.-]+)(?=::|://)", url) or [""]


def is_in_bucket(url: str) -> bool:
    return split_protocol(url)[0] in _EXTRAS


def package_for(url: str) -> str | None:
    """The one that an object store needs."""
    return _PACKAGES[_EXTRAS[split_protocol(url)[0]]] if is_in_bucket(url) else None


def open_store(url: str, options: Mapping[str, Any], retry_seconds: float) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system, and the path as it spells it."""
    if "://" not in url:
        return LocalFileSystem(), url
    shown, (outer, *inner) = without_credentials(url), _protocols_of(url)
    try:
        linked = {name: _with_defaults(name, options.get(name, {})) for name in inner}
        # A cached listing would hide others' writes.
        options = {"use_listings_cache": False} | _with_defaults(outer, options) | linked
        filesystem, path = with_retries(retry_seconds, fsspec.url_to_fs, url, **options)
    except ImportError as error:
        remedy = f"Run `pip install 'topictree[{_EXTRAS[outer]}]'`." if outer in _EXTRAS else str(error)
        raise InputError(f"{shown} needs a package that is not installed. {remedy}") from None
    except (TypeError, ValueError, BadZipFile, TarError) as error:
        reason = error if shown == url else type(error).__name__
        raise InputError(f"Cannot open {shown}: {reason}. Check the URL and storage.options.") from None
    if _EXTRAS.get(outer) == "s3":
        filesystem.retries = 2
    return filesystem if isinstance(filesystem, LocalFileSystem) else retrying_store(filesystem, retry_seconds), path


def _with_defaults(protocol: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if (
        _EXTRAS.get(protocol) == "s3"
    ):  # its two layers of retries would multiply to minutes, whatever `retry_seconds` is
        return {**options, "config_kwargs": {"retries": {"total_max_attempts": 1}, **options.get("config_kwargs", {})}}
    if protocol in ("http", "https"):
        from aiohttp import ClientTimeout

        # By default aiohttp ends any download after five minutes, and ignores HTTPS_PROXY.
        timeout = ClientTimeout(total=None, sock_connect=30, sock_read=_SECONDS_OF_SILENCE)
        return {**options, "client_kwargs": {"timeout": timeout, "trust_env": True, **options.get("client_kwargs", {})}}
    return dict(options)


def current_info(filesystem: Any, path: str) -> dict[str, Any]:
    """Hugging Face's file system answers from a cache of its own, or else without the version, unless it is told."""
    fresh = {"refresh": True, "expand_info": True} if filesystem.protocol == "hf" else {}
    return dict(filesystem.info(path, **fresh))


def copy_file(filesystem: Any, source: str, target: str, retry_seconds: float) -> None:
    """Returns once the copy is whole. adlfs only starts it."""
    filesystem.cp_file(source, target)
    if "abfs" not in filesystem.protocol:
        return
    blob = filesystem.service_client.get_blob_client(*filesystem.split_path(target)[:2])
    while (
        status := with_retries(retry_seconds, sync, filesystem.loop, blob.get_blob_properties).copy.status
    ) == "pending":
        time.sleep(0.2)
    if status in ("aborted", "failed"):
        raise TopicTreeError(f"Azure's copy of {source} to {target} ended as {status}. Run the command again.")
