"""Ride out a remote store's brief failures, for a bounded time."""

import errno
import logging
import random
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

Result = TypeVar("Result")

DEFAULT_SECONDS = 60.0
_PAUSE_RANGE = (0.2, 4.0)
_SECONDS_BEFORE_WARNING = 5.0
_STORE_LIBRARIES = {"aiobotocore", "aiohttp", "azure", "botocore", "fsspec", "gcsfs", "google"}
WRONG_PATH = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError)
_SIGNS_OF_A_FULL_STORE = ("storagefull", "quotaexceeded", "quota exceeded", "minimum free d", "no space left")

_log = logging.getLogger("topictree")


class StoreOptions(dict[str, Any]):
    """fsspec's storage options. Every location that is made with them also gets this patience."""

    patience = DEFAULT_SECONDS


def is_from_store(error: BaseException) -> bool:
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _STORE_LIBRARIES


def is_full(error: BaseException) -> bool:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or getattr(error, "status", None) == 507:
        return True
    return any(sign in f"{error} {error.__cause__}".lower() for sign in _SIGNS_OF_A_FULL_STORE)


def is_forbidden(error: BaseException) -> bool:
    return isinstance(error, PermissionError) or "Credentials" in type(error).__name__


def is_bad_request(error: BaseException) -> bool:
    return type(error).__name__ == "ParamValidationError" or getattr(error, "status", None) in (400, 401, 403, 404)


def may_pass(error: BaseException) -> bool:
    """Whether the same request could succeed a moment later."""
    is_lasting = isinstance(error, WRONG_PATH) or getattr(error, "errno", None) in (errno.EINVAL, errno.EFBIG)
    return is_from_store(error) and not (is_lasting or is_full(error) or is_forbidden(error) or is_bad_request(error))


def patiently(seconds: float, request: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
    """Repeat `request` until it succeeds, fails for good, or has been failing for `seconds`."""
    started, pause, has_warned = time.monotonic(), _PAUSE_RANGE[0], False
    while True:
        try:
            return request(*arguments, **keywords)
        except Exception as error:
            waited = time.monotonic() - started
            if waited >= seconds or not may_pass(error):
                raise
            if waited > _SECONDS_BEFORE_WARNING and not has_warned:
                has_warned = True
                # Its message could quote a signed URL.
                _log.warning("The store is failing (%s). Trying for up to %g s.", type(error).__name__, seconds)
        time.sleep(min(random.uniform(pause / 2, pause), seconds - waited))  # so that workers do not return as one
        pause = min(2 * pause, _PAUSE_RANGE[1])


class _PatientStore:
    """An fsspec file system whose every method is called `patiently`."""

    def __init__(self, filesystem: Any, seconds: float) -> None:
        self._filesystem, self._seconds = filesystem, seconds

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._filesystem, name)
        return partial(patiently, self._seconds, found) if callable(found) else found

    def open(self, *arguments: Any, **keywords: Any) -> Any:
        file = patiently(self._seconds, self._filesystem.open, *arguments, **keywords)
        if fetch := getattr(getattr(file, "cache", None), "fetcher", None):
            file.cache.fetcher = partial(patiently, self._seconds, fetch)  # an outage may begin in mid-file
        return file


@cache
def patient_store(filesystem: Any, seconds: float) -> Any:
    """The same object for the same store, as with fsspec's own."""
    return _PatientStore(filesystem, seconds)
