"""Whether a worker can do a stage's tasks. The check travels as code, so it runs where topictree is missing."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from topictree.errors import InputError

_PACKAGES = (
    *("aiohttp", "chardet", "fsspec", "isal", "msgspec", "numba", "pyarrow", "pydantic", "regex", "rich"),
    *("safetensors", "scipy", "tenacity", "torch"),
    *(["backports", "backports.zstd"] if sys.version_info < (3, 14) else []),
)
"""What tasks import beyond Dask's own dependencies, each after its parent."""
_REFUSAL = "topictree cannot use this worker"

Check = Callable[[], str | None]
"""Returns what is wrong with the worker on which it is called."""


class UnfitWorkerError(InputError):
    def __init__(self, worker: str, complaint: str) -> None:
        super().__init__(f"Worker {worker} {complaint}")
        self.worker, self.args = worker, (worker, complaint)  # pickle calls the class with these


def check_for(paths: Mapping[str, str], store_packages: Iterable[str]) -> Check:
    """`paths` has, for each local file or folder that tasks use, one that proves that a worker sees it."""
    version, packages, proofs = None, (*_PACKAGES, *sorted(store_packages)), dict(paths)
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("topictree")

    # As a nested function that names nothing else of topictree's, it is pickled whole instead of by name.
    def check() -> str | None:
        from importlib import import_module, metadata, util

        install = "Install topictree on every worker from the same checkout or wheel as here, with the same extras."
        try:
            import_module("topictree")
        except ImportError as error:
            return f"cannot import topictree ({error}). {install}"
        with suppress(metadata.PackageNotFoundError):
            if version not in (None, own := metadata.version("topictree")):
                return f"has version {own} of topictree, but this command has {version}. {install}"
        if missing := next((name for name in packages if not util.find_spec(name)), None):
            return f"lacks the package {missing}. {install}"
        if unseen := [path for path, proof in proofs.items() if not os.path.exists(proof)]:
            return (
                f"cannot see {unseen[0]}, a local path of the machine that runs this command. "
                "Use object storage, or a folder that every worker has mounted at the same path."
            )
        return None

    return check


def sealer(check: Check, task: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """Like `partial(partial, task)`, but a worker unpacks the task only if it passes the check.

    This covers workers that join in the middle of a stage.
    """
    from distributed.protocol.pickle import dumps

    packed_task, refusal = dumps(task), _REFUSAL

    def seal(*arguments: Any) -> Callable[..., Any]:
        packed_arguments = dumps(arguments)

        def call(*more: Any) -> Any:
            from pickle import loads

            from distributed import get_worker

            if complaint := check():
                raise RuntimeError(refusal, get_worker().address, complaint)
            return loads(packed_task)(*loads(packed_arguments), *more)

        return call

    return seal


def refusal_in(error: BaseException) -> UnfitWorkerError | None:
    """The explanation, if a sealed task failed because of its check."""
    is_refusal = isinstance(error, RuntimeError) and error.args[:1] == (_REFUSAL,)
    return UnfitWorkerError(*error.args[1:]) if is_refusal else None
