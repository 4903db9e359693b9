"""What to tell the user when a disk or a store fails."""

from typing import TYPE_CHECKING

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.patience import WRONG_PATH, is_bad_request, is_forbidden, is_full, may_pass
from topictree.pipeline.stores import without_credentials

if TYPE_CHECKING:
    from topictree.pipeline.storage import Location

_FULL_ADVICE = "The store is full. Make room and run the command again; earlier results are intact."
_CREDENTIALS_ADVICE = "Check the credentials, in storage.options or in the environment of the client and the workers."


def explained(error: Exception, verb: str, location: "Location") -> TopicTreeError:
    failure = f"Cannot {verb} {location}: {_reason(error, location)}."
    if isinstance(error, WRONG_PATH):
        return InputError(f"{failure} {location.path_advice}")
    if is_full(error):
        return TopicTreeError(f"{failure} {_FULL_ADVICE}")
    if is_forbidden(error):
        return InputError(f"{failure} {'Check its permissions.' if location.is_local else _CREDENTIALS_ADVICE}")
    if is_bad_request(error):
        return InputError(f"{failure} Check the URL.")
    if location.is_local:
        return TopicTreeError(failure)
    tried = f" It was tried for {location.patience:g} s (storage.retry_seconds)." if may_pass(error) else ""
    return TopicTreeError(f"{failure} Check that the store is running and that its address is right.{tried}")


def _reason(error: Exception, location: "Location") -> str:
    if isinstance(error, FileNotFoundError) and "bucket" not in str(error).replace(location.path, ""):
        return "there is no such file"
    reason = " ".join(map(without_credentials, str(getattr(error, "strerror", None) or error).split()))
    return reason.rstrip(".") or type(error).__name__
