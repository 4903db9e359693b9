"""What to tell the user when a disk or a store fails."""

import os
from http.client import responses

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.storage.retry import Fault, fault_of, status_of
from topictree.pipeline.storage.stores import is_in_bucket, without_credentials

_CREDENTIALS_ADVICE = (
    "Check the credentials, in the URL, in storage.options or in the environment of the client and the workers. "
    "They may have expired."
)


class RefusedError(InputError):
    """The store turned a request down, which says nothing about the file."""


def changed(url: str) -> TopicTreeError:
    return TopicTreeError(
        f"{without_credentials(url)} changed while it was being read. "
        "Run the command again once it is complete, or give a copy that stays as it is."
    )


def path_advice(url: str) -> str:
    return "Check the path, and that its bucket exists." if is_in_bucket(url) else "Check the path."


def explained(error: Exception, verb: str, url: str) -> TopicTreeError:
    failure, is_local = f"Cannot {verb} {without_credentials(url)}: {_reason(error, url)}.", "://" not in url
    match fault_of(error):
        case Fault.WRONG_PATH:
            return InputError(f"{failure} {path_advice(url)}")
        case Fault.CHANGED if verb == "read":
            return changed(url)
        case Fault.FULL:
            return TopicTreeError(
                f"{failure} The store is full. Make room and run the command again; earlier results are intact."
            )
        case Fault.DENIED:
            return RefusedError(f"{failure} {'Check its permissions.' if is_local else _CREDENTIALS_ADVICE}")
        case _ if is_local:
            return TopicTreeError(failure)
        case Fault.OUTAGE:
            advice = "Check that the store is running and that its address is right."
            return TopicTreeError(" ".join([failure, advice, *getattr(error, "__notes__", [])[-1:]]))
    # To a request for a file's size, S3 gives no other sign of an expired token than a bare 400.
    return RefusedError(f"{failure} Check the URL and storage.options, and that no credential has expired.")


def _reason(error: Exception, url: str) -> str:
    if isinstance(error, FileNotFoundError) and "bucket does not exist" not in str(error):
        return "there is no such file"
    status, number = status_of(error), getattr(error, "errno", None)
    plain = f"{status} {responses.get(status, 'error')}" if status else os.strerror(number) if number else ""
    # A store's own words may quote any piece of the URL, or another that it was redirected to.
    own = "" if url != without_credentials(url) else str(getattr(error, "strerror", None) or error)
    return " ".join(map(without_credentials, own.split())).rstrip(".") or plain or type(error).__name__
