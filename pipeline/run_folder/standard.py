"""The files of a model with which novelty compares a document's fit."""

import numpy as np
import pyarrow as pa

from topictree.models.metrics.novelty import Standard
from topictree.models.metrics.peers import Peers
from topictree.pipeline.storage.location import Location, parquet_bytes

_HELD_OUT = "held_out.parquet"
_TRAINED_ON = "trained_on.parquet"
"""One row of lists."""


def write_standard(standard: Standard, folder: Location) -> None:
    new, trained = standard.new, standard.trained
    assert trained is not None
    (folder / _HELD_OUT).write_table(pa.table({"tokens": new.lengths, "fit": new.fits}))
    columns = {"tokens": [trained.lengths], "fit": [trained.fits], "hashes": [standard.marks]}
    (folder / _TRAINED_ON).write_bytes(parquet_bytes(pa.table(columns), False))


def read_standard(folder: Location) -> Standard | None:
    """A model of format 1 has none until its documents are placed again."""
    if not (folder / _HELD_OUT).exists():
        return None
    table = (folder / _HELD_OUT).read_table()
    new = Peers(table["tokens"].to_numpy(), table["fit"].to_numpy())
    if not (folder / _TRAINED_ON).exists():
        return Standard(new)
    table = (folder / _TRAINED_ON).read_table()
    lengths, fits, marks = (np.asarray(table[name][0].values) for name in ("tokens", "fit", "hashes"))
    return Standard(new, Peers(lengths, fits), marks)
