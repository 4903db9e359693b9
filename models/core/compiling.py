"""How kernels are compiled and fed. numba compiles again for each new mix of types, and checks no bounds."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from topictree.models.core.documents import Documents

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(reorder_sums: bool = False) -> Callable[[Function], Function]:
    """`reorder_sums` lets a dot product use vector instructions."""
    fastmath = {"reassoc", "contract", "nsz"} if reorder_sums else False

    def decorate(function: Function) -> Function:
        kernel = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
        with suppress(RuntimeError):  # with no writable folder, as in some containers, each process compiles anew
            kernel.enable_caching()
        return cast(Function, kernel)

    return decorate


def frozen(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Contiguous and read-only, as Arrow's arrays are, so that one compilation serves every source."""
    view = np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


def bags(documents: Documents, vocabulary_size: int) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]:
    """The documents' `word_starts`, `word_ids` and `counts`, once they are known to fit the model."""
    word_ids = frozen(documents.word_ids, np.int32)
    if word_ids.view(np.uint32).max(initial=0) >= vocabulary_size or documents.counts.min(initial=1) < 1:
        raise ValueError(f"Word ids must lie in [0, {vocabulary_size}) and their counts must be positive.")
    return frozen(documents.word_starts, np.int64), word_ids, frozen(documents.counts, np.int32)
