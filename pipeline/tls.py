"""Whether Dask's TLS configuration fits a scheduler's address. If not, Dask's client fails and then hangs on exit."""

from topictree.errors import InputError

_SETTINGS = "distributed.comm.tls in Dask's configuration"


def require_fitting_tls(address: str) -> None:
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
