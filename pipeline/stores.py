"""From a URL and its options to an fsspec file system, without showing or spreading the credentials."""

import re
from collections.abc import Mapping
from typing import Any

import fsspec
from fsspec.core import split_protocol
from fsspec.implementations.local import LocalFileSystem

from topictree.errors import InputError
from topictree.pipeline.patience import patient_store

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "az": "azure"}
"""For each protocol of an object store, the extra that installs its package."""
_PACKAGES = {"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs"}


def without_credentials(url: str) -> str:
    """A URL that is safe to print or store: no `user:password@`, and no query string, which may hold a signature."""
    if "://" not in url:
        return url
    # A password may hold a slash, and a port is no password.
    url = re.sub(r"(?<=://)[^/@:]*:(?!\d+/)([^/]*|[^@]*)@", "", url)
    url = re.sub(r"(https?://)[^/?]*@", r"\1", url)
    return url.partition("?")[0] if re.search(r"https?://", url) else url


def options_for(protocol: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Options under a protocol's name are for its URLs alone. A web server is never handed a bucket's keys."""
    if "::" in protocol:
        return options  # fsspec divides them along a chain of protocols itself
    known = fsspec.available_protocols()
    shared = {name: value for name, value in options.items() if not (name in known and isinstance(value, Mapping))}
    if protocol in ("http", "https"):
        shared = {name: value for name, value in shared.items() if name == "headers"}
    return shared | (dict(own) if isinstance(own := options.get(protocol), Mapping) else {})


def is_in_bucket(url: str) -> bool:
    return split_protocol(url)[0] in _EXTRAS


def package_for(url: str) -> str | None:
    """The one that an object store needs."""
    return _PACKAGES[_EXTRAS[split_protocol(url)[0]]] if is_in_bucket(url) else None


def open_store(url: str, options: Mapping[str, Any], patience: float) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system, and the path as it spells it."""
    protocol, shown = split_protocol(url)[0], without_credentials(url)
    if protocol is None:
        return LocalFileSystem(), url
    options = {"use_listings_cache": False, **options}  # a cached listing would hide others' writes
    is_s3 = _EXTRAS.get(protocol) == "s3"
    try:
        if is_s3:  # its two layers of retries would multiply to minutes, whatever the patience
            options["config_kwargs"] = {"retries": {"total_max_attempts": 1}, **options.get("config_kwargs", {})}
        filesystem, path = fsspec.url_to_fs(url, **options)
    except ImportError as error:
        remedy = f"Run `pip install 'topictree[{_EXTRAS[protocol]}]'`." if protocol in _EXTRAS else str(error)
        raise InputError(f"{shown} needs a package that is not installed. {remedy}") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot open {shown}: {error}. Check the URL and storage.options.") from error
    if is_s3:
        filesystem.retries = 2
    return filesystem if isinstance(filesystem, LocalFileSystem) else patient_store(filesystem, patience), path
