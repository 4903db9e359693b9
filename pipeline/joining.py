"""Connect to a Dask scheduler that someone else has started."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from topictree.errors import InputError
from topictree.pipeline.stores import without_credentials

if TYPE_CHECKING:
    from distributed import Client

_CLOSING_SECONDS = 5
_SETTINGS = "distributed.comm.tls in Dask's configuration"


@contextmanager
def joined_client(scheduler: str) -> Iterator["Client"]:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    address = without_credentials(scheduler)
    try:
        _require_fitting_tls(address)
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}. Check --scheduler.") from error
    try:
        yield client
    finally:
        # A frozen scheduler never takes the last messages. With a lost one, Dask logs its attempt to reconnect.
        with suppress(TimeoutError), silence_logging_cmgr(logging.CRITICAL):
            client.close(_CLOSING_SECONDS)


def _require_fitting_tls(address: str) -> None:
    """Otherwise Dask's client fails, and then hangs on exit."""
    from distributed import Security
    from distributed.comm.addressing import parse_address

    security, is_encrypted = Security(), parse_address(address)[0] in ("tls", "wss")
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"Cannot load the client's TLS certificate or key: {error}. Check {_SETTINGS}.") from error
    if is_encrypted and context is None:
        raise InputError(f"{address} needs TLS, but the client has no certificate. Set {_SETTINGS}, or DASK_CONFIG.")
    if security.require_encryption and not is_encrypted:
        raise InputError(
            f"Dask's configuration requires TLS, but {address} has none. Give --scheduler tls://HOST:PORT."
        )
